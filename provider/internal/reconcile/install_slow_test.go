//go:build slow

package reconcile_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// once runs an act when the running update says something, and gives the way to wait for that.
func (w *world) once(said string, act func()) (wait func()) {
	var watcher sync.WaitGroup
	ctx := w.Context()
	watcher.Go(func() {
		for ctx.Err() == nil && !strings.Contains(w.said.String(), said) {
			time.Sleep(10 * time.Millisecond)
		}
		act()
	})
	return watcher.Wait
}

func TestAFirstInstallShowsItsPullAndOutlastsWhatMayPass(t *testing.T) {
	t.Parallel()
	w := unhurried(t, 0)
	w.At(0).Inject(sim.RegistryUnreachable, sim.ImagePullStalls)
	defer w.once("server misbehaving", func() { w.At(0).Clear(sim.RegistryUnreachable) })()
	defer w.once("(50.00%)", func() { w.At(0).Clear(sim.ImagePullStalls) })()

	w.mustUp()
	require.Regexp(t, `(?s)it is installing: failed to pull image .*server misbehaving.*it is installing: pulling image .*\(50.00%\)`, w.said.String())
}

func TestAnUpgradeRunsItsInstallerOnceWhereverItWasCutShort(t *testing.T) {
	t.Parallel()
	w := unhurried(t, 0)
	w.mustUp()
	duringTheInstaller := func() {
		w.killWhen(func() bool {
			calls := w.Calls(upgrading)
			return len(calls) > 0 && time.Since(calls[0].Time) > 100*time.Millisecond
		})
	}
	upgrade := func(talos string, installs int, cutShort func()) {
		t.Helper()
		w.ForgetCalls()
		w.spec.TalosVersion = version(t, talos)
		cutShort()
		w.mustUp()
		require.Len(t, w.Calls(upgrading), installs)
		require.Len(t, w.Calls(sim.Method("Reboot")), 1)
		w.requireTalos(talos, "cp-1")
	}

	upgrade("v1.13.10", 1, duringTheInstaller)
	upgrade("v1.14.0", 1, func() { w.AddHook(sim.Hook{Match: upgrading, Times: 1, LoseReply: true}) })
	upgrade("v1.14.1", 1, func() {
		w.killAfter(upgrading)
		w.At(0).FloodLog()
	})
	require.Contains(t, w.said.String(), "warning: cp-1 no longer shows how the install of an earlier update ended")

	// An installer that failed, or never started, has left the fallback alone.
	upgrade("v1.14.2", 3, func() {
		w.At(0).Inject(sim.UpgradeFails)
		w.killAfter(upgrading)
		w.At(0).Clear(sim.UpgradeFails)

		ctx, kill := context.WithCancel(t.Context())
		defer w.AddHook(sim.Hook{Match: upgrading, Before: func(context.Context, sim.Call) error { kill(); return context.Canceled }})()
		_, _, err := w.attempt(ctx)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestAnImageThatCannotBePulledStopsAnUpdateWithNothingChanged(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 1, sim.Options{NoKubernetes: true})
	w.mustUp()
	stops := func(phrases ...string) {
		t.Helper()
		w.ForgetCalls()
		w.upFails(append(phrases, "Nothing was changed.")...)
		require.Empty(t, w.Calls(sim.Changing, func(call sim.Call) bool { return call.Method != "ImageService.Pull" }))
	}
	w.spec.TalosVersion, w.spec.KubernetesVersion = version(t, "v1.13.10"), version(t, "v1.35.3")

	w.At(1).Inject(sim.RegistryDenies)
	stops("cannot pull the new images on w-1: failed to pull image", "401 Unauthorized")
	w.At(1).Clear(sim.RegistryDenies)

	restore := impatient(&w.spec.Timeouts.Boot, time.Second)
	w.At(1).Inject(sim.ImagePullStalls)
	stops("it is still pulling", "50% of 120 MiB. Waited 1s (timeouts.boot)")
	require.Contains(t, w.said.String(), "50% of 120 MiB (since")
	w.At(1).Clear(sim.ImagePullStalls)
	restore()

	w.spec.KubernetesVersion = version(t, "v1.35.4")
	w.Unpublish("kube-scheduler:v1.35.4")
	stops("cannot pull the new images on cp-1: ", "kube-scheduler:v1.35.4: not found")
}

func TestWithPowerCycleNoRebootOrUpgradeUsesKexec(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: "v1.12.11"}}})
	w.spec.TalosVersion = version(t, "v1.12.11")
	w.mustUp()
	w.At(0).Inject(sim.KexecHangs)
	w.spec.Rollout.PowerCycle = true
	w.spec.Timeouts.Boot = 20 * time.Second

	w.spec.TalosVersion = version(t, "v1.13.9")
	w.mustUp()
	w.spec.TalosVersion, w.spec.Patches = version(t, "v1.13.10"), patches("machine: {env: {MODE: strict}}")
	w.mustUp()
	require.Len(t, w.Calls(sim.Method("Upgrade")), 1)
	require.Len(t, w.Calls(sim.Method("Reboot")), 2)
}
