package reconcile_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// buildWithTalosctl makes a cluster of the declared nodes as Talos's own guide
// does, and takes its secrets from one of talosctl's files, or from live.yaml:
// the config that a control plane shows.
func (w *world) buildWithTalosctl(secretsFile string, flags ...string) {
	w.t.Helper()
	program, dir := simtest.Talosctl(w.t), w.t.TempDir()
	talosctl := func(line string, more ...string) []byte {
		w.t.Helper()
		command := exec.CommandContext(w.Context(), program, append(strings.Fields(line), more...)...)
		command.Dir, command.Env = dir, []string{"HOME=" + dir, "TALOSCONFIG=" + dir + "/talosconfig"}
		output, err := command.CombinedOutput()
		require.NoError(w.t, err, "talosctl %s\n%s", line, output)
		return output
	}
	first := w.Address(0)
	talosctl("gen secrets")
	talosctl("gen config legacy https://"+first+":6443 --with-secrets secrets.yaml --kubernetes-version "+w.spec.KubernetesVersion.String(), flags...)
	var machines []*sim.Machine
	for name, node := range w.spec.Nodes {
		talosctl("apply-config --insecure --nodes " + node.Address.Host + " --file " + string(node.Role) + ".yaml")
		machines = append(machines, w.machine(name))
	}
	w.WaitForInstall(w.At(0))
	talosctl("bootstrap --endpoints " + first + " --nodes " + first)
	w.WaitForReady(machines...)

	live := talosctl("get machineconfig v1alpha1 -o yaml --endpoints " + first + " --nodes " + first)
	require.NoError(w.t, os.WriteFile(filepath.Join(dir, "live.yaml"), live, 0o600))
	text, err := os.ReadFile(filepath.Join(dir, secretsFile))
	require.NoError(w.t, err)
	w.secrets, err = pki.Parse(string(text))
	require.NoError(w.t, err)
	w.ForgetCalls()
}

func (w *world) boots() (boots []int) {
	for _, machine := range w.Machines() {
		boots = append(boots, machine.Status().Boots)
	}
	return boots
}

func TestAClusterBuiltByTalosctlIsAdoptedThenScaledAndUpgraded(t *testing.T) {
	t.Parallel()
	w, v := onTalos(t, "v1.12.11", 1, 1, 1), newVault(t)
	const own = `{machine: {sysctls: {vm.swappiness: "10"}}}`
	w.buildWithTalosctl("secrets.yaml", "--config-patch-worker", own)
	// The machines have installed talosctl's own release.
	w.spec.TalosVersion = version(t, w.At(0).Status().TalosVersion)
	requireKept, boots, nodes := w.valuables(), w.boots(), w.Status().KubernetesNodes

	w.upIsRefused("has this cluster's secrets but bears no mark of this resource", "set adopt to if-unchanged or overwrite")
	w.spec.Adopt = cluster.AdoptIfUnchanged
	require.Contains(t, w.preview().Text, "adopt cp-1 at "+w.Address(0)+", or configure it as a control plane if it is blank")
	w.upIsRefused("w-1: its config differs", "vm.swappiness")
	w.spec.WorkerPatches = patches(own)
	// The run that adopts loses its state, and the next must still know of it.
	_, _, err := w.attempt(t.Context())
	require.NoError(t, err)
	require.Len(t, w.Calls(sim.Changing), 2, "one mark for each node")
	w.mustUp()
	require.Equal(t, boots, w.boots())
	require.Equal(t, nodes, w.Status().KubernetesNodes)

	w.spec.Adopt, w.spec.Backup = cluster.AdoptNever, &v.Backup
	w.declare("w-2", 2)
	w.spec.TalosVersion = version(t, "v1.13.9")
	w.mustUp()
	w.requireTalos("v1.13.9", "cp-1 w-1 w-2")
	require.ElementsMatch(t, append(nodes, "w-2"), w.Status().KubernetesNodes)
	require.Len(t, v.files("before-the-Talos-upgrade"), 1)
	require.Empty(t, w.Calls(sim.Method("Bootstrap")))
	requireKept()

	require.NoError(t, w.destroy())
	require.Empty(t, w.Calls(sim.Method("Reset")), "an adopted cluster is left by default")
}
