package provider_test

import (
	"testing"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
)

func TestATriggerDrawsOnceAndOnlyInAnUpdate(t *testing.T) {
	server := serve(t)
	urn := resource.NewURN("stack", "project", provider.Name+":index:Cluster", provider.Name+":index:Secrets", "home")
	first := values(t, `rotate: {talosCa: one}`)
	created, err := server.Create(p.CreateRequest{Urn: urn, Properties: first})
	require.NoError(t, err)
	state := created.Properties
	changes := func(text string) bool {
		diff, err := server.Diff(p.DiffRequest{Urn: urn, State: state, OldInputs: first, Inputs: values(t, text)})
		require.NoError(t, err)
		return diff.HasChanges
	}
	require.False(t, changes(`rotate: {talosCa: " one "}`), "the first value of a new cluster")
	require.False(t, changes(`{}`), "the value is removed")
	require.True(t, changes(`rotate: {talosCa: one, tokens: one}`))

	request := p.UpdateRequest{Urn: urn, State: state, OldInputs: first, Inputs: values(t, `rotate: {talosCa: two}`), DryRun: true}
	previewed, err := server.Update(request)
	require.NoError(t, err)
	require.True(t, previewed.Properties.Get("rotations").IsComputed())
	require.True(t, previewed.Properties.Get("rotated").AsBool())

	request.DryRun = false
	updated, err := server.Update(request)
	require.NoError(t, err)
	require.Equal(t, state.Get("secretsYaml"), updated.Properties.Get("secretsYaml"))
	state = updated.Properties
	require.True(t, state.Get("rotations").Secret())
	require.Contains(t, state.Get("rotations").AsString(), "PRIVATE KEY")
	require.False(t, changes(`rotate: {talosCa: two}`))

	_, err = server.Create(p.CreateRequest{Urn: urnOf("Secrets"), Properties: first})
	require.ErrorContains(t, err, "only a Cluster can bring its machines to new secrets")
}

func TestAPreviewLeavesUnknownOnlyWhatARotationReplaces(t *testing.T) {
	server := serve(t)
	inputs, state := runningCluster(t, newSecrets(t, server), time.Now())
	for trigger, replaced := range map[string]bool{"talosCa": false, "tokens": false, "kubernetesCa": true} {
		next := inputs.Set("rotations", property.New(property.Computed)).Set("rotate", property.New(values(t, trigger+": now")))
		previewed, err := server.Update(p.UpdateRequest{Urn: urnOf("ClusterNodes"), State: state, OldInputs: inputs, Inputs: next, DryRun: true})
		require.NoError(t, err)
		require.Equal(t, replaced, previewed.Properties.Get("kubeconfig").IsComputed(), trigger)
		require.True(t, previewed.Properties.Get("secretsYaml").IsComputed(), trigger)
	}
}
