//go:build faults

package reconcile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestControlPlanesMoveToNewPrivateAddressesOneAtATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3, 0, sim.Options{NoKubernetes: true})
	w.spec.ControlPlanePatches = patches("machine: {network: {interfaces: [{interface: enp0s3, dhcp: true}]}}")
	// A default endpoint would move too, and that takes Kubernetes.
	w.spec.KubernetesEndpoint = cluster.Endpoint(w.Address(0), cluster.KubernetesPort)
	for name := range w.spec.Nodes {
		w.edit(name, func(n *cluster.Node) { n.PrivateAddress = n.Address })
	}
	w.mustUp()

	for name := range w.spec.Nodes {
		w.edit(name, func(n *cluster.Node) {
			n.PrivateAddress = cluster.Address{Host: w.SpareAddress()}
			n.Patches = patches(fmt.Sprintf("machine: {network: {interfaces: [{interface: enp0s3, addresses: [%s/8]}]}}", n.PrivateAddress.Host))
		})
	}
	w.ForgetCalls()
	t.Log("The run is killed once the first has its new address, and before its reboot.")
	w.killAfter(func(call sim.Call) bool { return call.Method == "ApplyConfiguration" && call.Mode == "NO_REBOOT" })
	require.Empty(t, w.Calls(sim.Method("Reboot")))
	w.mustUp()
	require.ElementsMatch(t, names("cp-1 cp-2 cp-3"), w.callers(sim.Method("Reboot")))
	w.requireInForce()
}

func TestEncryptionThatComesWithAReinstallLeavesNodesThatBoot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3, 0, sim.Options{})
	w.mustUp()
	w.spec.Patches = patches(encrypting("STATE"), "machine: {systemDiskEncryption: {ephemeral: {provider: luks2, keys: [{slot: 0, static: {passphrase: hunter2}}]}}}")
	w.upIsRefused("STATE is not encrypted", "EPHEMERAL is not encrypted", "set reinstall")

	w.spec.Reinstall = "encrypt"
	require.Contains(t, w.preview().Text, "wipe")
	w.mustUp()
	w.requireInForce()
	for _, m := range w.Machines() {
		require.Equal(t, names("STATE EPHEMERAL"), m.Status().Encrypted)
	}
	boots := w.At(0).Status().Boots
	w.At(0).Reboot()
	w.WaitFor("the next boot", func() bool { return w.At(0).Status().Boots > boots && w.At(0).Status().Stage == sim.StageRunning })
	w.RequireNoViolations()
}

func (w *world) requireInForce() {
	w.t.Helper()
	for _, machine := range w.Status().Machines {
		require.Empty(w.t, machine.NotInForce, machine.Hostname)
	}
}

func TestTalos114IsRebootedForASettingEvenAfterAKill(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: "v1.14.0"}}})
	w.spec.TalosVersion = version(t, "v1.14.0")
	w.mustUp()
	w.spec.Patches = patches("{apiVersion: v1alpha1, kind: EnvironmentConfig, variables: {A: b}}", `cluster: {etcd: {extraArgs: {snapshot-count: "5000"}}}`)
	w.killAfter(sim.Method("ApplyConfiguration"))
	w.mustUp()
	require.Contains(t, string(w.At(0).ActiveConfig()), "snapshot-count")
	w.requireInForce()
}

func TestKernelArgumentsAreKeptByAnUpgradeOrItIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: "v1.12.6"}}})
	w.spec.Patches = patches("machine: {install: {grubUseUKICmdline: false, extraKernelArgs: [iommu=pt]}}")
	for _, release := range names("v1.12.6 v1.13.8") {
		w.spec.TalosVersion = version(t, release)
		w.mustUp()
	}
	w.spec.TalosVersion = version(t, "v1.13.9")
	err := w.up()
	require.Equal(t, "iommu=pt", w.At(0).Status().KernelArgs)
	require.ErrorContains(t, err, "the upgrade would drop machine.install.extraKernelArgs. Put them in the extraKernelArgs of a Schematic")
}

func TestAFileThatTheImageLacksStopsOneBootAndIsTakenBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	w.spec.Patches = patches("machine: {files: [{path: /etc/motd, op: append, content: hello}]}")
	require.Contains(t, strings.Join(w.preview().Warnings, "\n"), "If Talos's image has no such file, the boot would stop")
	w.killWhen(func() bool {
		return len(w.Calls(sim.Method("Reboot"))) > 0 && w.At(0).Status().Stage == sim.StageBooting
	})
	w.WaitFor("the boot to stop", func() bool {
		return len(w.Violations()) == 1 && strings.Contains(w.Violations()[0], "could not boot")
	})

	w.spec.Patches = nil
	require.NoError(t, w.up())
	w.WaitForStage(sim.StageRunning)
}
