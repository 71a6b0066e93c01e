package reconcile_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestACreateBootstrapsOnceAndADestroyResetsWorkersFirst(t *testing.T) {
	t.Parallel()
	machines := simtest.Machines(5)
	for i := range machines {
		machines[i].ExtraAddresses = []string{fmt.Sprint("2001:db8::", i+1)}
	}
	w := newWorld(t, 3, 2, sim.Options{Machines: machines})
	w.spec.ControlPlanePatches = patches(`cluster: {etcd: {advertisedSubnets: ["2001:db8::/64", 127.0.0.0/8]}}`)
	w.mustUp()
	w.requireCluster(names("cp-1 cp-2 cp-3"), names("cp-1 cp-2 cp-3 w-1 w-2"))
	require.Equal(t, names("cp-1"), w.callers(sim.Method("Bootstrap")))
	applied := w.callers(sim.Method("ApplyConfiguration"))
	require.Len(t, w.Calls(sim.Method("ApplyConfiguration"), func(call sim.Call) bool { return call.Maintenance }), 5)
	require.ElementsMatch(t, names("cp-1 cp-2 cp-3"), applied[5:], "the control planes' marks say that the create has finished")

	w.ForgetCalls()
	w.mustUp()
	require.Empty(t, w.Calls(sim.Changing))

	require.NoError(t, w.destroy())
	resets := w.callers(sim.Method("Reset"))
	require.ElementsMatch(t, names("w-1 w-2"), resets[:2])
	require.ElementsMatch(t, names("cp-1 cp-2 cp-3"), resets[2:])
	for _, machine := range w.Status().Machines {
		require.Equal(t, sim.StageMaintenance, machine.Stage)
	}
}

func TestNobodyIsBootstrappedWhileTheControlPlaneThatMayHoldDataIsSilent(t *testing.T) {
	t.Parallel()
	machines := simtest.Machines(3)
	machines[1].Faults, machines[2].Faults = []sim.Fault{sim.EtcdNeverJoins}, []sim.Fault{sim.EtcdNeverJoins}
	w := newWorld(t, 3, 0, sim.Options{Machines: machines, NoKubernetes: true})
	w.killAfter(sim.Method("Bootstrap"))
	w.WaitFor("etcd", func() bool { return w.At(0).Status().EtcdHealthy })
	w.At(0).PowerOff()
	w.At(1).Clear(sim.EtcdNeverJoins)
	w.At(2).Clear(sim.EtcdNeverJoins)

	restore := impatient(&w.spec.Timeouts.Reach, 3*time.Second)
	w.upFails("cp-1: Talos does not answer at " + w.Address(0))
	restore()

	w.At(0).PowerOn()
	w.mustUp()
	require.Equal(t, names("cp-1"), w.callers(sim.Method("Bootstrap")))
	require.Equal(t, names("cp-1 cp-2 cp-3"), w.Status().EtcdMembers)
}

func TestAWaitNamesTheNodeTheServiceAndItsCondition(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{Machines: []sim.MachineOptions{{Faults: []sim.Fault{sim.EtcdWaitsForTimeSync}}}, NoKubernetes: true})
	restore := impatient(&w.spec.Timeouts.Health, 3*time.Second)
	const blocker = "cp-1: its etcd service is waiting (Waiting for time sync)"
	w.upFails(blocker, "timeouts.health")
	require.Contains(t, w.said.String(), "status: 3 of 3: wait for health level etcd: "+blocker)
	require.Regexp(t, `\(since \d\d:\d\d:\d\d\)`, w.said.String())

	restore()
	w.At(0).Clear(sim.EtcdWaitsForTimeSync)
	w.mustUp()
}

func TestANodeThatMovesWithItsFirstConfigIsFoundThoughTheReplyIsLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 1, sim.Options{NoKubernetes: true})
	lease, static := w.Address(1), w.SpareAddress()
	w.edit("w-1", func(n *cluster.Node) {
		n.MaintenanceAddress, n.Address, n.Patches = n.Address, cluster.Address{Host: static}, staticAddress(static)
	})
	w.AddHook(sim.Hook{Match: sim.Method("ApplyConfiguration", lease), LoseReply: true})
	w.mustUp()
	require.Equal(t, static, w.Address(1))
	require.Equal(t, w.At(1).Status().MachineID, w.record.Nodes["w-1"].MachineID)
	require.NotEmpty(t, w.record.Nodes["w-1"].Seen.ConfigHash)

	require.NoError(t, w.destroy())
	require.Equal(t, sim.StageMaintenance, w.At(1).Status().Stage)
}

func staticAddress(address string) []cluster.Patch {
	return patches(fmt.Sprintf("machine: {network: {interfaces: [{interface: enp0s3, addresses: [%s/8]}]}}", address))
}

func TestAnInterruptedRunStopsAtOnceAndKeepsWhatItReached(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	ctx, interrupt := context.WithCancel(t.Context())
	remove := w.AddHook(sim.Hook{Match: sim.Method("Bootstrap"), Before: func(call context.Context, _ sim.Call) error {
		interrupt()
		<-call.Done()
		return call.Err()
	}})
	_, result, err := w.attempt(ctx)
	remove()
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, result.Record.Unfinished)
	require.False(t, result.Record.Bootstrapped)
	require.Equal(t, w.At(0).Status().MachineID, result.Record.Nodes["cp-1"].MachineID)
}

func TestARenamedOrSwappedNodeIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 2, 1, sim.Options{NoKubernetes: true})
	w.mustUp()

	w.drop("w-1")
	w.declare("w-new", 2)
	w.upIsRefused("w-new: the machine at " + w.Address(2) + " is the node w-1")

	w.drop("w-new")
	w.declare("w-1", 1)
	w.declare("cp-2", 2)
	w.upIsRefused("cp-2: the machine at "+w.Address(2)+" is the worker w-1", "w-1: the machine at "+w.Address(1)+" is the control plane cp-2")
}
