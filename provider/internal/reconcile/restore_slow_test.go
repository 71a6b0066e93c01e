//go:build slow

package reconcile_test

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestARestoreOntoThreeBlankMachinesSurvivesAKillAfterEachCall(t *testing.T) {
	t.Parallel()
	w, v := running(t, 3, 1, 0), newVault(t)
	requireKept := w.valuables()
	from := w.snapshot(v)

	// An ID that met a quorum is spent, and does not fire when the quorum goes.
	w.spec.Restore = v.restore("early", from)
	w.mustUp()
	require.Contains(t, w.said.String(), "etcd has a quorum, so nothing is restored")
	require.Empty(t, w.Calls(sim.Changing))
	w.swap("cp-1 cp-2 cp-3")
	w.upIsRefused("never bootstrapped a second time", "with restore, under a new id")

	w.spec.Restore = v.restore("second", from)
	w.machine("cp-3").PowerOff()
	patient := impatient(&w.spec.Timeouts.Reach, time.Second)
	w.upIsRefused("cp-3: Talos does not answer", "A restore needs every declared control plane to answer")
	patient()
	w.machine("cp-3").PowerOn()

	marking := func(call sim.Call) bool { return call.Method == "ApplyConfiguration" && !call.Maintenance }
	for _, call := range []func(sim.Call) bool{sim.Method("ApplyConfiguration"), marking, sim.Method("EtcdRecover"), sim.Method("Bootstrap"), sim.Method("ServiceRestart")} {
		w.killAfter(call)
	}
	requireLaterKept := w.Sentinel()
	w.mustUp()

	requireKept()
	requireLaterKept()
	w.requireCluster(names("cp-1 cp-2 cp-3"), names("cp-1 cp-2 cp-3 w-1"))
	require.Empty(t, w.Calls(sim.Method("Reset")), "what was restored is never wiped")
	require.Equal(t, "cp-1", w.record.Pins.EndpointNode)
}

func TestASurvivorsDatabaseIsRestoredOntoOtherControlPlanes(t *testing.T) {
	t.Parallel()
	w, v := running(t, 3, 1, 2), newVault(t)
	requireKept := w.valuables()
	// The survivor has these writes once its own member has answered a quorum read.
	w.WaitFor("cp-3 to catch up", func() bool {
		seen, err := w.talos(2).Member(w.Context())
		return err == nil && seen.Voting()
	})
	w.swap("cp-1 cp-2")
	w.machine("cp-1").PowerOff()
	w.machine("cp-2").PowerOff()

	_, err := w.takeSnapshot(v, "os:reader", time.Second)
	require.ErrorContains(t, err, "a copy without quorum os:admin")
	taken, err := w.takeSnapshot(v, "os:admin", time.Second)
	require.NoError(t, err)
	require.True(t, taken.Copied)

	// The endpoint was cp-1, and a new name sorts before the survivor's.
	w.drop("cp-1", "cp-2")
	w.declare("cp-0", 4)
	w.declare("cp-4", 5)
	w.restoreIsRefused(v.restore("copy", taken.URL), "it would wipe the etcd data on cp-3", "Set backup.to")
	w.spec.Backup = &v.Backup
	w.mustUp()

	requireKept()
	w.requireCluster(names("cp-0 cp-3 cp-4"), names("cp-0 cp-3 cp-4 w-1"))
	require.Equal(t, names("cp-3"), w.callers(sim.Method("Reset")))
	require.Contains(t, w.said.String(), "cp-1 and cp-2 may still hold the old etcd")
}

func TestASoleControlPlaneIsRestoredWithOrWithoutItsState(t *testing.T) {
	t.Parallel()
	w, v := running(t, 1, 0, 0), newVault(t)
	requireKept := w.valuables()
	from := w.snapshot(v)
	theirs := running(t, 1, 0, 0).snapshot(v)

	w.swap("cp-1")
	w.upIsRefused("If it is lost, rebuild etcd from a snapshot with restore")
	w.refresh()
	w.restoreIsRefused(v.restore("first", theirs), "it is of another cluster")
	w.spec.Restore = v.restore("first", from)
	require.Contains(t, w.preview().Text, "restore etcd on cp-1")
	w.killAfter(sim.Method("Bootstrap"))
	w.mustUp()
	requireKept()

	// Only the secrets and the snapshot are left.
	w.swap("cp-1")
	w.record, w.saved = cluster.Record{Owner: "another", IntentToken: rand.Text()}, nil
	w.killAfter(sim.Method("ApplyConfiguration"))
	restore := w.spec.Restore
	w.spec.Restore = nil
	w.upFails("its data is gone from cp-1", "never bootstrapped a second time")
	w.spec.Restore = restore
	w.mustUp()
	requireKept()
}

func TestARestoreStandsDownIfTheQuorumComesBackAndWhatItSavedRestores(t *testing.T) {
	t.Parallel()
	w, v := running(t, 3, 0, 0), newVault(t)
	from := w.snapshot(v)
	requireKept := w.valuables()
	for _, name := range names("cp-2 cp-3") {
		w.machine(name).Inject(sim.EtcdCrashLoop)
	}
	w.WaitFor("the quorum to go", func() bool {
		taken, err := w.takeSnapshot(v, "os:admin", time.Second)
		return err == nil && taken.Copied
	})

	w.spec.Backup, w.spec.Restore = &v.Backup, v.restore("hasty", from)
	w.AddHook(sim.Hook{
		Match: func(call sim.Call) bool { return call.Resource == "/var/lib/etcd/member/snap/db" }, Skip: 2, Times: 1,
		After: func(context.Context, sim.Call) {
			w.machine("cp-2").Clear(sim.EtcdCrashLoop)
			w.machine("cp-3").Clear(sim.EtcdCrashLoop)
		},
	})
	w.mustUp()
	require.Len(t, v.files("before-restore"), 3)
	require.Empty(t, w.Calls(sim.Changing))
	requireKept()

	// Now it is lost for good, and the survivor is not wanted.
	w.swap("cp-1 cp-2")
	survivor := w.machine("cp-3")
	w.drop("cp-3")
	w.spec.Restore = v.restore("meant", v.files("cp-1-before-restore")[0])
	w.edit("cp-2", func(n *cluster.Node) { n.Paused = true })
	w.upIsRefused("cp-2 is paused, and a restore wipes every control plane")
	w.edit("cp-2", func(n *cluster.Node) { n.Paused = false })
	w.mustUp()
	requireKept()
	require.Len(t, v.files("cp-3-before-restore"), 2)
	w.WaitForStage(sim.StageMaintenance, survivor)
	w.requireCluster(names("cp-1 cp-2"), names("cp-1 cp-2"))
}
