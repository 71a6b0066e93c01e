package resources

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// The machine of a node whose address is unknown would be made, and bill, before the update refused.
func TestDeletionProtectionRefusesAPreviewThatLacksOnlyAddresses(t *testing.T) {
	worker := property.New("worker")
	preview := func(name string, role property.Value) error {
		node := func(role, address property.Value) property.Value {
			return property.New(map[string]property.Value{"role": role, "address": address})
		}
		in := inferx.NewInput(inputsOf(t, `deletionProtection: true`).Value().AsMap().Set("nodes", property.New(map[string]property.Value{
			"cp": node(property.New("controlplane"), property.New("192.0.2.1")), name: node(role, inferx.Unknown),
		})))
		job := reconcile.Job{Spec: readSpec(in, "")}
		job.Record.Nodes = map[string]cluster.NodeRecord{"cp": {Role: cluster.ControlPlane}, "old": {Role: cluster.Worker}}
		return previewShrink(in, job)
	}
	require.EqualError(t, preview("new", worker), "deletionProtection: this update would remove every worker (1 of 1). If that is meant, set deletionProtection to false.")
	require.NoError(t, preview("old", worker))
	require.NoError(t, preview("old", inferx.Unknown))
}
