package resources

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

func TestAFirewallIsJudgedBeforeTheAddressesAndEveryPatchAreKnown(t *testing.T) {
	type fields = map[string]property.Value
	block := property.New("{apiVersion: v1alpha1, kind: NetworkDefaultActionConfig, ingress: block}")
	in := inferx.NewInput(property.NewMap(fields{
		"talosVersion": property.New("v1.13.9"), "kubernetesVersion": property.New("v1.36.3"),
		"workerPatches": property.New([]property.Value{block, inferx.Unknown}),
		"nodes": property.New(fields{
			"cp": property.New(fields{"role": property.New("controlplane"), "address": inferx.Unknown}),
			"w":  property.New(fields{"role": property.New("worker"), "address": inferx.Unknown}),
		}),
	}))
	spec, valid := CheckConfigs(in, reconcile.Job{Spec: readSpec(in, "")})
	require.True(t, valid, in.Faults())
	warnings := FirewallWarnings(in, spec, nil, []string{"cp", "w"})
	require.Len(t, warnings, 1)
	require.Regexp(t, `^The ingress firewall of w blocks .* 50000/tcp .* 10250/tcp .* Some patches are not known yet`, warnings[0])
	require.Empty(t, FirewallWarnings(in, spec, nil, []string{"cp"}))
}
