//go:build slow

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func TestEachPoolRunsItsOwnSchematicAndVersion(t *testing.T) {
	t.Parallel()
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{}))
	const iscsi, older = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245", "v1.13.8"
	declare := func(more ...string) {
		s.declare("resources:", resource("storage", "Schematic", "extensions: [iscsi-tools, util-linux-tools]"), resource("k8s", "hetzner:Cluster", append(more,
			"talosVersion: "+sim.DefaultTalosVersion, "kubernetesVersion: v1.36.3", "location: fsn1",
			"firewall: {talosApiSources: [127.0.0.1]}", "controlPlane: {count: 1, serverType: cx23}", `workerPools:
  disks: {count: 1, serverType: cx23, schematic: "${storage.schematicId}"}
  burst: {autoscale: {min: 1, max: 1}, serverType: cx23, schematic: "${storage.schematicId}", talosVersion: `+older+`}`)...))
	}
	declare("workerPatches: [{apiVersion: v1alpha1, kind: NetworkDefaultActionConfig, ingress: block}]")
	s.previewOffline().succeeds("The ingress firewall of burst blocks by default", "The ingress firewall of k8s-", "50000/tcp")

	declare()
	s.up().succeeds().omits("outdated")
	for pool, want := range map[string][2]string{"cp": {sim.DefaultTalosVersion, cluster.PlainSchematic}, "disks": {sim.DefaultTalosVersion, iscsi}, "burst": {older, iscsi}} {
		s.requireSize(pool, 1)
		status := s.cloud.Machine(s.servers(pool)[0]).Status()
		require.Equal(t, want, [2]string{status.TalosVersion, status.Schematic}, pool)
	}
	require.Contains(t, s.cloud.UserData(s.servers("burst")[0]), "hcloud-installer/"+iscsi+":"+older)
	s.previewOffline("--expect-no-changes")

	s.machines.RequireNoViolations()
	s.destroy().succeeds()
	s.cloud.RequireEmpty()
}
