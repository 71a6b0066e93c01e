package reconcile_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// unhurried is a world without Kubernetes whose pulls and installs last long enough to be seen.
func unhurried(t *testing.T, workers int) *world {
	delays := sim.Fast()
	delays.Install, delays.Retry = 1500*time.Millisecond, 400*time.Millisecond
	return newWorld(t, 1, workers, sim.Options{NoKubernetes: true, Delays: delays})
}

func TestAnInstallerThatTheRegistryRefusesFailsACreateAtOnce(t *testing.T) {
	t.Parallel()
	w := unhurried(t, 1)
	w.At(0).Inject(sim.RegistryDenies)
	w.At(1).Inject(sim.RegistryDenies)

	// Talos would go on for 20 minutes, and the worker stay silent as long.
	said := w.upFails("cp-1: it cannot pull its installer: failed to pull image", "401 Unauthorized")
	require.NotContains(t, said, "Waited")
}

func TestAMachineThatComesBackBlankSaysWhyAndIsNotConfiguredAgain(t *testing.T) {
	t.Parallel()
	w := unhurried(t, 0)
	w.At(0).Inject(sim.InstallFails, sim.ImagePullStalls)
	// The cause goes with the boot, so the installer waits until its console is read.
	w.AddHook(sim.Hook{Match: sim.Method("Dmesg"), Before: func(context.Context, sim.Call) error { w.At(0).Clear(sim.ImagePullStalls); return nil }})

	w.upFails("came back in maintenance mode, so the installation failed", "failed to install bootloader: input/output error")
	require.Len(t, w.Calls(sim.Method("ApplyConfiguration")), 1)
}
