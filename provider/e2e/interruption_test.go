package e2e

import (
	"context"
	"os"
	"strings"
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
	s.up().fails("w-1", "interrupted").omits("rpc error")
	require.Contains(t, s.state().of("ClusterNodes").text("record"), machines.At(0).Status().MachineID)

	release()
	s.up().succeeds().omits("pending")
	requireOneClusterAndNoWipe(t, s)
}

// The members also advertise IPv6 addresses, and must still match their nodes.
func TestNoOtherControlPlaneIsBootstrappedWhileTheFirstIsAway(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, []sim.MachineOptions{
		{ExtraAddresses: []string{"2001:db8::1"}}, {ExtraAddresses: []string{"2001:db8::2"}}, {ExtraAddresses: []string{"2001:db8::3"}},
	})
	s := newStack(t, machines)
	const nodes = `nodes: {cp-1: {role: controlplane, address: @0}, cp-2: {role: controlplane, address: @1}, cp-3: {role: controlplane, address: @2}}
controlPlanePatches: [{cluster: {etcd: {advertisedSubnets: ["2001:db8::/64", 127.0.0.0/8]}}}]`
	s.declare(clusterOf(nodes, untilEtcd))
	machines.At(1).Inject(sim.EtcdNeverJoins)
	machines.At(2).Inject(sim.EtcdNeverJoins)
	after(machines, sim.Method("Bootstrap"), s.killProvider)
	s.up().fails()
	machines.WaitForStage(sim.StageRunning, machines.At(0))
	machines.At(0).PowerOff()
	machines.At(1).Clear(sim.EtcdNeverJoins)
	machines.At(2).Clear(sim.EtcdNeverJoins)

	s.declare(clusterOf(nodes, untilEtcd, impatience))
	s.up().fails("cp-1", machines.Address(0))

	machines.At(0).PowerOn()
	s.declare(clusterOf(nodes, untilEtcd))
	s.up().succeeds()
	require.Equal(t, []string{"cp-1", "cp-2", "cp-3"}, machines.Status().EtcdMembers)
	require.Len(t, machines.Calls(sim.Method("Bootstrap")), 1)
	machines.RequireNoViolations()
}

// The first config moves w-1 off its lease, and the reply to it is lost.
func TestAStuckCreateSaysWhatItWaitsForAndThenFindsAMovedNode(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, []sim.MachineOptions{{Faults: []sim.Fault{sim.EtcdWaitsForTimeSync}}, {}})
	s := newStack(t, machines)
	lease, lasting := machines.Address(1), machines.SpareAddress()
	properties := []string{untilEtcd, `nodes:
  cp-1: {role: controlplane, address: @0}
  w-1:
    role: worker
    address: ` + lasting + `
    maintenanceAddress: ` + lease + `
    patches: [{apiVersion: v1alpha1, kind: LinkConfig, name: enp0s3, addresses: [{address: ` + lasting + `/24}]}]`}
	machines.AddHook(sim.Hook{Match: sim.Method("ApplyConfiguration", lease), Times: 1, LoseReply: true})

	s.declare(clusterOf(append(properties, `timeouts: {health: 5s}`)...))
	progress, failure, _ := strings.Cut(s.up().fails().output, "Diagnostics:")
	require.Regexp(t, `cp-1.*etcd.*time sync.*\(since \d\d:\d\d:\d\d\)`, progress)
	require.Regexp(t, `cp-1.*etcd.*time sync`, failure)

	machines.At(0).Clear(sim.EtcdWaitsForTimeSync)
	s.declare(clusterOf(properties...))
	s.up().succeeds()
	require.Equal(t, lasting, machines.Address(1))
	saved := s.state().of("ClusterNodes")
	require.Equal(t, machines.At(1).Status().MachineID, saved.text("nodeStatus", "w-1", "machineId"))
	require.Equal(t, "True", saved.condition("cp-1", "EtcdMemberHealthy"))
	requireOneClusterAndNoWipe(t, s)
}
