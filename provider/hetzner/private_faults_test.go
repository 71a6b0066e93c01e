//go:build faults

package hetzner_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func TestPrivateWorkersJoinAClusterWithASharedIPAndADeadMetadataRoute(t *testing.T) {
	t.Parallel()
	cloud := hetznertest.Start(t, hetzner.Options{})
	e := newEngine(t, cloud)
	e.whole = true
	// The fault is there before the control plane gets its config.
	cloud.Sim.AddHook(sim.Hook{Match: sim.Method("ApplyConfiguration"), Before: func(context.Context, sim.Call) error {
		for _, name := range cloud.Held()["servers"] {
			if m := cloud.Machine(name); m != nil {
				m.Inject(sim.DeadMetadataRoute)
			}
		}
		return nil
	}})
	require.NoError(t, e.up(withSnapshot(cloud), ourGateway,
		`firewall: {talosApiSources: [127.0.0.1], kubernetesApiSources: [127.0.0.1]}`, `controlPlane: {count: 1, serverType: cx23, sharedIp: true}`,
		`workerPools: {a: {count: 1, serverType: cx23, publicIp: false}, b: {autoscale: {min: 1, max: 1}, serverType: cx23, publicIp: false}}`))

	controlPlane, _ := firstNodeOf(e, "cp")
	nodes := cloud.Sim.Status().KubernetesNodes
	require.Len(t, nodes, 3)
	for _, name := range nodes {
		require.Equal(t, name != controlPlane, cloud.Server(name).PublicNet.IPv4.IsUnspecified(), name)
	}
	require.True(t, cloud.Machine(controlPlane).ReachesMetadata())
	require.Equal(t, e.all("FloatingIp")[0].outputs.Get("address").AsString(), cloud.Machine(controlPlane).Status().VIP)
	require.Len(t, cloud.Server(controlPlane).PublicNet.FloatingIPs, 1)
	cloud.Sim.RequireNoViolations()

	require.NoError(t, e.destroy())
	require.Equal(t, map[string][]string{"snapshots": {"mine"}}, cloud.Held())
}
