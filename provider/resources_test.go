package provider_test

import (
	"testing"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

func TestSecretsAreWriteOnce(t *testing.T) {
	server := serve(t)
	given := property.Map{}.Set("secretsYaml", newSecrets(t, server))
	state := create(t, server, "Secrets", given)
	changes := func(inputs property.Map) bool {
		diff, err := server.Diff(p.DiffRequest{Urn: urnOf("Secrets"), State: state, OldInputs: given, Inputs: inputs})
		require.NoError(t, err)
		return diff.HasChanges
	}
	require.False(t, changes(property.Map{}), "the input is removed")
	require.False(t, changes(given.Set("secretsYaml", property.New("# reformatted\n"+given.Get("secretsYaml").AsString()))))
	require.False(t, changes(given.Set("configContract", property.New("v1.12"))))
	require.Equal(t, []string{"secretsYaml: it is empty; give the text of the cluster's secrets.yaml, or leave the input out"},
		faultsOf(t, server, "Secrets", values(t, `secretsYaml: ""`)))

	other := given.Set("secretsYaml", newSecrets(t, server))
	require.True(t, changes(other))
	_, err := server.Update(p.UpdateRequest{Urn: urnOf("Secrets"), State: state, OldInputs: given, Inputs: other, DryRun: true})
	require.ErrorContains(t, err, "these are not the secrets that cluster "+state.Get("clusterId").AsString()+" was created with")
}

func TestIntentCountsChangesAndKeepsItsOwnerAndToken(t *testing.T) {
	server := serve(t)
	before := values(t, `{owner: first, fingerprint: a, adopt: overwrite, nodes: {w: {role: worker, address: 192.0.2.2}}}`)
	state := create(t, server, "Intent", before)
	updated, err := server.Update(p.UpdateRequest{Urn: urnOf("Intent"), State: state, OldInputs: before, Inputs: values(t, `{owner: renamed, fingerprint: b, nodes: {}}`)})
	require.NoError(t, err)

	require.Equal(t, "first", updated.Properties.Get("owner").AsString())
	require.Equal(t, state.Get("token").AsString(), updated.Properties.Get("token").AsString())
	require.EqualValues(t, 2, updated.Properties.Get("generation").AsNumber())
	require.Contains(t, updated.Properties.Get("formerNodes").AsString(), "192.0.2.2")
	require.True(t, updated.Properties.Get("mayAdopt").AsBool())
}

const fromIntent = "{owner: o, intentToken: t, generation: 1, formerNodes: '[]', secretsYaml: '?', talosVersion: v1.13.9, kubernetesVersion: v1.35.0, "

func TestABadPatchIsFoundWhileAddressesAreUnknown(t *testing.T) {
	faults := faultsOf(t, serve(t), "ClusterNodes", values(t, fromIntent+`
  nodes: {cp: {role: controlplane, address: "?"}}, patches: ["?", {machine: {nodeLables: {}}}]}`))
	require.Len(t, faults, 1)
	require.Regexp(t, `^patches\[1\]: .*nodeLables`, faults[0])
}

func TestHealthOfAnUndeclaredNodeIsRefused(t *testing.T) {
	require.Equal(t, []string{`only[0]: "w-9" is not in nodes; use one of cp`},
		faultsOf(t, serve(t), "ClusterHealth", values(t, `{talosconfig: "?", nodes: {cp: {role: controlplane, address: 192.0.2.1}}, only: [w-9]}`)))
}

// runningCluster gives the inputs and state of a cluster whose credentials were issued at a time.
func runningCluster(t *testing.T, secretsYAML property.Value, issued time.Time) (inputs, state property.Map) {
	t.Helper()
	secrets, err := pki.Parse(secretsYAML.AsString())
	require.NoError(t, err)
	kubeconfig, err := secrets.Kubeconfig(pki.KubeconfigOptions{ClusterName: "home", Endpoint: "https://192.0.2.1:6443"}, issued)
	require.NoError(t, err)
	const record = `{"format":1,"owner":"o","bootstrapped":true,"nodes":{"cp":{"role":"controlplane","address":"192.0.2.1"}},
		"pins":{"clusterName":"home","contract":"v1.13.0","endpoint":"https://192.0.2.1:6443","endpointNode":"cp"}}`
	return values(t, fromIntent+`nodes: {cp: {role: controlplane, address: 192.0.2.1}}}`).Set("secretsYaml", secretsYAML),
		property.Map{}.Set("record", property.New(record)).Set("kubeconfig", property.New(kubeconfig))
}

func TestAPreviewKeepsTheKubeconfigKnownUnlessItMayChange(t *testing.T) {
	server := serve(t)
	secrets := newSecrets(t, server)
	for _, test := range []struct {
		name, change string
		age          time.Duration
		known        bool
	}{
		{name: "a patch is unknown", change: `patches: ["?"]`, known: true},
		{name: "a new worker's address is unknown", change: `nodes: {cp: {role: controlplane, address: 192.0.2.1}, w: {role: worker, address: "?"}}`, known: true},
		{name: "the endpoint's node has an unknown address", change: `nodes: {cp: {role: controlplane, address: "?"}}`},
		{name: "all nodes are unknown", change: `nodes: "?"`},
		{name: "the endpoint is unknown", change: `kubeconfigEndpoint: "?"`},
		{name: "the certificate is due", change: `patches: ["?"]`, age: 300 * 24 * time.Hour, known: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			before, state := runningCluster(t, secrets, time.Now().Add(-test.age))
			after := before
			for name, value := range values(t, test.change).All {
				after = after.Set(name, value)
			}
			previewed, err := server.Update(p.UpdateRequest{Urn: urnOf("ClusterNodes"), State: state, OldInputs: before, Inputs: after, DryRun: true})
			require.NoError(t, err)
			require.Equal(t, test.known, !previewed.Properties.Get("kubeconfig").IsComputed())
			if test.age > 0 {
				again, err := server.Update(p.UpdateRequest{Urn: urnOf("ClusterNodes"), State: state, OldInputs: before, Inputs: after, DryRun: true})
				require.NoError(t, err)
				require.NotEqual(t, state.Get("kubeconfig").AsString(), previewed.Properties.Get("kubeconfig").AsString())
				require.Equal(t, previewed.Properties.Get("kubeconfig"), again.Properties.Get("kubeconfig"), "a renewal gives the same bytes each time")
			}
			require.False(t, previewed.Properties.Get("clusterId").IsComputed())
			require.True(t, previewed.Properties.Get("revision").IsComputed())
		})
	}
}
