package reconcile_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAnUpdateDisruptsNoNodeThatItsPreviewDidNotList(t *testing.T) {
	t.Parallel()
	const declared, byHand = "v1.12.6", "v1.13.9"
	w := newWorld(t, 1, 1, sim.Options{Machines: slices.Repeat([]sim.MachineOptions{{TalosVersion: declared}}, 3)})
	w.spec.TalosVersion, w.spec.Patches = version(t, declared), patches(`machine: {env: {MODE: strict}}`)
	w.mustUp()
	shown := func() string { return fmt.Sprint(w.preview().Text, w.preview().Warnings) }
	// stopsUntilListed adds a label to a node, which previews as harmless.
	stopsUntilListed := func(labelled, unlisted string) {
		t.Helper()
		w.edit(labelled, func(n *cluster.Node) { n.Labels = map[string]string{"round": n.Labels["round"] + "i"} })
		require.Contains(t, w.preview().Text, "without a reboot")
		require.NotContains(t, shown(), unlisted)
		w.upIsRefused("would do more than its preview listed", unlisted)
		require.Contains(t, shown(), unlisted)
	}

	t.Log("An edit that only a reboot takes back.")
	boots := w.At(0).Status().Boots
	require.NoError(t, w.talos(0).Apply(w.Context(), bytes.Replace(w.At(0).ActiveConfig(), []byte("MODE: strict"), []byte("MODE: lax"), 1), talos.Auto))
	w.WaitFor("the reboot", func() bool { return w.At(0).Status().Boots > boots && w.At(0).Status().EtcdHealthy })
	stopsUntilListed("w-1", "with a reboot")
	w.mustUp()
	require.Contains(t, string(w.At(0).ActiveConfig()), "MODE: strict")

	t.Log("State from before a worker joined.")
	record, saved, former, nodes := w.record, w.saved, slices.Clone(w.former), maps.Clone(w.spec.Nodes)
	w.declare("w-2", 2)
	w.mustUp()
	w.record, w.saved, w.former, w.spec.Nodes = record, saved, former, nodes
	stopsUntilListed("cp-1", "w-2")
	w.declare("w-2", 2)
	w.mustUp()
	require.Empty(t, w.Calls(sim.Method("Reset")), "declaring it again keeps it")

	t.Log("A control plane that was upgraded with talosctl.")
	require.NoError(t, w.talos(0).Upgrade(w.Context(), "ghcr.io/siderolabs/installer:"+byHand))
	w.WaitFor("the upgrade", func() bool { return w.At(0).Status().TalosVersion == byHand && w.At(0).Status().EtcdHealthy })
	stopsUntilListed("w-1", declared)
	w.spec.TalosVersion = version(t, byHand)
	w.mustUp()
	w.requireTalos(byHand, "cp-1 w-1 w-2")
}
