//go:build slow

package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

const login = "{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: registry.example, username: me, password: hunter2}"

func TestAnUpdateLeavesEverySettingInForceOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{Disks: []sim.Disk{{Name: "sda"}, {Name: "nvme0n1", Transport: "nvme"}}}}})
	w.edit("cp-1", func(n *cluster.Node) { n.InstallDisk = "/dev/sda" })
	alias := func(match string) string {
		return "{apiVersion: v1alpha1, kind: LinkAliasConfig, name: net0, selector: {match: '" + match + "'}}\n---\n{apiVersion: v1alpha1, kind: DHCPv4Config, name: net0}"
	}
	w.spec.Patches = patches("{apiVersion: v1alpha1, kind: DHCPv4Config, name: eth0}")
	w.upIsRefused(`cp-1: DHCPv4Config["eth0"] names a link that the machine lacks. It has enp0s3.`)
	w.spec.Patches = patches(alias(`link.driver == "igb"`))
	w.upIsRefused(`cp-1: LinkAliasConfig["net0"] selects no link. It has enp0s3.`)
	w.spec.Patches = patches(alias(`mac(link.permanent_addr) == "` + w.At(0).Options().MAC + `"`))
	w.mustUp()
	boots := w.At(0).Status().Boots

	t.Log("Credentials are pending until the node may reboot.")
	w.spec.ControlPlanePatches, w.spec.Rollout.AllowReboot = patches(login), false
	w.mustUp()
	require.Contains(t, w.said.String(), "The config of cp-1 is staged and pending")
	require.Equal(t, boots, w.At(0).Status().Boots)
	w.spec.Rollout.AllowReboot = true
	w.mustUp()
	require.Contains(t, string(w.At(0).ActiveConfig()), "hunter2")
	require.Empty(t, w.At(0).Status().NotInForce)

	t.Log("Only the machine can tell whether a selector means another disk.")
	w.edit("cp-1", func(n *cluster.Node) {
		n.InstallDisk, n.Patches = "", patches("machine: {install: {diskSelector: {type: nvme}}}")
	})
	w.mustUp()
	require.Contains(t, w.said.String(), "cp-1: Talos is installed on /dev/sda, and the config names another install disk")

	w.spec.ControlPlanePatches = patches(login, encrypting("STATE"))
	_, err := reconcile.Preview(w.job())
	require.ErrorContains(t, err, "cp-1: STATE is not encrypted")
	w.upIsRefused("cp-1: STATE is not encrypted")

	t.Log("A stack that holds the setting already is warned, and can take it back with no reboot.")
	const before = "---\napiVersion: v1alpha1\nkind: RegistryAuthConfig"
	w.editByHand("cp-1", before, "---\n"+encrypting("STATE")+"\n"+before)
	w.saved = new(w.spec)
	require.Len(t, w.Violations(), 1)
	w.refresh()
	require.Contains(t, w.said.String(), "warning: cp-1: STATE is not encrypted, and the config encrypts it")
	require.False(t, w.preview().Pending)
	require.Len(t, w.preview().Standing, 1)
	w.spec.ControlPlanePatches = patches(login)
	require.Contains(t, w.preview().Text, "change the config of cp-1 without a reboot")
	w.mustUp()
	require.Equal(t, boots+1, w.At(0).Status().Boots)
}
