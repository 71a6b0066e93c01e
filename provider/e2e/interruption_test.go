package e2e

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// after runs an action once, when a machine has carried out a call but not yet replied.
func after(machines *simtest.Sim, match func(sim.Call) bool, action func()) {
	machines.AddHook(sim.Hook{Match: match, Times: 1, After: func(context.Context, sim.Call) { action() }})
}

// holdConfig keeps a machine blank by never answering an apply, until released.
func holdConfig(machines *simtest.Sim, i int) (release func()) {
	return machines.AddHook(sim.Hook{Match: sim.Method("ApplyConfiguration", machines.Address(i)), Before: func(ctx context.Context, _ sim.Call) error {
		<-ctx.Done()
		return ctx.Err()
	}})
}

func requireOneClusterAndNoWipe(t *testing.T, s *stack) {
	t.Helper()
	require.Len(t, s.machines.Calls(sim.Method("Bootstrap"), func(call sim.Call) bool { return call.Err == nil }), 1)
	require.Empty(t, s.machines.Calls(sim.Method("Reset")))
	require.Equal(t, "worker", s.machines.At(1).Status().Role)
	s.machines.RequireNoViolations()
	s.preview("--expect-no-changes").succeeds()
}

func TestACreateKilledAfterItsBootstrapIsFinishedByTheNextUp(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, untilEtcd))
	release := holdConfig(machines, 1)
	after(machines, sim.Method("Bootstrap"), s.killProvider)
	s.up().fails()
	require.Zero(t, s.state().of("ClusterNodes"))
	require.Equal(t, sim.StageMaintenance, machines.At(1).Status().Stage)

	release()
	s.up().succeeds()
	requireOneClusterAndNoWipe(t, s)
}

func TestACreateThatLeftAWorkerBlankIsFinishedEvenAfterARefresh(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, untilEtcd, impatience))
	machines.At(1).PowerOff()
	s.up().fails("w-1", machines.Address(1))
	require.Equal(t, "controlplane", machines.At(0).Status().Role)

	machines.At(1).PowerOn()
	machines.WaitForStage(sim.StageMaintenance, machines.At(1))
	s.refresh().succeeds()
	s.up().succeeds()
	requireOneClusterAndNoWipe(t, s)
}

func TestAKilledCreateCanBeDestroyed(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, untilEtcd))
	after(machines, sim.Method("Bootstrap"), func() { s.signalCLI(os.Kill) })
	s.up().fails()
	require.Equal(t, "controlplane", machines.At(0).Status().Role)

	s.pulumi("cancel", "--yes").succeeds()
	s.destroy().succeeds()
	machines.WaitForStage(sim.StageMaintenance)
	machines.RequireNoViolations()
}

func TestCtrlCKeepsTheStateReached(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, untilEtcd))
	release := holdConfig(machines, 1)
	after(machines, sim.Method("Bootstrap"), func() { s.signalCLI(os.Interrupt) })
	s.up().fails("w-1")
	require.Contains(t, s.state().of("ClusterNodes").text("record"), machines.At(0).Status().MachineID)

	release()
	s.up().succeeds().omits("pending")
	requireOneClusterAndNoWipe(t, s)
}
