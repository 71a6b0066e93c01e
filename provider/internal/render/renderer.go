// Package render turns a Spec into Talos machine configs, and compares configs.
// It is pure: the same inputs give the same bytes, and it does no I/O.
//
// A config is generated with the inputs already in it. The patches follow, and
// after each the inputs are checked, so a conflict names the patch that made
// it. Defaults come last, where no patch has spoken, and then validation.
package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// memoBytes bounds the configs that a Renderer keeps. Thousands of ordinary
// ones fit; those with megabytes of manifests are rendered again.
const memoBytes = 128 << 20

// Renderer renders the configs of one Spec. It is safe for concurrent use.
type Renderer struct {
	spec    cluster.Spec
	secrets *pki.Secrets
	// patches holds each node's, in the order in which they apply.
	patches map[string][]*patch

	mu       sync.Mutex
	memo     map[cluster.Rendering]*cluster.Config
	memoSize int
}

// New parses every patch of the Spec, and reports all their faults at once.
func New(spec cluster.Spec, secrets *pki.Secrets) (*Renderer, error) {
	var errs []error
	parse := func(sources []cluster.Patch) []*patch {
		patches, err := parsePatches(sources)
		errs = append(errs, err)
		return patches
	}
	shared := parse(spec.Patches)
	byRole := map[cluster.Role][]*patch{cluster.ControlPlane: parse(spec.ControlPlanePatches), cluster.Worker: parse(spec.WorkerPatches)}

	r := &Renderer{spec: spec, secrets: secrets, patches: map[string][]*patch{}, memo: map[cluster.Rendering]*cluster.Config{}}
	for _, name := range slices.Sorted(maps.Keys(spec.Nodes)) {
		node := spec.Nodes[name]
		r.patches[name] = slices.Concat(shared, byRole[node.Role], parse(node.Patches))
		errs = append(errs, checkSize(name, r.patches[name]))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return r, nil
}

// Render returns one node's validated config. Zero fields of the Rendering are
// taken from the Spec. The caller must not change the config's slices and maps.
func (r *Renderer) Render(rendering cluster.Rendering) (*cluster.Config, error) {
	if _, declared := r.spec.Nodes[rendering.Node]; !declared {
		return nil, &Fault{Path: "nodes", Message: fmt.Sprintf("there is no node %q", rendering.Node)}
	}
	g := r.generator(rendering)

	r.mu.Lock()
	config := r.memo[g.Rendering]
	r.mu.Unlock()
	if config == nil {
		var err error
		if config, err = g.render(r.patches[rendering.Node]); err != nil {
			return nil, err
		}
		r.remember(g.Rendering, config)
	}
	return new(*config), nil
}

func (r *Renderer) generator(rendering cluster.Rendering) generator {
	node := r.spec.Nodes[rendering.Node]
	return generator{Rendering: withDefaults(rendering, r.spec, node), spec: r.spec, node: node, secrets: r.secrets}
}

func (r *Renderer) remember(rendering cluster.Rendering, config *cluster.Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memoSize += len(config.Data); r.memoSize > memoBytes {
		clear(r.memo)
		r.memoSize = len(config.Data)
	}
	r.memo[rendering] = config
}
