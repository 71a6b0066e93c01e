package reconcile_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestTheControlPlaneGrowsShrinksAndIsReplacedWhole(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 0, 5)
	requireKept := w.Sentinel()
	scaleTo := func(all string) {
		t.Helper()
		w.mustUp()
		w.requireCluster(names(all), names(all))
		requireKept()
	}

	w.declare("cp-2", 1)
	w.declare("cp-3", 2)
	scaleTo("cp-1 cp-2 cp-3")
	w.declare("cp-4", 3)
	w.declare("cp-5", 4)
	scaleTo("cp-1 cp-2 cp-3 cp-4 cp-5")
	w.drop("cp-4", "cp-5")
	scaleTo("cp-1 cp-2 cp-3")

	w.drop("cp-1", "cp-2", "cp-3")
	w.declare("cp-a", 3)
	w.declare("cp-b", 4)
	w.declare("cp-c", 5)
	require.Contains(t, w.preview().Text, "The Kubernetes endpoint moves from https://"+w.Address(0)+":6443 to https://"+w.Address(3)+":6443.")
	scaleTo("cp-a cp-b cp-c")
	require.Equal(t, "https://"+w.Address(3)+":6443", w.record.Pins.Endpoint)

	w.ForgetCalls()
	w.drop("cp-b", "cp-c")
	scaleTo("cp-a")
	var order []string
	for _, call := range w.Calls(func(c sim.Call) bool { return c.Method == "EtcdLeaveCluster" || c.Method == "Reset" }) {
		order = append(order, call.Method+" "+call.Hostname)
	}
	require.Equal(t, []string{"EtcdLeaveCluster cp-b", "Reset cp-b", "EtcdLeaveCluster cp-c", "Reset cp-c"}, order)

	w.ForgetCalls()
	require.NoError(t, w.destroy())
	require.Empty(t, w.Calls(sim.Method("EtcdLeaveCluster")))
	w.WaitForStage(sim.StageMaintenance)
}

func TestWorkersLeaveWhetherTheyAnswerOrNot(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 3, 0)
	w.deploy(1, 1, "w-1")

	w.drop("w-1")
	restore := impatient(&w.spec.Timeouts.Drain, 4*time.Second)
	w.upFails("cannot drain w-1: pod default/web-", "is held by the disruption budget default/web (1 healthy, 1 needed)", "timeouts.drain")
	require.Empty(t, w.Calls(sim.Method("Reset")))
	restore()

	w.declare("w-1", 1)
	w.mustUp()
	require.False(t, w.node("w-1").Spec.Unschedulable, "a revert lifts the cordon")

	w.At(2).PowerOff()
	w.drop("w-2", "w-3")
	w.mustUp()
	w.requireCluster(names("cp-1"), names("cp-1 w-1"))
	require.Equal(t, names("w-3"), w.callers(sim.Method("Reset")))
	require.Equal(t, sim.StageMaintenance, w.At(3).Status().Stage)
	require.Contains(t, w.said.String(), "warning: w-2 did not answer at "+w.Address(2)+" and was not reset. If the machine still exists, it holds the cluster's secrets")
}

func TestABlankMachineUnderAKnownNameJoinsTheSameCluster(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 1, 1)
	requireKept := w.Sentinel()

	w.At(0).Swap()
	w.At(3).Wipe()
	require.False(t, w.preview().Pending)
	w.refresh()
	require.Contains(t, w.said.String(), "Another machine stands in the place of cp-1 and w-1")
	require.Contains(t, w.preview().Text, "configure the new cp-1")
	w.mustUp()
	require.Empty(t, w.Calls(sim.Method("Bootstrap")))
	require.Len(t, w.Calls(sim.Method("EtcdRemoveMemberByID")), 1)
	require.Equal(t, w.At(0).Status().MachineID, w.record.Nodes["cp-1"].MachineID)
	w.requireCluster(names("cp-1 cp-2 cp-3"), names("cp-1 cp-2 cp-3 w-1"))
	requireKept()

	// While the old machine is healthy, only a new instanceId replaces it.
	w.edit("cp-2", func(n *cluster.Node) { n.InstanceID = "old" })
	w.mustUp()
	w.edit("cp-2", func(n *cluster.Node) { n.Address.Host = w.Address(4) })
	w.upIsRefused("the one on record is healthy at " + w.Address(1))
	w.edit("cp-2", func(n *cluster.Node) { n.InstanceID = "new" })
	w.mustUp()
	require.Equal(t, sim.StageMaintenance, w.At(1).Status().Stage)
	require.Equal(t, w.At(4).Status().MachineID, w.record.Nodes["cp-2"].MachineID)
	w.requireCluster(names("cp-1 cp-2 cp-3"), names("cp-1 cp-2 cp-3 w-1"))
	requireKept()
}

