//go:build slow

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestADefaultTalosctlClusterIsAdoptedWithNoPatches(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	first, second := machines.Address(0), machines.Address(1)
	s.talosctl(t, "gen", "secrets").succeeds()
	s.talosctl(t, "gen", "config", "legacy", "https://"+first+":6443", "--with-secrets", "secrets.yaml").succeeds()
	machines.WaitForStage(sim.StageMaintenance)
	s.talosctl(t, "apply-config", "--insecure", "--nodes", first, "--file", "controlplane.yaml").succeeds()
	s.talosctl(t, "apply-config", "--insecure", "--nodes", second, "--file", "worker.yaml").succeeds()
	machines.WaitForInstall(machines.At(0))
	s.talosctl(t, "--talosconfig", "talosconfig", "bootstrap", "--endpoints", first, "--nodes", first).succeeds()
	machines.WaitForStage(sim.StageRunning)
	machines.ForgetCalls()

	inputs := []string{twoNodes, untilEtcd, secretsInFile, "talosVersion: v1.12.6", "kubernetesVersion: v1.35.2"}
	s.declare(clusterOf(append(inputs, "adopt: if-unchanged")...))
	offline(t, machines, func() { s.preview().succeeds("adopt cp-1").omits("bootstrap") })
	s.up().succeeds()
	s.preview("--expect-no-changes").succeeds()

	require.Empty(t, machines.Calls(sim.Changing, func(call sim.Call) bool { return call.Mode != "NO_REBOOT" }), "only marks were written")
	require.NotEqual(t, "cp-1", machines.At(0).Status().Hostname)
}
