package machine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestEachModeMeansTheSameOnEveryTalosVersion(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1.12.6", "v1.13.9", "v1.14.0"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, []sim.MachineOptions{{TalosVersion: version, Installed: true}})
			record := s.up(bootstrapping(in(machine.NoReboot, s.spec(0, "cp-1")), s.address(0)), machine.Record{})
			require.Equal(t, []string{"ApplyConfiguration AUTO", "Bootstrap"}, s.changes(), "a blank machine takes its config at once")
			require.Equal(t, s.At(0).Status().MachineID, record.MachineID)
			require.Equal(t, version, record.Talos.String())

			record = s.up(s.spec(0, "cp-1", label), record)
			require.Equal(t, []string{"ApplyConfiguration AUTO"}, s.changes())
			record = s.up(in(machine.NoReboot, s.spec(0, "cp-1")), record)
			require.Equal(t, []string{"ApplyConfiguration NO_REBOOT"}, s.changes())
			for _, mode := range []machine.Mode{machine.NoReboot, machine.Try} {
				require.Equal(t, "mode is "+string(mode)+", but a change of machine.env.MODE takes effect only after a reboot. "+
					"Set mode to auto to reboot now, or to staged to wait for the next boot. Nothing was changed",
					s.refused(in(mode, s.spec(0, "cp-1", needsReboot)), record))
			}
			require.Equal(t, 1, s.At(0).Status().Boots)

			record = s.up(s.spec(0, "cp-1", needsReboot), record)
			require.Equal(t, []string{"ApplyConfiguration STAGED", "Reboot"}, s.changes())
			require.Equal(t, []string{"cp-1"}, s.Sim.Status().EtcdMembers, "it returns only once it votes again")
			s.up(in(machine.Reboot, s.spec(0, "cp-1", needsReboot, label)), record)
			require.Equal(t, []string{"ApplyConfiguration STAGED", "Reboot"}, s.changes())
			require.Equal(t, 3, s.At(0).Status().Boots)
			require.Contains(t, string(s.At(0).ActiveConfig()), "tier: gold")
		})
	}
}

func TestAStagedConfigIsPendingUntilTheMachineBoots(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(1))
	plain, staged := in(machine.Staged, s.spec(0, "cp-1")), in(machine.Staged, s.spec(0, "cp-1", needsReboot))
	record := s.up(staged, s.up(plain, machine.Record{}))
	require.Equal(t, machine.Pending, record.Status(staged.Config))
	require.Equal(t, "cp-1: the config is staged and pending. It takes effect when the machine next boots.", s.warned())

	record = s.up(plain, record)
	require.NotContains(t, string(s.At(0).PersistedConfig()), "MODE:", "a revert takes the staged config back")

	record = s.refresh(staged, s.up(staged, record))
	require.Equal(t, machine.Pending, record.Status(staged.Config))
	s.changes()
	s.At(0).PowerOff()
	record = s.refresh(staged, record)
	require.Equal(t, machine.Unknown, record.Status(staged.Config))
	require.True(t, record.Satisfies(staged), "silence is no reason to apply again")

	s.At(0).PowerOn()
	s.WaitFor("the config to be read back", func() bool { record = s.refresh(staged, record); return !record.Silent })
	require.Equal(t, machine.Applied, record.Status(staged.Config))
	s.up(staged, record)
	require.Empty(t, s.changes())
}

func TestATriedConfigIsKeptOnceTheMachineAnswers(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(1))
	before := s.up(s.spec(0, "cp-1"), machine.Record{})
	s.changes()
	tried := in(machine.Try, s.spec(0, "cp-1", label))
	s.up(tried, before)
	require.Equal(t, []string{"ApplyConfiguration TRY", "ApplyConfiguration NO_REBOOT"}, s.changes())
	require.Contains(t, string(s.At(0).PersistedConfig()), "tier: gold")

	// To a run that follows a killed one, a trial looks like a config that stays.
	s.up(tried, before)
	require.Equal(t, []string{"ApplyConfiguration NO_REBOOT"}, s.changes())
}

func TestARefreshFindsDriftAndARebuiltMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(1))
	spec := s.spec(0, "cp-1")
	created := s.up(spec, machine.Record{})
	s.up(s.spec(0, "cp-1", label), created)

	drifted := s.refresh(spec, created)
	require.Equal(t, machine.Differs, drifted.Status(spec.Config))
	require.Equal(t, "cp-1: its config is not the declared one. The next `pulumi up` applies that again.", s.warned())
	repaired := s.up(spec, drifted)
	require.NotContains(t, string(s.At(0).ActiveConfig()), "tier: gold")

	s.At(0).Swap()
	s.WaitForStage(sim.StageMaintenance)
	blank := s.refresh(spec, repaired)
	require.Contains(t, s.warned(), "is in maintenance mode")
	require.Equal(t, created.MachineID, blank.MachineID, "a refresh writes no machine ID")
	require.NotEqual(t, created.MachineID, s.up(spec, blank).MachineID)
}

func TestAMachineIsFollowedToTheAddressThatItsConfigGivesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(1))
	movedTo := func(host string) machine.Spec {
		spec := s.spec(0, "cp-1", "{apiVersion: v1alpha1, kind: LinkConfig, name: enp0s3, addresses: [{address: "+host+"/24}]}")
		spec.Address.Host = host
		return spec
	}
	first, second := movedTo(s.SpareAddress()), movedTo(s.SpareAddress())
	first.MaintenanceAddress = s.address(0)
	s.AddHook(sim.Hook{Match: sim.Method("ApplyConfiguration"), Times: 1, LoseReply: true})
	created := s.up(first, machine.Record{})
	require.Equal(t, first.Address.Host, s.Address(0))

	moved := s.up(second, created)
	require.Equal(t, second.Address.Host, s.Address(0))
	require.Equal(t, created.MachineID, moved.MachineID)
}
