//go:build slow && faults

package reconcile_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// Talos 1.12 keeps no inventory, and creates its objects without server-side apply.
func TestAManifestSyncOnAnOlderClusterDeletesNothingOnDoubtfulEvidence(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, configMap("downloaded", ""))
	}))
	t.Cleanup(server.Close)
	w := onTalos(t, "v1.12.6", 1, 1, 0)
	declare := func(path string, objects ...string) {
		w.spec.ControlPlanePatches = patches(fmt.Sprintf("cluster: {extraManifests: [%q]}", server.URL+path), inline(objects...))
	}
	agent := func(annotation string) string { return daemonSet("kube-system/agent", "annotations: {"+annotation+"}") }
	plain := configMap("plain", "kept: x")

	// With this level nothing is synced, as in a create by an earlier release.
	w.spec.WaitFor = cluster.LevelEtcd
	declare("/v1", configMap("plain", "kept: x, extra: x"), configMap("dropped", ""), agent(""))
	w.mustUp()
	w.spec.WaitFor = cluster.LevelReady
	w.ForgetCalls()
	w.mustUp()
	require.Empty(t, w.Calls(sim.Changing), "a cluster without an inventory needs no sync")
	w.WaitFor("Talos to create the objects", func() bool { return w.live(agent("")) != nil && w.live(configMap("downloaded", "")) != nil })
	require.Nil(t, w.live(inventory))

	t.Log("A URL that fails leaves the list incomplete.")
	broken.Store(true)
	w.spec.PruneManifests = true
	declare("/v2?token=hunter2", plain, agent(""))
	restore := impatient(&w.spec.Timeouts.Reach, 2*time.Second)
	require.NoError(t, w.up())
	restore()
	w.requireSaid("Talos has not downloaded these manifests, so they are pending and nothing was pruned:\n  " + server.URL)
	require.NotContains(t, w.said.String(), "hunter2")
	require.NotNil(t, w.live(configMap("downloaded", "")))
	require.NotNil(t, w.live(configMap("dropped", "")))
	require.Equal(t, map[string]any{"kept": "x"}, w.live(plain).Object["data"], "a field that Talos created can be dropped")
	require.Contains(t, w.preview().Text, "and delete their objects")

	broken.Store(false)
	w.mustUp()
	require.NotNil(t, w.live(configMap("downloaded", "")))
	require.Nil(t, w.live(configMap("dropped", "")))

	t.Log("The wait for a workload outlasts a kill, and names its blocker without a secret patch's values.")
	declare("/v2", plain, agent("talos-sim/crashes-with: swordfish"))
	w.spec.ControlPlanePatches[1].Secret = true
	w.killAfter(func(call sim.Call) bool {
		return call.Changing && strings.HasSuffix(call.Resource, "/daemonsets/agent")
	})
	restore = impatient(&w.spec.Timeouts.Health, 6*time.Second)
	failure := w.upFails("DaemonSet kube-system/agent has not rolled out: pod agent-", "is in CrashLoopBackOff. Waited 6s (timeouts.health)")
	restore()
	require.NotContains(t, failure+w.said.String(), "swordfish")

	t.Log("So does a rejection, and an inline manifest that cannot be read prunes nothing.")
	w.spec.ControlPlanePatches = patches(inline(plain, "{kind: [swordfish"),
		strings.Replace(inline(kubeObject("v1", "Service", "web", "spec: {type: swordfish, ports: [{port: 80}]}")), "mine", "other", 1))
	w.spec.ControlPlanePatches[0].Secret, w.spec.ControlPlanePatches[1].Secret = true, true
	failure = w.upFails("the inline manifest mine: its document 2 is not valid YAML", "Service default/web: the API server answered 422 Invalid, FieldValueNotSupported in spec.type")
	require.NotContains(t, failure+w.said.String(), "swordfish")
	require.NotNil(t, w.live(plain))

	t.Log("A dead worker holds up a DaemonSet, and not the update.")
	w.machine("w-1").PowerOff()
	// Both CoreDNS pods are on the worker if that was Ready first.
	w.spec.WaitFor = cluster.LevelRegistered
	w.edit("w-1", func(node *cluster.Node) { node.Paused = true })
	declare("/v2", plain, agent("release: three"))
	w.mustUp()
	w.requireSaid("DaemonSet kube-system/agent has not rolled out, and is pending: it waits for Nodes that are not Ready, or are paused: w-1.")
	record, err := w.Kubernetes().CoreV1().ConfigMaps("kube-system").Get(w.Context(), "talos-native", metav1.GetOptions{})
	require.NoError(t, err)
	require.NotContains(t, record.Data, "awaited")
}
