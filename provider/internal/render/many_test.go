package render_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

func TestValidateFindsWhatRenderingEachNodeWould(t *testing.T) {
	const tooNew = "{apiVersion: v1alpha1, kind: EnvironmentConfig, variables: {A: b}}"
	alike := func(spec *cluster.Spec) {
		spec.TalosVersion = version("1.12.6")
		spec.Nodes["x"] = cluster.Node{Role: cluster.Worker, Address: cluster.Address{Host: "192.0.2.22"}}
	}
	onX := func(change func(*cluster.Node)) option {
		return func(spec *cluster.Spec) {
			node := spec.Nodes["x"]
			change(&node)
			spec.Nodes["x"] = node
		}
	}
	for name, c := range map[string]struct {
		change option
		fault  string
	}{
		"no fault":             {patches("machine: {nodeLabels: {a: b}}"), ""},
		"a field on all nodes": {patches(tooNew), "came with Talos 1.13"},
		"a field on the last":  {onX(func(n *cluster.Node) { n.Patches = []cluster.Patch{{Path: "own", Text: tooNew}} }), "came with Talos 1.13"},
		"the last's address":   {onX(func(n *cluster.Node) { n.PrivateAddress.Host = "x.example" }), "only advertise an IP address"},
	} {
		t.Run(name, func(t *testing.T) {
			var each []error
			for _, node := range []string{"cp", "w", "x"} {
				_, err := tryRendering(cluster.Rendering{Node: node}, alike, c.change)
				each = append(each, err)
			}
			renderer, err := render.New(newSpec(alike, c.change), secrets())
			require.NoError(t, err)
			if err = renderer.Validate(cluster.Rendering{}); c.fault == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, c.fault)
			require.EqualError(t, err, errors.Join(each...).Error())
		})
	}
}
