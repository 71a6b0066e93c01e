package reconcile

import (
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// configs is the planner's way to render. It is for one goroutine.
type configs struct {
	*render.Renderer
	// diffs is keyed by the two hashes. Every plan of a rollout asks for the same ones again.
	diffs map[[2]string]cluster.Change
}

func (c configs) Diff(have, want *cluster.Config) cluster.Change {
	key := [2]string{have.Hash, want.Hash}
	change, known := c.diffs[key]
	if !known {
		change = render.Diff(have, want)
		c.diffs[key] = change
	}
	return change
}

func (configs) AsPatches(have, want []*cluster.Config) []cluster.SharedPatch {
	return render.AsPatches(have, want)
}

func (configs) Faults(err error) []string {
	var lines []string
	for _, fault := range render.Faults(err) {
		lines = append(lines, fault.Error())
	}
	return lines
}
