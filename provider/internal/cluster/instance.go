package cluster

import (
	"maps"
	"slices"
)

// Instance is a machine as the cloud that hosts it shows it.
type Instance struct {
	// Size is in the cloud's own words.
	Size string
	Off  bool
	// Resizing is our mark, which is written before the machine is stopped and
	// removed once it is on again. It tells our shutdown from anybody else's.
	Resizing bool
}

// Instances is what a cloud said of its machines. It is zero if there is no cloud.
type Instances struct {
	// ByID is keyed by Node.InstanceID.
	ByID map[string]Instance
	// Problem says why the cloud could not be asked.
	Problem string
}

// Off names the declared nodes whose machines are powered off.
func (i Instances) Off(spec Spec) []string {
	names := slices.Sorted(maps.Keys(spec.Nodes))
	return slices.DeleteFunc(names, func(name string) bool { return !i.ByID[spec.Nodes[name].InstanceID].Off })
}
