package controllers

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

type report struct{ warnings []string }

func (*report) Show(status.Line)      {}
func (*report) Info(string)           {}
func (r *report) Warn(message string) { r.warnings = append(r.warnings, message) }

// twoNodes has a pod on a node of a fixed pool and one on an autoscaled node.
func twoNodes(t *testing.T) (*kubetest.API, Pools) {
	api := kubetest.Start(t)
	api.Nodes = []corev1.Node{
		{ObjectMeta: metav1.ObjectMeta{Name: "fixed"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "burst", Labels: map[string]string{autoscale.GroupLabel: "burst-fsn1"}}},
	}
	api.Pods = []corev1.Pod{kubetest.Pod("db", "fixed"), kubetest.Pod("job", "burst")}
	return api, Pools{Cluster: &Cluster{
		Env: reconcile.Env{Report: &report{}}, client: api.Client, Wait: true,
		Timeouts: cluster.Timeouts{Boot: 100 * time.Millisecond, Drain: 100 * time.Millisecond, Health: 100 * time.Millisecond},
	}}
}

func TestOnlyThePodsOfAutoscaledNodesAreRead(t *testing.T) {
	api, _ := twoNodes(t)
	nodes, err := readWorkloads(t.Context(), api.Client)
	require.NoError(t, err)
	require.Equal(t, []autoscale.Pod{{Namespace: "default", Name: "job"}}, nodes["burst"].Workloads)
	require.Contains(t, nodes, "fixed")
	for _, query := range api.Lists("pods") {
		require.Contains(t, query.Get("fieldSelector"), "spec.nodeName=burst")
	}
}

func TestTheWaitForAPoolsMinimumListsNoPods(t *testing.T) {
	api, pools := twoNodes(t)
	pools.Autoscaler.Goal.Groups = []autoscale.Group{{Group: fleet.Group{Name: "burst-fsn1", Pool: "burst", Location: "fsn1", Min: 1}}}
	require.ErrorContains(t, pools.AwaitMinimum(t.Context()), "gave up after 100ms: pool burst has fewer Ready nodes in fsn1 than its min of 1")
	require.Empty(t, api.Lists("pods"))
	require.Equal(t, autoscale.GroupLabel, api.Lists("nodes")[0].Get("labelSelector"))
}

func TestALongWaitLooksLessAndLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		looks, began := 0, time.Now()
		c := &Cluster{Env: reconcile.Env{Report: &report{}}, client: &kube.Client{}}
		err := c.await(t.Context(), "wait", 10*time.Minute, func(*kube.Client) error { looks++; return notYet("no server") })
		require.EqualError(t, err, "wait: gave up after 10m0s: no server. Put that right, then run `pulumi up` again")
		require.InDelta(t, 10*time.Minute, time.Since(began), float64(time.Second))
		require.InDelta(t, 130, looks, 15, "about one look in five seconds")
	})
}

func TestADrainThatTimesOutKeepsTheServerUnlessToldToProceed(t *testing.T) {
	api, pools := twoNodes(t)
	var cordons []bool
	api.Mux.HandleFunc("GET /api/v1/nodes/burst", func(w http.ResponseWriter, _ *http.Request) { kubetest.Reply(w, api.Nodes[1]) })
	api.Mux.HandleFunc("PUT /api/v1/nodes/burst", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var node corev1.Node
		_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &node)
		assert.NoError(t, err)
		api.Nodes[1], cordons = node, append(cordons, node.Spec.Unschedulable)
		kubetest.Reply(w, node)
	})

	require.ErrorContains(t, pools.drain(t.Context(), "burst"), "after 100ms, pod default/job was refused eviction (pods stay). The server still runs.")
	require.Equal(t, []bool{true, false}, cordons)

	pools.Rollout.ProceedOnDrainTimeout = true
	require.NoError(t, pools.drain(t.Context(), "burst"))
	require.Equal(t, []string{"Deleting burst though its drain timed out: pod default/job was refused eviction (pods stay)."}, pools.Report.(*report).warnings)

	t.Log("Nothing is evicted while the scheduler's lease has run out, unless the cluster has no such scheduler.")
	pools.Rollout.ProceedOnDrainTimeout = false
	api.Mux.HandleFunc("GET /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler", func(w http.ResponseWriter, _ *http.Request) {
		kubetest.Reply(w, coordinationv1.Lease{})
	})
	require.ErrorContains(t, pools.drain(t.Context(), "burst"), "was refused eviction")
	api.Pods = append(api.Pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-scheduler-cp", Labels: map[string]string{"k8s-app": "kube-scheduler"}}})
	require.ErrorContains(t, pools.drain(t.Context(), "burst"), "no scheduler holds the lease")
}
