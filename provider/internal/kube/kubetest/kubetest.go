// Package kubetest serves a few Nodes and pods as Kubernetes does, for tests of
// what a client asks. What a cluster then does is for the simulator to show.
package kubetest

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// API is one server. Change its objects only between requests.
type API struct {
	Nodes       []corev1.Node
	Pods        []corev1.Pod
	Leases      []coordinationv1.Lease
	Budgets     []policyv1.PodDisruptionBudget
	Attachments []storagev1.VolumeAttachment
	// Evict answers a pod's eviction, with nil if it is granted. By default each is refused.
	Evict func(name string) *apierrors.StatusError
	// Mux takes further routes. A request that has none is answered with 404.
	Mux    *http.ServeMux
	URL    string
	Client *kube.Client

	mu    sync.Mutex
	lists map[string][]url.Values
}

// Start serves on a loopback address until the test ends.
func Start(t *testing.T) *API {
	a := &API{Mux: http.NewServeMux(), lists: map[string][]url.Values{}}
	a.Mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	a.Mux.HandleFunc("GET /api/v1/nodes", func(w http.ResponseWriter, r *http.Request) {
		serveList(a, w, r, a.Nodes, func(node corev1.Node) (labels.Set, fields.Set) { return node.Labels, nil })
	})
	for _, route := range []string{"GET /api/v1/pods", "GET /api/v1/namespaces/{namespace}/pods"} {
		a.Mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			serveList(a, w, r, a.Pods, func(pod corev1.Pod) (labels.Set, fields.Set) {
				return pod.Labels, fields.Set{"spec.nodeName": pod.Spec.NodeName, "status.phase": string(pod.Status.Phase)}
			})
		})
	}
	for _, route := range []string{
		"GET /apis/policy/v1/poddisruptionbudgets", "GET /apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets",
	} {
		a.Mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			serveList(a, w, r, a.Budgets, func(policyv1.PodDisruptionBudget) (labels.Set, fields.Set) { return nil, nil })
		})
	}
	a.Mux.HandleFunc("GET /apis/coordination.k8s.io/v1/namespaces/{namespace}/leases", func(w http.ResponseWriter, r *http.Request) {
		serveList(a, w, r, a.Leases, func(coordinationv1.Lease) (labels.Set, fields.Set) { return nil, nil })
	})
	a.Mux.HandleFunc("GET /apis/storage.k8s.io/v1/volumeattachments", func(w http.ResponseWriter, r *http.Request) {
		serveList(a, w, r, a.Attachments, func(storagev1.VolumeAttachment) (labels.Set, fields.Set) { return nil, nil })
	})
	a.Evict = func(string) *apierrors.StatusError { return apierrors.NewServiceUnavailable("pods stay") }
	a.Mux.HandleFunc("POST /api/v1/namespaces/{namespace}/pods/{name}/eviction", func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if refusal := a.Evict(r.PathValue("name")); refusal != nil {
			status := refusal.Status()
			status.APIVersion, status.Kind = "v1", "Status"
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(int(status.Code))
			Reply(w, status)
		}
	})
	server := httptest.NewServer(a.Mux)
	t.Cleanup(server.Close)
	a.URL = server.URL

	var err error
	a.Client, err = kube.New(new(net.Dialer).DialContext, pki.Client{}, kube.Server{URL: server.URL})
	require.NoError(t, err)
	t.Cleanup(a.Client.Close)
	return a
}

// Lists gives the query of each list of a resource, such as pods.
func (a *API) Lists(resource string) []url.Values {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.lists[resource])
}

// Pod makes a pod in the namespace default.
func Pod(name, node string) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: corev1.PodSpec{NodeName: node}}
}

// Reply answers with a value as JSON.
func Reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func serveList[T any](a *API, w http.ResponseWriter, r *http.Request, all []T, attributes func(T) (labels.Set, fields.Set)) {
	query, resource := r.URL.Query(), path.Base(r.URL.Path)
	a.mu.Lock()
	a.lists[resource] = append(a.lists[resource], query)
	a.mu.Unlock()

	byLabel, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	items := slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		itsLabels, itsFields := attributes(item)
		return !byLabel.Matches(itsLabels) || !fields.ParseSelectorOrDie(query.Get("fieldSelector")).Matches(itsFields)
	})
	// Both are 0 if absent.
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	var page metav1.ListMeta
	if items = items[from:]; limit > 0 && len(items) > limit {
		items, page.Continue = items[:limit], strconv.Itoa(from+limit)
	}
	Reply(w, map[string]any{"metadata": page, "items": items})
}
