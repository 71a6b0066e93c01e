package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestABootstrapThatNeverRanIsAskedOfTheSameNodeAgain(t *testing.T) {
	t.Parallel()
	machines := simtest.Machines(2)
	machines[1].Faults = []sim.Fault{sim.EtcdPullFails}
	w := newWorld(t, 0, 0, sim.Options{Machines: machines, NoKubernetes: true})
	w.declare("cp-2", 1)
	w.killAfter(sim.Method("Bootstrap"))

	t.Log("State is lost, and the program has a control plane that sorts first.")
	w.declare("cp-1", 0)
	w.upFails("cannot bootstrap etcd on cp-2: it accepted the request, and etcd failed to start", "failed to pull image")
	require.False(t, w.record.Bootstrapped)
	require.Contains(t, w.preview().Text, "bootstrap etcd on cp-2")
	w.At(1).Clear(sim.EtcdPullFails)

	t.Log("An older provider set the flag when the call was accepted. That may also be a cluster whose data is lost.")
	w.record.Bootstrapped = true
	restore := impatient(&w.spec.Timeouts.Health, time.Second)
	w.upFails("etcd")
	restore()
	require.Equal(t, names("cp-2 cp-2"), w.callers(sim.Method("Bootstrap")))

	w.record.Bootstrapped = false
	w.mustUp()
	require.True(t, w.record.Bootstrapped)
	require.Equal(t, names("cp-2 cp-2 cp-2"), w.callers(sim.Method("Bootstrap")))
	require.Equal(t, names("cp-1 cp-2"), w.Status().EtcdMembers)
}
