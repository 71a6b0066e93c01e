package render

import (
	"encoding/json"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

// RenderAll is Render for many configs, on every core. Both results have an entry for each.
func (r *Renderer) RenderAll(renderings []cluster.Rendering) ([]*cluster.Config, []error) {
	configs := make([]*cluster.Config, len(renderings))
	return configs, onEveryCore(len(renderings), func(i int) (err error) {
		configs[i], err = r.Render(renderings[i])
		return err
	})
}

// Validate gives the errors of Render for every node of the Spec, in the order of their names.
//
// Every config is assembled and validated. Most of the time of Render goes into
// writing it as YAML, which is done here for only one of each group of alike nodes:
// what that step finds lies in a config's fields, and not in a name or an address.
func (r *Renderer) Validate(shared cluster.Rendering) error {
	names := slices.Sorted(maps.Keys(r.spec.Nodes))
	groups, checks := map[string]func() error{}, make([]func() error, len(names))
	for i, name := range names {
		rendering := shared
		rendering.Node = name
		inFull := func() error {
			_, err := r.Render(rendering)
			return err
		}
		group := groupOf(r.spec.Nodes[name])
		first := groups[group]
		if first == nil {
			groups[group] = sync.OnceValue(inFull)
			checks[i] = groups[group]
			continue
		}
		checks[i] = func() error {
			if first() == nil && r.generator(rendering).assemblesValid(r.patches[name]) {
				return nil
			}
			return inFull()
		}
	}
	return errors.Join(onEveryCore(len(checks), func(i int) error { return checks[i]() })...)
}

// groupOf is equal for nodes that differ only in which machine they are.
func groupOf(node cluster.Node) string {
	node.Address, node.MaintenanceAddress, node.PrivateAddress = cluster.Address{}, cluster.Address{}, cluster.Address{}
	node.MAC, node.InstanceID = "", ""
	text, _ := json.Marshal(node) // A Node is plain data.
	return string(text)
}

// assemblesValid leaves out whether the node's Talos can read each field.
func (g generator) assemblesValid(patches []*patch) bool {
	result, err := g.assemble(patches)
	return err == nil && len(result.problems(cluster.Version{}, metal{installs: true})) == 0
}

func onEveryCore(count int, work func(i int) error) []error {
	errs := make([]error, count)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				errs[i] = safely.Call(func() error { return work(i) })
			}
		})
	}
	workers.Wait()
	return errs
}
