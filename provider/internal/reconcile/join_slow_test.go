//go:build slow

package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestAControlPlaneThatTalosWouldNeverJoinRecoversInOneUpdate(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{Machines: simtest.Machines(2), NoKubernetes: true})
	w.mustUp()

	t.Log("Its etcd gives up, also after the one reboot of an update.")
	w.At(1).Inject(sim.EtcdGivesUpJoining)
	w.declare("cp-2", 1)
	w.upFails("it was rebooted, and its etcd has failed again", "failed to build initial etcd cluster")

	t.Log("With the cause gone it joins, and the update is killed before it is promoted.")
	w.At(1).Clear(sim.EtcdGivesUpJoining)
	w.At(1).Inject(sim.EtcdStaysLearner)
	w.killWhen(func() bool {
		status := w.Status()
		return len(status.EtcdLearners) == 1 && status.EtcdLearners[0] == "cp-2"
	})
	w.At(1).PowerOff()
	w.At(1).Clear(sim.EtcdStaysLearner)
	w.At(1).PowerOn()

	require.Contains(t, w.preview().Warnings, "cp-2 has not finished joining. If its etcd has given up, `pulumi up` reboots it; "+
		"if it is stuck as a learner, it wipes its EPHEMERAL partition.")
	w.spec.Timeouts.Health = 16 * time.Second
	w.mustUp()
	require.Equal(t, names("cp-1 cp-2"), w.Status().EtcdMembers)
	require.Empty(t, w.Status().EtcdLearners)
	require.Len(t, w.At(1).Wipes(), 1)
	require.Equal(t, names("EPHEMERAL"), w.At(1).Wipes()[0].Partitions)
}
