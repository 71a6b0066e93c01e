package e2e

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// The machines are reachable only through a SOCKS5 proxy, their clocks are two
// minutes behind, and the API server answers well after the kubelet is healthy.
func TestWithNoCNIUpReturnsOnceTheAPIAnswers(t *testing.T) {
	t.Parallel()
	hardware := simtest.Machines(2)
	for i := range hardware {
		hardware[i].ClockSkew = -2 * time.Minute
	}
	delays := sim.Fast()
	delays.APIServer = 8 * time.Second
	machines := simtest.Start(t, sim.Options{Machines: hardware, Delays: delays, ProxyOnly: true})
	s := newStack(t, machines)
	s.env = append(s.env, "TALOS_NATIVE_PROXY="+machines.SOCKSProxyURL())
	s.declare(clusterOf(twoNodes, `cni: none`),
		resource("next", "ClusterHealth", `talosconfig: ${cluster.talosconfig}`, `waitFor: api`),
		resource("ready", "ClusterHealth", `talosconfig: ${cluster.talosconfig}`, `nodes: ${cluster.nodes}`, `timeout: 1s`, `onFailure: warn`))
	s.up().succeeds("warning")

	created := s.state()
	require.Equal(t, "True", created.of("ClusterNodes").text("status"))
	require.NotEqual(t, "True", created.of("ClusterNodes").text("nodeStatus", "w-1", "conditions", "NodeHealthy", "status"))
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(created.of("Cluster").text("kubeconfig")))
	require.NoError(t, err)
	proxy, err := url.Parse(machines.SOCKSProxyURL())
	require.NoError(t, err)
	config.Proxy = http.ProxyURL(proxy)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)

	t.Log("With the API dead, neither a preview nor a destroy waits for it.")
	machines.At(0).Inject(sim.APIServerDown)
	s.preview("--expect-no-changes").succeeds()
	machines.RequireNoViolations()
	s.destroy("--refresh").succeeds()
	machines.WaitForStage(sim.StageMaintenance)
}
