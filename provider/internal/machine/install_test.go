package machine_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAnInstallerThatCannotBePulledIsNamedAtOnceAndWithoutSecrets(t *testing.T) {
	t.Parallel()
	s := newSite(t, []sim.MachineOptions{{Faults: []sim.Fault{sim.RegistryDenies}}})
	spec := s.spec(0, "cp-1", "machine: {install: {image: registry.example/hunter2-hunter2/installer:v1.13.9}, env: {ACCESS: hunter2-hunter2}}")

	_, err := machine.Up(t.Context(), s.env, spec, machine.Record{})
	require.ErrorContains(t, err, "it cannot pull its installer: failed to pull image")
	require.ErrorContains(t, err, "401 Unauthorized")
	require.NotContains(t, err.Error(), "hunter2")
	require.Equal(t, []string{"ApplyConfiguration AUTO"}, s.changes())
}

func TestAFailedInstallIsReportedInTheMachinesWordsAndNotRepeated(t *testing.T) {
	t.Parallel()
	s := newSite(t, []sim.MachineOptions{{Faults: []sim.Fault{sim.ImagePullStalls, sim.InstallFails}}})
	// The simulated install is too brief to be seen, unless it waits for that.
	s.AddHook(sim.Hook{Match: sim.Method("Dmesg"), Before: func(context.Context, sim.Call) error {
		s.At(0).Clear(sim.ImagePullStalls)
		return nil
	}})

	_, err := machine.Up(t.Context(), s.env, s.spec(0, "cp-1"), machine.Record{})
	require.ErrorContains(t, err, "came back in maintenance mode, so the installation failed. Its last words: Error: failed to install bootloader")
	require.Equal(t, []string{"ApplyConfiguration AUTO"}, s.changes())
}
