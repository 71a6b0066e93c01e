//go:build slow

package reconcile_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/bundle"
	"github.com/siderolabs/talos/pkg/machinery/config/configpatcher"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// buildAsTerraformDoes makes a cluster of the declared nodes from one generated
// config for each role, with the declared patches as config_patches.
func (w *world) buildAsTerraformDoes(contract *config.VersionContract) {
	w.t.Helper()
	generated, err := bundle.NewBundle(bundle.WithVerbose(false), bundle.WithInputOptions(&bundle.InputOptions{
		ClusterName: "legacy", Endpoint: "https://" + w.Address(0) + ":6443", KubeVersion: w.spec.KubernetesVersion.String()[1:],
		GenOptions: []generate.Option{
			generate.WithSecretsBundle(w.secrets.Bundle()), generate.WithVersionContract(contract), generate.WithClusterDiscovery(true),
			generate.WithInstallDisk("/dev/sda"), generate.WithInstallImage("ghcr.io/siderolabs/installer:" + w.spec.TalosVersion.String()),
		},
	}))
	require.NoError(w.t, err)
	w.WaitForStage(sim.StageMaintenance)
	var machines []*sim.Machine
	for name, node := range w.spec.Nodes {
		role, err := machinetype.ParseType(string(node.Role))
		require.NoError(w.t, err)
		data, err := generated.Serialize(encoder.CommentsDisabled, role)
		require.NoError(w.t, err)
		var texts []string
		for _, patch := range append(w.spec.Patches, node.Patches...) {
			texts = append(texts, patch.Text)
		}
		loaded, err := configpatcher.LoadPatches(texts)
		require.NoError(w.t, err)
		patched, err := configpatcher.Apply(configpatcher.WithBytes(data), loaded)
		require.NoError(w.t, err)
		data, err = patched.Bytes()
		require.NoError(w.t, err)
		_, err = w.MaintenanceClient(node.Address.Host).ApplyConfiguration(w.Context(), &machine.ApplyConfigurationRequest{Data: data, Mode: talos.Auto})
		require.NoError(w.t, err)
		machines = append(machines, w.machine(name))
	}
	w.WaitForInstall(w.At(0))
	w.WaitFor("the bootstrap", func() bool { return w.talos(0).Bootstrap(w.Context()) == nil })
	w.WaitForReady(machines...)
	w.ForgetCalls()
}

func TestATerraformClusterOnTalos110IsAdoptedAndUpgraded(t *testing.T) {
	t.Parallel()
	w := onTalos(t, "v1.10.9", 1, 1, 1)
	w.spec.KubernetesVersion = version(t, "v1.33.4")
	w.spec.Patches = patches(`{machine: {install: {diskSelector: {size: ">= 1GB"}}, certSANs: [talos.example]}, cluster: {allowSchedulingOnControlPlanes: true}}`)
	w.edit("cp-1", func(n *cluster.Node) {
		n.Patches = patches(`[{op: add, path: /machine/network/hostname, value: first}]`)
	})
	w.buildAsTerraformDoes(config.TalosVersion1_10)
	requireKept, boots, nodes := w.valuables(), w.boots(), w.Status().KubernetesNodes

	w.spec.Adopt = cluster.AdoptIfUnchanged
	preview := w.preview()
	require.NotContains(t, preview.Text, "bootstrap")
	require.Zero(t, preview.Pins, "the endpoint and the contract are not known yet")
	w.mustUp()
	require.Equal(t, boots, w.boots())

	// The spare machine still boots 1.10, and the document is one that only 1.11 reads.
	w.spec.Adopt, w.spec.TalosVersion = cluster.AdoptNever, version(t, "v1.11.6")
	w.declare("w-2", 2)
	w.spec.WorkerPatches = patches(`{apiVersion: v1alpha1, kind: ZswapConfig, maxPoolPercent: 20}`)
	w.upIsRefused("runs Talos v1.10.9, which cannot read the ZswapConfig")
	w.drop("w-2")
	w.mustUp()
	w.requireTalos("v1.11.6", "cp-1 w-1")

	w.spec.TalosVersion = version(t, "v1.12.11")
	w.spec.WorkerPatches = patches(`{apiVersion: v1alpha1, kind: StaticHostConfig, name: 127.0.0.9, hostnames: [nas]}`)
	w.mustUp()
	w.requireTalos("v1.12.11", "cp-1 w-1")
	require.Equal(t, nodes, w.Status().KubernetesNodes)
	require.Empty(t, w.Calls(sim.Method("Bootstrap")))
	requireKept()
}
