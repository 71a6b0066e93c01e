//go:build slow && faults

package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// cp-1 is the default endpoint, cp-2 boots from a cloud's disk image, w-1 moves to
// another disk and gets its address from its config, and w-2 has user data.
func TestEveryNodeIsReinstalledInTurn(t *testing.T) {
	t.Parallel()
	disks := []sim.Disk{{Name: "sda"}, {Name: "sdb"}, {Name: "sdc", HoldsData: true}}
	w := newWorld(t, 2, 2, sim.Options{Machines: []sim.MachineOptions{{}, {Platform: "hcloud"}, {Disks: disks}, {}}})
	mover, static := w.At(2), w.SpareAddress()
	w.edit("w-1", func(n *cluster.Node) {
		n.MaintenanceAddress, n.Address, n.Patches, n.InstallDisk = n.Address, cluster.Address{Host: static}, staticAddress(static), "/dev/sda"
	})
	w.spec.Reinstall = "first"
	w.mustUp()
	require.Empty(t, w.Calls(sim.Method("Reset")))
	requireKept, endpoint, v := w.Sentinel(), w.record.Pins.Endpoint, newVault(t)

	w.keepAsUserData("w-2")
	w.spec.Reinstall, w.spec.Backup = "second", &v.Backup
	w.spec.Patches = patches("machine: {sysctls: {vm.swappiness: '7'}}")
	w.edit("w-1", func(n *cluster.Node) { n.InstallDisk = "/dev/sdb" })
	preview := w.preview().Text
	for _, step := range []string{"STATE and EPHEMERAL of cp-1", "STATE and EPHEMERAL of cp-2", "the whole disk /dev/sda of w-1", "STATE and EPHEMERAL of w-2"} {
		require.Contains(t, preview, "wipe "+step)
	}
	w.ForgetCalls()
	older, olderSpec := w.record, *w.saved
	w.converge()

	requireKept()
	require.Equal(t, endpoint, w.record.Pins.Endpoint)
	require.Contains(t, w.said.String(), "warning: w-2 was wiped, and came back with a config from its user data")
	for name := range w.spec.Nodes {
		require.Len(t, w.machine(name).Wipes(), 1, name)
		require.Equal(t, name == "w-1", w.machine(name).Wipes()[0].SystemDisk, name)
		require.Contains(t, string(w.machine(name).ActiveConfig()), "vm.swappiness", name)
	}
	require.Equal(t, "/dev/sdb", mover.Status().SystemDisk)
	require.True(t, mover.Disks()[2].HoldsData)
	snapshots := w.Calls(sim.Method("EtcdSnapshot"))
	require.Len(t, snapshots, 1)
	require.True(t, snapshots[0].Time.Before(w.Calls(sim.Changing)[0].Time))

	t.Log("An older state with its own program previews no wipe, so none is carried out.")
	w.record, w.saved, w.spec = older, &olderSpec, olderSpec
	require.NotContains(t, w.preview().Text, "wipe")
	require.ErrorContains(t, w.up(), "would do more than its preview listed")
	for name := range w.spec.Nodes {
		require.Len(t, w.machine(name).Wipes(), 1, name)
	}
}
