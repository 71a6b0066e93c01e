package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

// hetznerStack is a stack whose provider is pointed at a fake project.
type hetznerStack struct {
	*stack
	cloud *hetznertest.Cloud
}

func onHetzner(t *testing.T, cloud *hetznertest.Cloud) hetznerStack {
	t.Helper()
	s := newStack(t, cloud.Sim)
	s.env = append(s.env, cloud.Env()...)
	return hetznerStack{s, cloud}
}

// declareCluster declares a hetzner:Cluster named k8s. It supplies the required
// properties that are left out.
func (s hetznerStack) declareCluster(properties ...string) {
	s.t.Helper()
	for _, fallback := range []string{
		"talosVersion: " + sim.DefaultTalosVersion, "kubernetesVersion: v1.36.3", "location: fsn1",
		"firewall: {talosApiSources: [127.0.0.1]}", "controlPlane: {count: 1, serverType: cx23}",
	} {
		name, _, _ := strings.Cut(fallback, " ")
		if !slices.ContainsFunc(properties, func(property string) bool { return strings.HasPrefix(property, name) }) {
			properties = append(properties, fallback)
		}
	}
	s.declare("resources:\n"+resource("k8s", "hetzner:Cluster", properties...), "outputs:\n  pools: ${k8s.autoscaledPools}\n  servers: ${k8s.servers}")
}

// previewOffline requires that a preview calls no API and dials no machine.
func (s hetznerStack) previewOffline(flags ...string) (previewed result) {
	s.t.Helper()
	requests := s.cloud.RequestCount()
	offline(s.t, s.machines, func() { previewed = s.preview(flags...).succeeds() })
	require.Equal(s.t, requests, s.cloud.RequestCount(), "a preview called Hetzner's API")
	return previewed
}

func inPool(names []string, pool string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, "-"+pool+"-") })
}

// servers names the project's servers of a pool.
func (s hetznerStack) servers(pool string) []string { return inPool(s.cloud.Held()["servers"], pool) }

// nodes gives the Kubernetes Nodes of a pool.
func (s hetznerStack) nodes(pool string) []corev1.Node {
	s.t.Helper()
	list, err := s.machines.Kubernetes().CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return !strings.Contains(node.Name, "-"+pool+"-") })
}

// requireSize requires that a pool has so many servers, and as many Nodes.
func (s hetznerStack) requireSize(pool string, size int) {
	s.t.Helper()
	require.Len(s.t, s.servers(pool), size, "the servers of "+pool)
	require.Len(s.t, s.nodes(pool), size, "the Nodes of "+pool)
}

// runPod starts a pod that no controller owns, and that tolerates every taint.
// With no node, it asks for one of the example's autoscaled pool.
func (s hetznerStack) runPod(name, node string) {
	s.t.Helper()
	kube := s.machines.Kubernetes().CoreV1()
	_, _ = kube.ServiceAccounts("default").Create(s.t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	var selector map[string]string
	if node == "" {
		selector = map[string]string{"example.com/role": "burst"}
	}
	_, err := kube.Pods("default").Create(s.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			NodeName: node, NodeSelector: selector, Containers: []corev1.Container{{Name: name, Image: "example.com/" + name}},
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
}

// reasons counts the servers of an autoscaled pool by why they are there.
func (s state) reasons(pool string) map[string]int {
	counts := map[string]int{}
	for _, saved := range s {
		if saved.Type == provider.Name+":hetzner:Autoscaler" {
			servers, _ := saved.output("pools", pool, "servers").(map[string]any)
			for name := range servers {
				counts[saved.text("pools", pool, "servers", name, "reason")]++
			}
		}
	}
	return counts
}
