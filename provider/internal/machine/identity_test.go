package machine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestTheWrongMachineIsNamedAndNotWrittenTo(t *testing.T) {
	t.Parallel()
	hardware := simtest.Machines(4)
	hardware[3].Disks = []sim.Disk{{Name: "nvme0n1"}}
	s := newSite(t, hardware)
	none := machine.Record{}
	require.Contains(t, s.refused(s.spec(0, "w-1"), none), s.Address(0)+" is the config's own Kubernetes endpoint, so it should be a control plane, and it would be sent the config of the worker w-1")
	listed := s.spec(1, "w-1")
	listed.Endpoints = []cluster.Address{s.address(1)}
	require.Contains(t, s.refused(listed, none), "one of the talosconfig's endpoints")
	unproven := s.spec(1, "w-1")
	unproven.MAC = "02:00:00:00:00:01"
	require.Contains(t, s.refused(unproven, none), "has the MAC address "+s.At(1).Options().MAC+", not 02:00:00:00:00:01")
	require.Regexp(t, "has no disk /dev/sda. It has /dev/nvme0n1", s.refused(s.spec(3, "w-3"), none))

	first := s.up(s.spec(0, "cp-1"), none)
	require.Contains(t, s.refused(s.spec(0, "w-1"), none), "is the control plane cp-1, and would be sent a worker's config")
	require.Contains(t, s.refused(s.spec(0, "w-1"), first), "to change a machine's role, reset it first")
	require.Contains(t, s.refused(s.spec(0, "cp-2"), none), "is cp-1, and would be sent the config of cp-2")
	require.Contains(t, s.refused(s.spec(1, "cp-1"), first), fmt.Sprintf("another machine answers at %s, but cp-1, the one on record, still runs at %s", s.Address(1), s.Address(0)))

	strangers := s.NewCluster(s.Address(2))
	strangers.Configure(s.At(2), strangers.ControlPlane("stranger"))
	s.WaitFor("the stranger's install", func() bool { return s.At(2).Status().MachineID != "" })
	require.Contains(t, s.refused(s.spec(2, "cp-3"), none), "belongs to a machine of another cluster")

	marked := s.spec(0, "cp-1")
	data, err := render.WithMark(marked.Config, cluster.Mark{Owner: "someone", Node: "cp-1"})
	require.NoError(t, err)
	marked.Config, err = render.Apply(data, []cluster.Patch{{Text: label}})
	require.NoError(t, err)
	s.up(marked, first)
	require.Contains(t, s.refused(s.spec(0, "cp-1"), none), "is the node cp-1 of a Cluster resource")
}

func TestCredentialsThatTheConfigWouldLockOutAreRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(1))
	require.NoError(t, machine.CheckAccess(s.client, s.spec(0, "w-1").Config))
	s.cluster = s.NewCluster(s.Address(0))
	require.ErrorContains(t, machine.CheckAccess(s.client, s.spec(0, "w-1").Config), "it is for another cluster than machineConfig")
}

func TestAResetWipesOnlyTheMachineOnRecord(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(2))
	one, two := s.spec(0, "cp-1"), bootstrapping(s.spec(1, "cp-2"), s.address(0), s.address(1))
	first := s.up(one, machine.Record{})
	second := s.up(two, machine.Record{})
	s.WaitForStage(sim.StageRunning)
	s.changes()

	earlier := second
	earlier.MachineID = "an-earlier-machine"
	require.NoError(t, machine.Reset(t.Context(), s.env, two, earlier))
	require.Contains(t, s.warned(), "cp-2 was not reset: another machine answers at "+s.Address(1))
	require.Empty(t, s.changes())

	require.NoError(t, machine.Reset(t.Context(), s.env, two, second))
	require.Equal(t, []string{"EtcdForfeitLeadership", "EtcdLeaveCluster", "Reset"}, s.changes())
	require.Equal(t, sim.StageMaintenance, s.At(1).Status().Stage)
	require.Equal(t, []string{"cp-1"}, s.Sim.Status().EtcdMembers)
	s.RequireNoViolations()

	s.At(0).PowerOff()
	one.Timeout = 4 * time.Second
	require.NoError(t, machine.Reset(t.Context(), s.env, one, first))
	require.Contains(t, s.warned(), "cp-1 was not reset: Talos does not answer at "+s.Address(0))
}
