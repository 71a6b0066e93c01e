package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// healthOf is a ClusterHealth of the Cluster named "cluster".
func healthOf(name string, properties ...string) string {
	return resource(name, "ClusterHealth", append(properties, `talosconfig: ${cluster.talosconfig}`, `nodes: ${cluster.nodes}`)...)
}

func TestWorkersComeAndGoWhileHealthIsChecked(t *testing.T) {
	t.Parallel()
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(3)})
	s := newStack(t, machines)
	const threeNodes = `nodes: {cp-1: {role: controlplane, address: @0}, w-1: {role: worker, address: @1}, w-2: {role: worker, address: @2}}`
	s.declare(clusterOf(twoNodes), healthOf("health"))
	s.up().succeeds()

	t.Log("A new node is previewed at once, and checked after it joins. A Node that is not ours fails nothing.")
	nodes := machines.Kubernetes().CoreV1().Nodes()
	_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "guest"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.declare(clusterOf(threeNodes), healthOf("health"))
	offline(t, machines, func() {
		s.preview().succeeds("configure w-2 at "+machines.Address(2)+" as a worker", "~ talos-native:index:ClusterHealth: (update)")
	})
	s.up().succeeds()
	grown := s.state()
	require.Equal(t, "True", grown.named("health").text("status"))
	require.Equal(t, "True", grown.named("health").condition("w-2", "NodeHealthy"))
	require.Equal(t, []any{"guest"}, grown.named("health").output("unmanagedNodes"))
	require.NoError(t, nodes.Delete(t.Context(), "guest", metav1.DeleteOptions{}), "it was left alone")

	t.Log("A subset passes while an unlisted worker is down, and the whole does not.")
	machines.At(2).PowerOff()
	s.declare(clusterOf(threeNodes), healthOf("health"), healthOf("some", `only: [cp-1, w-1]`), healthOf("all", `timeout: 1s`, `onFailure: warn`))
	s.up().succeeds("w-2: Talos does not answer")
	down := s.state()
	require.Equal(t, "True", down.named("some").text("status"))
	require.NotEqual(t, "True", down.named("all").text("status"))
	require.Equal(t, "False", down.named("some").condition("w-2", "TalosReachable"))

	t.Log("The dead worker is dropped.")
	s.declare(clusterOf(twoNodes), healthOf("health"))
	s.up().succeeds("w-2 did not answer", "holds the cluster's secrets")
	require.Equal(t, []string{"cp-1", "w-1"}, machines.Status().KubernetesNodes)
	t.Run("talosctl finds it healthy", func(t *testing.T) {
		s.talosctlHealth(t, grown.of("Cluster").text("talosconfig"), []int{0}, []int{1}).succeeds()
	})

	t.Log("A worker that was rebuilt under its name and address is noticed, though no input changed.")
	machines.At(1).Swap()
	machines.WaitForStage(sim.StageMaintenance, machines.At(1))
	s.refresh().succeeds("w-1")
	s.up().succeeds()
	machines.WaitForReady(machines.At(1))
	require.Equal(t, machines.At(1).Status().MachineID, s.state().of("ClusterNodes").text("nodeStatus", "w-1", "machineId"))

	t.Log("A live worker is dropped.")
	s.declare(clusterOf(oneNode, `controlPlanePatches: [{cluster: {allowSchedulingOnControlPlanes: true}}]`), healthOf("health"))
	s.up().succeeds()
	require.Equal(t, []string{"cp-1"}, machines.Status().KubernetesNodes)
	require.Equal(t, sim.StageMaintenance, machines.At(1).Status().Stage)
	t.Run("talosctl still finds it healthy", func(t *testing.T) {
		s.talosctlHealth(t, grown.of("Cluster").text("talosconfig"), []int{0}, nil).succeeds()
	})
	s.preview("--expect-no-changes").succeeds()
	machines.RequireNoViolations()
}

func TestWhatCannotBeObservedIsNeverHealthy(t *testing.T) {
	t.Parallel()
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(3)})
	s := newStack(t, machines)
	const firstTwo = `nodes: {cp-1: {role: controlplane, address: @0}, cp-2: {role: controlplane, address: @1}`
	s.declare(clusterOf(firstTwo+`, cp-3: {role: controlplane, address: @2}}`), healthOf("health"))
	s.up().succeeds()
	var said string
	// refreshed gives both resources that report health.
	refreshed := func(phrases ...string) []savedResource {
		said = s.refresh().succeeds(phrases...).omits("was not healthy at").output
		saved := s.state()
		return []savedResource{saved.of("ClusterNodes"), saved.named("health")}
	}
	requireNothingTrue := func(report savedResource, node string) {
		require.Len(t, report.conditions(node), 8)
		for conditionType, status := range report.conditions(node) {
			require.NotEqual(t, "True", status, "%s of %s in %s", conditionType, node, report.Type)
		}
	}

	machines.At(2).PowerOff()
	for _, report := range refreshed("cp-3") {
		requireNothingTrue(report, "cp-3")
		require.Equal(t, "True", report.condition("cp-2", "NodeHealthy"))
	}
	offline(t, machines, func() {
		previewed := s.preview("--expect-no-changes").succeeds("Check the machine's power and network")
		require.Len(t, regexp.MustCompile(`was not healthy at 20\S+Z: cp-3: Talos does not answer`).FindAllString(previewed.output, -1), 2, previewed.output)
	})
	machines.At(1).PowerOff()
	// The leader steps down only after an election timeout or two. Until then etcd looks slow.
	var reports []savedResource
	machines.WaitFor("a refresh to find no quorum", func() bool {
		reports = refreshed()
		return strings.Contains(reports[0].text("summary"), "etcd has no quorum") && strings.Contains(reports[1].text("summary"), "etcd has no quorum")
	})
	require.Contains(t, said, "no quorum")
	for _, report := range reports {
		for _, node := range []string{"cp-2", "cp-3"} {
			requireNothingTrue(report, node)
			require.Equal(t, "Unknown", report.condition(node, "NodeHealthy"))
		}
	}

	machines.At(1).PowerOn()
	machines.At(2).PowerOn()
	// The Nodes' leases and pods recover a moment after their machines.
	machines.WaitForReady()
	machines.WaitFor("a refresh to find health", func() bool {
		reports = refreshed()
		return reports[0].text("status") == "True" && reports[1].text("status") == "True"
	})
	for _, report := range reports {
		for _, node := range []string{"cp-1", "cp-2", "cp-3"} {
			for conditionType, status := range report.conditions(node) {
				require.Equal(t, "True", status, "%s of %s in %s", conditionType, node, report.Type)
			}
		}
	}

	t.Log("A dead control plane of three is dropped.")
	machines.At(2).PowerOff()
	s.declare(clusterOf(firstTwo+`}`), healthOf("health"))
	s.up().succeeds()
	require.Equal(t, []string{"cp-1", "cp-2"}, machines.Status().EtcdMembers)
	require.Equal(t, []string{"cp-1", "cp-2"}, machines.Status().KubernetesNodes)
	machines.RequireNoViolations()
	t.Run("talosctl finds it healthy", func(t *testing.T) {
		s.talosctlHealth(t, s.state().of("Cluster").text("talosconfig"), []int{0, 1}, nil).succeeds()
	})
}
