package machine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestEtcdIsBootstrappedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(3))
	specs := make([]machine.Spec, 3)
	for i, name := range []string{"cp-1", "cp-2", "cp-3"} {
		specs[i] = bootstrapping(s.spec(i, name), s.address(0), s.address(1), s.address(2))
	}

	t.Log("Every control plane asks for it, all at once.")
	var group errgroup.Group
	for _, spec := range specs {
		group.Go(func() error { _, err := machine.Up(t.Context(), s.env, spec, machine.Record{}); return err })
	}
	require.NoError(t, group.Wait())
	s.WaitForStage(sim.StageRunning)
	require.Equal(t, []string{"cp-1", "cp-2", "cp-3"}, s.Sim.Status().EtcdMembers)
	s.changes()

	t.Log("State is lost, the founder is blank again, and the others are down.")
	s.At(1).PowerOff()
	s.At(2).PowerOff()
	s.At(0).Swap()
	s.up(bootstrapping(specs[0]), machine.Record{})
	impatient := specs[0]
	impatient.Timeout = 5 * time.Second
	require.Regexp(t, "the control plane at .* is no proof that etcd is new", s.refused(impatient, machine.Record{}))

	s.At(1).PowerOn()
	require.True(t, s.up(specs[0], machine.Record{}).Bootstrapped)
	require.Equal(t, []string{"ApplyConfiguration AUTO"}, s.changes())
	s.RequireNoViolations()
}

func TestAWorkerAmongTheControlPlanesStopsTheBootstrap(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(2))
	record := s.up(s.spec(0, "cp-1"), machine.Record{})
	s.up(s.spec(1, "w-1"), machine.Record{})
	require.Equal(t, "bootstrap.controlPlanes: the machine at "+s.Address(1)+" is the worker w-1. List only the control planes. Nothing was changed",
		s.refused(bootstrapping(s.spec(0, "cp-1"), s.address(0), s.address(1)), record))
}

func TestABootstrapThatNeverRanIsAskedForAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, []sim.MachineOptions{{Faults: []sim.Fault{sim.EtcdPullFails}}})
	spec := bootstrapping(s.spec(0, "cp-1"), s.address(0))
	spec.Timeout = 20 * time.Second
	failed, err := machine.Up(t.Context(), s.env, spec, machine.Record{})
	require.Regexp(t, "accepted the bootstrap, and etcd failed to start .*failed to pull image", err)
	require.False(t, failed.Record.Bootstrapped)

	t.Log("The next run asks again, and once more when a reboot has lost that request.")
	s.At(0).Inject(sim.EtcdWaitsForTimeSync)
	s.At(0).Clear(sim.EtcdPullFails)
	var group errgroup.Group
	group.Go(func() (err error) { failed, err = machine.Up(t.Context(), s.env, spec, failed.Record); return err })
	s.WaitFor("the second request", func() bool { return len(s.Calls(sim.Method("Bootstrap"))) == 2 })
	s.At(0).PowerOff()
	s.At(0).Clear(sim.EtcdWaitsForTimeSync)
	s.At(0).PowerOn()
	require.NoError(t, group.Wait())
	require.True(t, failed.Record.Bootstrapped)
	require.Equal(t, []string{"cp-1"}, s.Sim.Status().EtcdMembers)
}
