package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestTheExampleLivesItsWholeLife(t *testing.T) {
	t.Parallel()
	hardware := simtest.Machines(5)
	for i := range hardware {
		hardware[i].Installed = i%2 == 0
		hardware[i].Disks = []sim.Disk{{Name: "sda"}}
		if hardware[i].Installed {
			hardware[i].Disks = append(hardware[i].Disks, sim.Disk{Name: "sdb", HoldsData: true})
		}
	}
	machines := simtest.Start(t, sim.Options{Machines: hardware})
	s := newStack(t, machines)
	vip := s.useExample("yaml", "cp1", "cp2", "cp3", "w1", "w2")

	offline(t, machines, func() { s.preview().succeeds("bootstrap").omits("warning") })

	s.up().succeeds().omits("warning")
	require.Equal(t, []string{"cp-1", "cp-2", "cp-3"}, machines.Status().EtcdMembers)
	require.Equal(t, []string{"cp-1", "cp-2", "cp-3", "w-1", "w-2"}, machines.Status().KubernetesNodes)
	require.Len(t, machines.Calls(sim.Method("Bootstrap"), func(call sim.Call) bool { return call.Err == nil }), 1)
	created := s.state()
	require.Equal(t, "5 nodes healthy at level ready; Talos v1.13.9; Kubernetes v1.36.3", created.outputs().text("summary"))
	for _, name := range machines.Status().KubernetesNodes {
		require.Equal(t, "True", created.of("ClusterNodes").text("nodeStatus", name, "conditions", "NodeHealthy", "status"), name)
	}
	require.NotContains(t, created.of("Cluster").text("talosconfig"), vip)

	offline(t, machines, func() {
		s.preview("--expect-no-changes").succeeds()
		s.up("--expect-no-changes").succeeds()
	})
	readOnly(t, machines, func() { s.refresh("--expect-no-changes").succeeds().omits("warning") })
	require.Positive(t, created.of("ClusterNodes").output("nodeStatus", "cp-1", "etcd", "sizeInUse"))
	require.Equal(t, created.of("ClusterNodes").output("nodeStatus"), s.state().of("ClusterNodes").output("nodeStatus"), "etcd's sizes alone cause no diff")
	s.preview("--expect-no-changes").succeeds()

	t.Run("talosctl accepts what the provider made", func(t *testing.T) { checkWithTalosctl(t, s, created.of("Cluster")) })

	machines.RequireNoViolations()
	destroyed := s.destroy().succeeds("5 of 5: done", "Done: reset 5 nodes\n").omits("Done:\n")
	require.Equal(t, 1, strings.Count(destroyed.output, "5 of 5: done"), "a log has each status once:\n%s", destroyed.output)
	machines.WaitForStage(sim.StageMaintenance)
	resets := machines.Calls(sim.Method("Reset"))
	require.Len(t, resets, 5)
	require.ElementsMatch(t, []string{"w-1", "w-2"}, []string{resets[0].Hostname, resets[1].Hostname}, "workers go first")
	for _, reset := range resets {
		require.ElementsMatch(t, []string{"STATE", "EPHEMERAL"}, reset.Partitions)
	}
	require.True(t, machines.At(0).Disks()[1].HoldsData, "the data disk survives")

	next := newStack(t, machines)
	next.declare(clusterOf(twoNodes, untilEtcd))
	next.up().succeeds()
	require.Equal(t, []string{"cp-1"}, machines.Status().EtcdMembers)
	machines.RequireNoViolations()
}

func checkWithTalosctl(t *testing.T, s *stack, cluster savedResource) {
	s.write("secrets.yaml", cluster.text("secretsYaml"))
	first := s.machines.Address(0)

	s.talosctl(t, "gen", "config", "home", cluster.text("kubernetesEndpoint"), "--with-secrets", "secrets.yaml", "--output-types", "talosconfig", "--output", "theirs").succeeds()
	s.talosctl(t, "--talosconfig", "theirs", "--endpoints", first, "--nodes", first, "version").succeeds(sim.DefaultTalosVersion)
	s.talosctlHealth(t, cluster.text("talosconfig"), []int{0, 1, 2}, []int{3, 4}).succeeds()
	for _, i := range []int{0, 3} {
		s.talosctl(t, "validate", "--mode", "metal", "--config", s.write("config.yaml", string(s.machines.At(i).ActiveConfig()))).succeeds()
	}
}
