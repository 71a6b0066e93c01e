package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestAPreviewShowsChangesDriftAndRefusals(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, []sim.MachineOptions{{TalosVersion: "v1.12.6"}, {TalosVersion: "v1.12.6"}})
	s := newStack(t, machines)
	declare := func(talos, kubernetes string, more ...string) {
		s.declare(clusterOf(append(more, twoNodes, untilEtcd, "talosVersion: "+talos, "kubernetesVersion: "+kubernetes)...))
	}
	registry := func(tier, password string) string {
		return `patches: [{machine: {nodeLabels: {tier: ` + tier + `}}}, {"fn::secret": "{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: registry.example, username: me, password: ` + password + `}"}]`
	}
	declare("v1.12.6", "v1.33.4", registry("gold", "hunter2"))
	s.up().succeeds()

	offline(t, machines, func() {
		declare("v1.12.6", "v1.33.4", registry("silver", "swordfish"), `workerPatches: [{machine: {env: {MODE: strict}}}]`)
		s.preview().succeeds("Config changes on cp-1:", "~ machine.nodeLabels.tier: gold -> silver", "~ RegistryAuthConfig[secret].password",
			"1. drain cp-1, then change the config of cp-1, with a reboot for RegistryAuthConfig[secret].password",
			"2. drain w-1, then change the config of w-1, with a reboot for RegistryAuthConfig[secret].password and machine.env.MODE").
			omits("hunter2", "swordfish", "LS0tLS1CRUdJTi")

		declare("v1.13.9", "v1.34.1", registry("gold", "hunter2"))
		require.Regexp(t, `(?s)upgrade cp-1 .*v1\.13\.9.*upgrade w-1 .*v1\.13\.9.*v1\.34\.1`, s.preview().succeeds().output)

		declare("v1.14.0", "v1.35.2", registry("gold", "hunter2"))
		s.preview().fails("talosVersion: cp-1 runs v1.12.6 and cannot go to v1.14.0", "Set a 1.13 release", "kubernetesVersion: cannot go from v1.33.4 to v1.35.2", "Set a 1.34 release")
	})

	t.Log("An edit with talosctl is found and undone.")
	declare("v1.12.6", "v1.33.4", registry("gold", "hunter2"))
	s.talosctl(t, "--talosconfig", s.write("talosconfig", s.state().of("Cluster").text("talosconfig")), "--nodes", machines.Address(1),
		"patch", "machineconfig", "--patch", `{"machine": {"sysctls": {"vm.swappiness": "7"}}}`).succeeds()
	s.refresh().succeeds("The machine config was changed outside this program on w-1.")
	offline(t, machines, func() {
		require.Regexp(t, `will:\s+1\. .*w-1`, s.preview().succeeds("to update", "without a reboot", "- machine.sysctls").output)
	})
	machines.ForgetCalls()
	s.up().succeeds()
	require.NotContains(t, string(machines.At(1).ActiveConfig()), "swappiness")
	require.Empty(t, machines.Calls(sim.Method("ApplyConfiguration", machines.Address(0))))
	s.preview("--expect-no-changes").succeeds()

	t.Log("With no refresh, an edit that takes a reboot to undo stops the update until a preview has listed it.")
	boots := machines.At(1).Status().Boots
	s.talosctl(t, "--talosconfig", "talosconfig", "--nodes", machines.Address(1),
		"patch", "machineconfig", "--patch", `{"machine": {"env": {"MODE": "lax"}}}`).succeeds()
	machines.WaitFor("the reboot", func() bool {
		return strings.Contains(string(machines.At(1).ActiveConfig()), "lax") && machines.At(1).Status().Boots > boots
	})
	machines.WaitForStage(sim.StageRunning)
	declare("v1.12.6", "v1.33.4", registry("silver", "hunter2"), `kubeconfigEndpoint: api.example`)
	s.preview().succeeds("without a reboot", "The kubeconfig's endpoint moves", "clusterIdentifier").omits("with a reboot")
	readOnly(t, machines, func() { s.up().fails("would do more than its preview listed", "Nothing was changed.") })
	s.preview().succeeds("drain w-1", "with a reboot")
}

func TestASchematicIsKnownInThePreviewAndInstalled(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(1))
	s := newStack(t, machines)
	s.env = append(s.env, "TALOS_IMAGE_FACTORY_URL="+machines.ImageFactoryURL())
	s.declare(clusterOf(oneNode, untilEtcd, `schematic: ${image.schematicId}`), resource("image", "Schematic", `extraKernelArgs: [noapic, nolapic]`),
		`outputs: {id: "${image.schematicId}", urls: {"fn::invoke": {function: "talos-native:getImageUrls", arguments: {schematic: "${image.schematicId}", talosVersion: v1.13.9}}}}`)
	// The Image Factory's documentation gives this ID for these arguments.
	const id = "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c"
	offline(t, machines, func() { s.preview().succeeds(id) })
	require.Empty(t, machines.Schematics()[id], "a preview registers nothing")

	s.up().succeeds(machines.ImageFactoryURL() + "/image/" + id + "/v1.13.9/metal-amd64.iso")
	require.Contains(t, machines.Schematics()[id], "nolapic")
	require.Equal(t, id, machines.At(0).Status().Schematic)
	require.Contains(t, string(machines.At(0).ActiveConfig()), strings.TrimPrefix(machines.ImageFactoryURL(), "http://")+"/metal-installer/"+id+":v1.13.9")
}
