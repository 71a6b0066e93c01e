package render_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// secrets uses an old contract, whose service account key is quick to make.
var secrets = sync.OnceValue(func() *pki.Secrets {
	made, err := pki.Generate(cluster.Version{Major: 1, Minor: 6}, time.Now())
	if err != nil {
		panic(err)
	}
	return made
})

func version(text string) cluster.Version {
	parsed, err := cluster.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

// option changes the cluster of a test, which has the nodes cp and w.
type option func(*cluster.Spec)

func newSpec(options ...option) cluster.Spec {
	spec := cluster.Spec{
		Name: "home", TalosVersion: version("1.13.9"), KubernetesVersion: version("1.35.2"), KubernetesEndpoint: "https://192.0.2.1:6443",
		Nodes: map[string]cluster.Node{
			"cp": {Role: cluster.ControlPlane, Address: cluster.Address{Host: "192.0.2.11"}},
			"w":  {Role: cluster.Worker, Address: cluster.Address{Host: "192.0.2.21"}},
		},
	}
	for _, change := range options {
		change(&spec)
	}
	return spec
}

func patches(texts ...string) option {
	return func(spec *cluster.Spec) {
		for _, text := range texts {
			spec.Patches = append(spec.Patches, cluster.Patch{Path: fmt.Sprintf("patches[%d]", len(spec.Patches)), Text: text})
		}
	}
}

func secretPatch(text string) option {
	return func(spec *cluster.Spec) {
		patches(text)(spec)
		spec.Patches[len(spec.Patches)-1].Secret = true
	}
}

func everyNode(change func(*cluster.Node)) option {
	return func(spec *cluster.Spec) {
		for name, node := range spec.Nodes {
			change(&node)
			spec.Nodes[name] = node
		}
	}
}

func labelled(key, value string) option {
	return everyNode(func(n *cluster.Node) { n.Labels = map[string]string{key: value} })
}

func tryRendering(rendering cluster.Rendering, options ...option) (*cluster.Config, error) {
	renderer, err := render.New(newSpec(options...), secrets())
	if err != nil {
		return nil, err
	}
	return renderer.Render(rendering)
}

func renderedAs(t testing.TB, rendering cluster.Rendering, options ...option) *cluster.Config {
	t.Helper()
	config, err := tryRendering(rendering, options...)
	require.NoError(t, err)
	return config
}

func rendered(t testing.TB, node string, options ...option) *cluster.Config {
	t.Helper()
	return renderedAs(t, cluster.Rendering{Node: node}, options...)
}

func text(t testing.TB, node string, options ...option) string {
	t.Helper()
	return string(rendered(t, node, options...).Data)
}

func refusal(t testing.TB, node string, options ...option) string {
	t.Helper()
	_, err := tryRendering(cluster.Rendering{Node: node}, options...)
	require.Error(t, err)
	return err.Error()
}

func inspected(t testing.TB, data []byte) *cluster.Config {
	t.Helper()
	config, err := render.Inspect(data)
	require.NoError(t, err)
	return config
}

func marked(t testing.TB, config *cluster.Config, mark cluster.Mark) *cluster.Config {
	t.Helper()
	data, err := render.WithMark(config, mark)
	require.NoError(t, err)
	return inspected(t, data)
}

func asPatch(have, want *cluster.Config) (text string) {
	for _, patch := range render.AsPatches([]*cluster.Config{have}, []*cluster.Config{want}) {
		text += patch.Text
	}
	return text
}
