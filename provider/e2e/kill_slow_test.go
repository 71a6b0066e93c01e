//go:build slow

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestAClusterOutlivesSIGKILLToTheProviderAndToTheCLI(t *testing.T) {
	t.Parallel()
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(3)})
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes))
	s.up().succeeds()
	requireKept := machines.Sentinel()

	killCLI := func() { s.signalCLI(os.Kill) }
	survive := func(method string, kill func(), members string) {
		t.Helper()
		after(machines, sim.Method(method), kill)
		s.up().fails()
		s.pulumi("cancel", "--yes").succeeds()
		s.up().succeeds()
		require.Equal(t, strings.Fields(members), machines.Status().EtcdMembers)
		require.Equal(t, strings.Fields(members+" w-1"), machines.Status().KubernetesNodes)
		requireKept()
		machines.RequireNoViolations()
	}

	s.declare(clusterOf(`nodes: {cp-1: {role: controlplane, address: @0}, w-1: {role: worker, address: @1}, cp-2: {role: controlplane, address: @2}}`))
	survive("ApplyConfiguration", killCLI, "cp-1 cp-2")

	t.Log("A removal is killed and taken back.")
	before, err := os.ReadFile(s.path("Pulumi.yaml"))
	require.NoError(t, err)
	s.declare(clusterOf(twoNodes))
	survive("EtcdLeaveCluster", func() { s.killProvider(); _ = os.WriteFile(s.path("Pulumi.yaml"), before, 0o600) }, "cp-1 cp-2")

	s.declare(clusterOf(twoNodes))
	survive("Reset", killCLI, "cp-1")

	s.declare(clusterOf(twoNodes, "talosVersion: v1.13.10"))
	survive("Reboot", s.killProvider, "cp-1")
	require.Equal(t, "v1.13.10", machines.At(1).Status().TalosVersion)
	s.preview("--expect-no-changes").succeeds()

	after(machines, sim.Method("Reset"), s.killProvider)
	s.destroy().fails()
	s.destroy().succeeds()
	machines.WaitForStage(sim.StageMaintenance)
	machines.RequireNoViolations()
}
