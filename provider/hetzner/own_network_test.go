//go:build faults

package hetzner_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func TestAClusterInTheUsersNetworkWithTheUsersCNIIsUpgradedInPlace(t *testing.T) {
	t.Parallel()
	// At this speed the autoscaler's own 5 minutes for a server to start are 5 seconds.
	cloud := hetznertest.Start(t, hetzner.Options{Speed: 60})
	machines, e := cloud.Sim, newEngine(t, cloud)
	e.whole = true
	network := addNetwork(t, cloud, "172.20.0.0/16", "172.20.7.0/24")
	cloud.AddServer(hcloud.ServerCreateOpts{Name: "database", Networks: []*hcloud.Network{network}})
	theirs := cloud.Held()
	declared := fmt.Sprintf(`{network: {id: %d}, cni: none, workerPools: {a: {count: 1, serverType: cx23}, burst: {autoscale: {min: 1, max: 1}, serverType: cx23}}}`, network.ID)
	nodesThat := func(hold func(corev1.Node) bool) []corev1.Node {
		list, err := machines.Kubernetes().CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return nil
		}
		return slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return !hold(node) })
	}
	untainted := func(key string) func(corev1.Node) bool {
		return func(node corev1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
		}
	}
	const uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

	require.NoError(t, e.up(declared))
	require.Equal(t, theirs["networks"], cloud.Held()["networks"])
	require.Empty(t, nodesThat(untainted(corev1.TaintNodeNotReady)))
	require.Eventually(t, func() bool { return len(nodesThat(untainted(uninitialized))) == 2 }, 30*time.Second, 250*time.Millisecond,
		"the cloud controller manager must not wait for a CNI that waits for it")

	t.Log("The CNI lets the autoscaler run, and its server takes 6 of its minutes to start.")
	var slow sync.Once
	cloud.Intercept(func(ctx context.Context, request hetzner.Request) hetzner.Verdict {
		if strings.Contains(request.Controller, "autoscaler") && request.Route == "GET /actions" {
			slow.Do(func() {
				select {
				case <-time.After(6 * time.Second):
				case <-ctx.Done():
				}
			})
		}
		return hetzner.Verdict{}
	})
	installCNI(t, cloud)
	machines.WaitFor("three nodes to be ready", func() bool {
		return len(nodesThat(func(node corev1.Node) bool {
			return untainted(uninitialized)(node) && untainted(corev1.TaintNodeNotReady)(node)
		})) == 3
	})
	orders := slices.DeleteFunc(cloud.Requests("POST /servers", "DELETE /servers/{id}"), func(request hetzner.Request) bool { return request.Controller == "" })
	require.Len(t, orders, 1, "the autoscaler gave up on a server")
	before := nodesThat(untainted(uninitialized))
	for _, node := range before {
		server := cloud.Server(node.Name)
		require.Equal(t, network.ID, server.PrivateNet[0].Network.ID)
		require.Contains(t, node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: server.PrivateNet[0].IP.String()})
	}

	t.Log("The cluster's location sells out, and Talos is upgraded on the same servers.")
	requireKept := machines.Sentinel()
	stock(cloud, hetzner.SoldOutUnannounced, "fsn1")
	require.NoError(t, e.up(declared, nextTalos, `autoscaler: {env: {HCLOUD_SERVER_CREATION_TIMEOUT: "20"}}`))
	scaler, err := machines.Kubernetes().AppsV1().Deployments("kube-system").Get(t.Context(), "cluster-autoscaler", metav1.GetOptions{})
	require.NoError(t, err)
	require.Contains(t, scaler.Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: "HCLOUD_SERVER_CREATION_TIMEOUT", Value: "20"})
	for _, node := range before {
		want := "v1.13.10"
		if strings.Contains(node.Name, "-burst-") {
			want = "v1.13.9"
		}
		require.Equal(t, want, cloud.Machine(node.Name).Status().TalosVersion, node.Name)
		require.Equal(t, node.Spec.ProviderID, fmt.Sprint("hcloud://", cloud.Server(node.Name).ID))
		require.Len(t, nodesThat(func(now corev1.Node) bool {
			return now.UID == node.UID && !now.Spec.Unschedulable && untainted(uninitialized)(now)
		}), 1, node.Name)
	}
	requireOnlySnapshot(t, cloud, "v1.13.10 plain amd64")
	requireKept()
	machines.RequireNoViolations()

	require.NoError(t, e.destroy())
	require.Equal(t, theirs, cloud.Held())
	kept, _, err := cloud.Owner.Network.GetByID(t.Context(), network.ID)
	require.NoError(t, err)
	require.Equal(t, []any{network.Labels, network.Subnets, network.Routes}, []any{kept.Labels, kept.Subnets, kept.Routes})
}

func addNetwork(t *testing.T, cloud *hetznertest.Cloud, whole, subnet string) *hcloud.Network {
	_, wholeRange, err := net.ParseCIDR(whole)
	require.NoError(t, err)
	_, subnetRange, err := net.ParseCIDR(subnet)
	require.NoError(t, err)
	network, _, err := cloud.Owner.Network.Create(t.Context(), hcloud.NetworkCreateOpts{
		Name: "mine", IPRange: wholeRange,
		Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: hcloud.NetworkZoneEUCentral, IPRange: subnetRange}},
	})
	require.NoError(t, err)
	return network
}

// installCNI deploys one that, like many, does not tolerate a node that awaits its cloud.
func installCNI(t *testing.T, cloud *hetznertest.Cloud) {
	labels := map[string]string{"app": "cni"}
	_, err := cloud.Sim.Kubernetes().AppsV1().DaemonSets("kube-system").Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "cni"},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{Name: "cni", Image: "example.com/cni"}}, Tolerations: []corev1.Toleration{
				{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists}, {Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}
