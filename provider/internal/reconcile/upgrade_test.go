package reconcile_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// upgrading matches the call of either upgrade API that runs an installer.
func upgrading(call sim.Call) bool { return strings.HasSuffix(call.Method, "Upgrade") && call.Changing }

// onTalos is a world whose machines boot the version that it declares.
func onTalos(t *testing.T, talos string, controlPlanes, workers, spare int) *world {
	machines := simtest.MachinesOn(talos, controlPlanes+workers+spare)
	w := newWorld(t, controlPlanes, workers, sim.Options{Machines: machines})
	w.spec.TalosVersion = version(t, talos)
	return w
}

func (w *world) requireTalos(talos string, nodes string) {
	w.t.Helper()
	for _, name := range names(nodes) {
		require.Equal(w.t, talos, w.machine(name).Status().TalosVersion, name)
		require.Equal(w.t, talos, w.record.Nodes[name].Seen.Talos.String(), name)
	}
}

func TestAnUpgradeWaitsForQuorumAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 1, 0)
	w.spec.TalosVersion = version(t, "v1.13.10")

	w.At(2).Inject(sim.EtcdCrashLoop)
	restore := impatient(&w.spec.Timeouts.Health, 5*time.Second)
	w.upFails("taking it down would leave 1 of 3 etcd members healthy, and quorum needs 2. Not healthy: cp-3. Waited 5s (timeouts.health).")
	restore()
	require.Subset(t, names("cp-3"), w.callers(sim.Method("Reboot")), "no healthy member goes down")
	w.At(2).Clear(sim.EtcdCrashLoop)

	w.killAfter(func(call sim.Call) bool { return call.Method == "Reboot" && call.Hostname != "cp-3" })
	w.mustUp()
	require.ElementsMatch(t, names("cp-1 cp-2 cp-3 w-1"), w.callers(upgrading), "each node is upgraded once")
	w.requireTalos("v1.13.10", "cp-1 cp-2 cp-3 w-1")
}

func TestAFailedUpgradeStopsTheRolloutAndRollsNothingBack(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 2, 0)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}, StringData: map[string]string{"key": "value"}}
	_, err := w.Kubernetes().CoreV1().Secrets("default").Create(w.Context(), secret, metav1.CreateOptions{})
	require.NoError(t, err)
	before := string(w.At(0).ActiveConfig())
	w.spec.TalosVersion = version(t, "v1.14.0")

	w.At(1).Inject(sim.ImagePullFails)
	w.upFails("cannot pull the new images on w-1: ", "not found", "Nothing was changed.")
	require.False(t, w.node("w-1").Spec.Unschedulable, "the pull comes before the drain")
	w.requireTalos("v1.13.9", "cp-1 w-1 w-2")
	w.At(1).Clear(sim.ImagePullFails)

	w.At(1).Inject(sim.UpgradeFails)
	w.upFails("cannot install Talos v1.14.0 on w-1", "the installer exited with code", "Done:", "upgrade cp-1 from Talos v1.13.9 to v1.14.0",
		"w-1 was not taken down, and this update's cordon is lifted.")
	w.requireInService("w-1")
	w.At(1).Clear(sim.UpgradeFails)

	w.At(1).Inject(sim.UpgradeRollsBack)
	w.upFails("it came back on Talos v1.13.9, not v1.14.0")
	w.requireTalos("v1.14.0", "cp-1")
	w.requireTalos("v1.13.9", "w-1 w-2")
	require.NotContains(t, w.callers(upgrading), "w-2")
	w.At(1).Clear(sim.UpgradeRollsBack)

	w.ForgetCalls()
	w.mustUp()
	require.Equal(t, names("w-1 w-2"), w.callers(upgrading))
	require.Equal(t, strings.ReplaceAll(before, ":v1.13.9", ":v1.14.0"), string(w.At(0).ActiveConfig()), "only the installer's tag changes")
	secret, err = w.Kubernetes().CoreV1().Secrets("default").Get(w.Context(), "kept", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "value", string(secret.Data["key"]))
}

func TestAnUpgradeKeepsThePlatformSecureBootExtensionsAndPins(t *testing.T) {
	t.Parallel()
	first, second := strings.Repeat("a", 64), strings.Repeat("b", 64)
	old := sim.MachineOptions{TalosVersion: "v1.12.11", Schematic: first, Platform: "nocloud", SecureBoot: true}
	w := newWorld(t, 1, 0, sim.Options{Machines: []sim.MachineOptions{old, old, old}})
	w.spec.TalosVersion = version(t, "v1.12.11")
	w.mustUp()
	pins := w.record.Pins

	w.spec.TalosVersion = version(t, "v1.13.9")
	w.mustUp()
	require.Contains(t, w.said.String(), "warning: etcd and the Kubernetes API stop while cp-1 is down")
	require.Equal(t, "factory.talos.dev/nocloud-installer-secureboot/"+first+":v1.13.9", w.Calls(upgrading)[0].Image)

	// The machines that join now run the old version from their disks.
	w.declare("cp-0", 1)
	w.declare("w-1", 2)
	w.mustUp()
	w.requireTalos("v1.13.9", "cp-0 cp-1 w-1")
	require.Equal(t, pins, w.record.Pins)
	require.Contains(t, string(w.At(2).ActiveConfig()), "endpoint: "+pins.Endpoint)
	require.Contains(t, string(w.At(2).ActiveConfig()), "contract: v1.12.0")

	w.ForgetCalls()
	w.edit("w-1", func(n *cluster.Node) { n.Installer.Schematic = second })
	w.mustUp()
	require.Equal(t, names("w-1"), w.callers(upgrading))
	require.Equal(t, second, w.At(2).Status().Schematic)
}

func TestAMemberThatDiesDuringAnInstallStopsTheRebootAndARevertUndoesTheInstall(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	w.ForgetCalls()
	w.spec.TalosVersion = version(t, "v1.13.10")

	var other *sim.Machine
	unhook := w.AddHook(sim.Hook{Match: upgrading, After: func(_ context.Context, call sim.Call) {
		if other = w.machine("cp-1"); call.Hostname == "cp-1" {
			other = w.machine("cp-2")
		}
		other.PowerOff()
	}})
	w.spec.Timeouts.Health, w.spec.Timeouts.Reach = 3*time.Second, 5*time.Second
	w.upFails("cannot upgrade cp-", "quorum")
	w.spec.Timeouts.Health, w.spec.Timeouts.Reach = simtest.Patience, simtest.Patience
	unhook()
	require.Empty(t, w.Calls(sim.Method("Reboot")))

	other.PowerOn()
	w.spec.TalosVersion = version(t, sim.DefaultTalosVersion)
	w.mustUp()
	installs := w.Calls(upgrading)
	require.Len(t, installs, 2)
	require.Equal(t, installs[0].Hostname, installs[1].Hostname)
	require.True(t, strings.HasSuffix(installs[1].Image, sim.DefaultTalosVersion), installs[1].Image)
	require.Empty(t, w.Calls(sim.Method("Reboot")))
}
