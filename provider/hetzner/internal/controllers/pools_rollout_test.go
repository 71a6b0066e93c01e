package controllers

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
)

// serveServers gives each Node a server of a pool that is gone, and tells of each deletion.
func serveServers(api *kubetest.API, deleted func(name string)) *cloud.Client {
	var mu sync.Mutex
	var all []schema.Server
	for i, node := range api.Nodes {
		all = append(all, schema.Server{
			ID: int64(i + 1), Name: node.Name, Labels: map[string]string{autoscale.GroupLabel: "home-gone-fsn1"},
			PrivateNet: []schema.ServerPrivateNet{{Network: 1, IP: fmt.Sprintf("127.0.0.%d", i+2)}},
		})
	}
	left := slices.Clone(all)
	named := func(r *http.Request) schema.Server { id, _ := strconv.Atoi(r.PathValue("id")); return all[id-1] }
	api.Mux.HandleFunc("GET /servers", func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		kubetest.Reply(w, schema.ServerListResponse{Servers: left})
	})
	api.Mux.HandleFunc("GET /servers/{id}", func(w http.ResponseWriter, r *http.Request) {
		kubetest.Reply(w, schema.ServerGetResponse{Server: named(r)})
	})
	api.Mux.HandleFunc("DELETE /servers/{id}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		left = slices.DeleteFunc(left, func(server schema.Server) bool { return server.ID == named(r).ID })
		deleted(named(r).Name)
		kubetest.Reply(w, schema.ServerDeleteResponse{Action: schema.Action{ID: 1, Status: "success"}})
	})
	return cloud.New(new(net.Dialer).DialContext, "token", api.URL)
}

func TestEachWorkingServerWaitsForTheChecksAndIsDrainedOnlyIfAsked(t *testing.T) {
	api, pools := twoNodes(t)
	node := func(name string, ready corev1.ConditionStatus) corev1.Node {
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}
	}
	api.Nodes = []corev1.Node{node("dead", corev1.ConditionUnknown), node("first", corev1.ConditionTrue), node("second", corev1.ConditionTrue)}

	// The storage is degraded at first, and again after each deletion.
	var mu sync.Mutex
	var deleted []string
	healthy := false
	pools.Scope = cloud.Scope{Prefix: "home", Network: 1}
	pools.Cloud = serveServers(api, func(name string) {
		mu.Lock()
		defer mu.Unlock()
		deleted, healthy = append(deleted, name), false
	})
	api.Mux.HandleFunc("GET /apis/storage.example/v1", func(w http.ResponseWriter, _ *http.Request) {
		kubetest.Reply(w, metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "pools", Kind: "Pool", Verbs: []string{"list"}}}})
	})
	api.Mux.HandleFunc("GET /apis/storage.example/v1/pools", func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		kubetest.Reply(w, map[string]any{"apiVersion": "storage.example/v1", "kind": "PoolList", "items": []any{
			map[string]any{"metadata": map[string]any{"name": "main"}, "healthy": healthy},
		}})
	})
	api.Mux.HandleFunc("DELETE /api/v1/nodes/{name}", http.NotFound)
	var cordons int
	api.Mux.HandleFunc("GET /api/v1/nodes/{name}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		cordons++
		http.NotFound(w, r)
	})
	pools.Settle, pools.Timeouts.Health = 20*time.Millisecond, time.Minute
	pools.Rollout = cluster.Rollout{SkipDrain: true, Checks: []cluster.Check{
		{Path: "rollout.checks[0]", APIVersion: "storage.example/v1", Kind: "Pool", Expr: "object.healthy", Timeout: 50 * time.Millisecond},
	}}
	trim := func(healthyAtFirst bool) (gone []string, err error) {
		mu.Lock()
		healthy = healthyAtFirst
		mu.Unlock()
		err = pools.Trim(t.Context(), false)
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(deleted), err
	}

	gone, err := trim(false)
	require.ErrorContains(t, err, "cannot remove first (its pool is no longer autoscaled in that location): "+
		"rollout.checks[0]: Pool main does not meet `object.healthy`. Waited 50ms (rollout.checks[0].timeout). The server still runs.")
	require.Equal(t, []string{"dead"}, gone)

	gone, err = trim(true)
	require.ErrorContains(t, err, "cannot remove second")
	require.Equal(t, []string{"dead", "first"}, gone)

	gone, err = trim(true)
	require.NoError(t, err)
	require.Equal(t, []string{"dead", "first", "second"}, gone)
	require.Zero(t, cordons)
}