func TestBrokenControlPlanesAreRemovedThroughAPeer(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 0, 2)

	// A learner that never becomes a voter goes with its node.
	w.At(3).Inject(sim.EtcdStaysLearner, sim.KubeletNeverRegisters)
	w.declare("cp-4", 3)
	restore := impatient(&w.spec.Timeouts.Health, 8*time.Second)
	w.upFails("cp-4: its etcd member is a learner, not yet a voter")
	restore()
	w.drop("cp-4")
	w.declare("cp-5", 4)
	w.mustUp()
	w.requireCluster(names("cp-1 cp-2 cp-3 cp-5"), names("cp-1 cp-2 cp-3 cp-5"))

	// So does a member that crashes, with no graceful leave.
	w.ForgetCalls()
	w.At(4).Inject(sim.EtcdCrashLoop)
	w.drop("cp-5")
	w.mustUp()
	w.requireCluster(names("cp-1 cp-2 cp-3"), names("cp-1 cp-2 cp-3"))
	require.Empty(t, w.Calls(sim.Method("EtcdLeaveCluster")))
	require.NotContains(t, w.callers(sim.Method("EtcdRemoveMemberByID")), "cp-5")
	require.False(t, w.Calls(sim.Method("Reset"))[0].Graceful)

	// With one member down, a healthy one may not go.
	w.At(2).PowerOff()
	w.drop("cp-2")
	w.upIsRefused("cannot remove cp-2: that would leave 1 of 2 etcd members healthy, and quorum needs 2. Not healthy: cp-3.")

	// The dead one may, and a stranger at its address is left alone.
	w.declare("cp-2", 1)
	w.drop("cp-3")
	w.At(2).Swap()
	w.NewCluster(w.Address(2)).Configure(w.At(2), w.NewCluster(w.Address(2)).ControlPlane("stranger"))
	w.WaitFor("the stranger", func() bool { return w.At(2).Status().MachineID != "" })
	w.ForgetCalls()
	w.mustUp()
	w.requireCluster(names("cp-1 cp-2"), names("cp-1 cp-2"))
	require.NotContains(t, w.callers(sim.Changing), "stranger")
}

func TestAKilledChangeOfMembershipIsFinishedOrReverted(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 0, 2)

	w.declare("cp-2", 1)
	w.killWhen(func() bool {
		status := w.Status()
		return len(status.EtcdMembers) == 2 && len(status.EtcdLearners) == 0
	})
	w.drop("cp-2")
	w.mustUp()
	w.requireCluster(names("cp-1"), names("cp-1"))
	require.Equal(t, sim.StageMaintenance, w.At(1).Status().Stage, "though state never held it")

	w.declare("cp-2", 1)
	w.declare("cp-3", 2)
	w.mustUp()
	w.drop("cp-3")
	w.killAfter(sim.Method("EtcdLeaveCluster"))
	w.mustUp()
	w.requireCluster(names("cp-1 cp-2"), names("cp-1 cp-2"))
	require.Equal(t, sim.StageMaintenance, w.At(2).Status().Stage)
}

func TestADeadWorkerHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 2, 1)
	// Both CoreDNS pods are on w-1 if that was Ready first, and would not be evicted for five minutes.
	require.NoError(t, w.Kubernetes().CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(w.Context(),
		*metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: "k8s-app=kube-dns", FieldSelector: "spec.nodeName=w-1"}))

	w.At(1).PowerOff()
	w.refresh()
	require.Contains(t, w.said.String(), "warning: The cluster is not healthy: w-1: Talos does not answer")
	require.Contains(t, w.record.Nodes, "w-1")
	require.False(t, w.preview().Pending, "a node that is down is not made anew")

	w.declare("w-3", 3)
	w.spec.WorkerPatches = patches("machine: {nodeLabels: {tier: gold}}")
	restore := impatient(&w.spec.Timeouts.Reach, 5*time.Second)
	w.upFails("w-1: Talos does not answer at "+w.Address(1), "set paused on it")
	restore()
	require.Contains(t, string(w.At(2).ActiveConfig()), "tier: gold")
	require.Contains(t, string(w.At(3).ActiveConfig()), "tier: gold")

	w.edit("w-1", func(n *cluster.Node) { n.Paused = true })
	w.mustUp()

	w.At(1).PowerOn()
	w.edit("w-1", func(n *cluster.Node) { n.Paused = false })
	w.mustUp()
	require.Contains(t, string(w.At(1).ActiveConfig()), "tier: gold")

	// The same machine at a new address is no disruption.
	w.ForgetCalls()
	boots, id, moved := w.At(2).Status().Boots, w.record.Nodes["w-2"].MachineID, w.SpareAddress()
	w.edit("w-2", func(n *cluster.Node) { n.Address.Host, n.Patches = moved, staticAddress(moved) })
	w.mustUp()
	require.Equal(t, moved, w.Address(2))
	require.Equal(t, boots, w.At(2).Status().Boots)
	require.Equal(t, id, w.record.Nodes["w-2"].MachineID)
	require.False(t, slices.ContainsFunc(w.Calls(sim.Changing), func(c sim.Call) bool { return c.Method != "ApplyConfiguration" }))
}
