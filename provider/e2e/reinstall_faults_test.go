//go:build slow && faults

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func TestAHetznerPoolIsReinstalledOnItsOwnServers(t *testing.T) {
	t.Parallel()
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{}))
	s.declareCluster(`workerPools: {agent: {count: 1, serverType: cx23}}`)
	s.up().succeeds()
	old := s.nodes("agent")[0]
	server := s.cloud.Server(old.Name).ID

	s.declareCluster(`workerPools: {agent: {count: 1, serverType: cx23}}`, `reinstall: all`)
	s.preview().fails("is the only control plane")

	t.Log("The pool also grows, so the preview does not know every address.")
	s.declareCluster(`workerPools: {agent: {count: 2, serverType: cx23, reinstall: once}}`)
	s.previewOffline().says("wipe STATE and EPHEMERAL of " + old.Name)
	s.up().succeeds()
	s.requireSize("agent", 2)
	resets := s.machines.Calls(sim.Method("Reset"))
	require.Len(t, resets, 1)
	require.Equal(t, []string{"STATE", "EPHEMERAL"}, resets[0].Partitions)
	require.Equal(t, server, s.cloud.Server(old.Name).ID)
	for _, node := range s.nodes("agent") {
		require.NotEqual(t, old.UID, node.UID)
		require.NotEmpty(t, node.Spec.ProviderID)
	}
	s.previewOffline("--expect-no-changes")
	s.machines.RequireNoViolations()
}
