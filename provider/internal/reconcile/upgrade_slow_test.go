//go:build slow

package reconcile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAFullUpgradeLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	w := onTalos(t, "v1.12.11", 3, 3, 0)
	w.mustUp()
	w.deploy(3, 2, "")
	w.ForgetCalls()

	requireNoneLost := w.keepWriting()
	w.spec.TalosVersion, w.spec.KubernetesVersion = version(t, "v1.13.9"), version(t, "v1.36.3")
	w.spec.Rollout.MaxUnavailableWorkers = 2
	w.mustUp()
	requireNoneLost()

	w.requireTalos("v1.13.9", "cp-1 cp-2 cp-3 w-1 w-2 w-3")
	upgraded := w.callers(sim.Method("Upgrade"))
	require.ElementsMatch(t, names("cp-1 cp-2 cp-3"), upgraded[:3])
	require.ElementsMatch(t, names("w-1 w-2 w-3"), upgraded[3:])
	for name := range w.spec.Nodes {
		require.Equal(t, "v1.36.3", w.node(name).Status.NodeInfo.KubeletVersion)
	}
	proxy, err := w.Kubernetes().AppsV1().DaemonSets("kube-system").Get(w.Context(), "kube-proxy", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "registry.k8s.io/kube-proxy:v1.36.3", proxy.Spec.Template.Spec.Containers[0].Image)
	require.Equal(t, "1.12", w.record.Pins.Contract.Short())
}

func TestAKubernetesUpgradeOutlivesAMovingVirtualIP(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3, 0, sim.Options{})
	vip := w.SpareAddress()
	w.spec.KubernetesEndpoint = cluster.Endpoint(vip, cluster.KubernetesPort)
	w.spec.ControlPlanePatches = patches(fmt.Sprintf("{apiVersion: v1alpha1, kind: Layer2VIPConfig, name: %s, link: enp0s3}", vip))
	w.mustUp()

	w.spec.KubernetesVersion = version(t, "v1.36.3")
	w.mustUp()
	for name := range w.spec.Nodes {
		require.Equal(t, "v1.36.3", w.node(name).Status.NodeInfo.KubeletVersion)
	}
	require.Empty(t, w.Calls(func(c sim.Call) bool { return c.Endpoint == vip && !strings.HasPrefix(c.Method, "Kubernetes.") }))
}
