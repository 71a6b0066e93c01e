package reconcile

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
)

// serveOne serves one object of a resource in each of the versions.
func serveOne(api *kubetest.API, group, resource, kind string, versions ...string) {
	listed := metav1.APIGroup{Name: group}
	for _, version := range versions {
		groupVersion := group + "/" + version
		listed.Versions = append(listed.Versions, metav1.GroupVersionForDiscovery{GroupVersion: groupVersion, Version: version})
		api.Mux.HandleFunc("GET /apis/"+groupVersion, func(w http.ResponseWriter, _ *http.Request) {
			kubetest.Reply(w, metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: resource, Verbs: []string{"list"}}}})
		})
		api.Mux.HandleFunc("GET /apis/"+groupVersion+"/"+resource, func(w http.ResponseWriter, _ *http.Request) {
			kubetest.Reply(w, map[string]any{"apiVersion": groupVersion, "kind": kind + "List", "items": []any{map[string]any{"metadata": map[string]any{"name": "one"}}}})
		})
	}
	api.Mux.HandleFunc("GET /apis/"+group, func(w http.ResponseWriter, _ *http.Request) { kubetest.Reply(w, listed) })
}

func upgradeTo(minor int, data string) *cluster.Config {
	return &cluster.Config{Components: cluster.AllAt(cluster.Version{Major: 1, Minor: minor}), Data: []byte(data)}
}

func TestThePreflightRefusesOnlyObjectsThatNoOtherAPIServes(t *testing.T) {
	api := kubetest.Start(t)
	serveOne(api, "flowcontrol.apiserver.k8s.io", "flowschemas", "FlowSchema", "v1", "v1beta3")
	serveOne(api, "storage.k8s.io", "volumeattributesclasses", "VolumeAttributesClass", "v1beta1")

	reasons, _, err := checkAPIs(t.Context(), api.Client, nil, upgradeTo(32, "version: v1alpha1"))
	require.NoError(t, err)
	require.Empty(t, reasons, "every cluster has FlowSchemas")

	reasons, _, err = checkAPIs(t.Context(), api.Client, nil, upgradeTo(37, "version: v1alpha1"))
	require.NoError(t, err)
	require.Len(t, reasons, 1)
	require.Contains(t, reasons[0], "Kubernetes 1.37 cannot read these objects, since it has removed the only API that serves them:\n  VolumeAttributesClass one (storage.k8s.io/v1beta1)\n")
}

func TestThePreflightRefusesAnInlineManifestOfARemovedAPI(t *testing.T) {
	config := upgradeTo(32, `cluster: {inlineManifests: [{name: a, contents: "{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: mine}}"}]}`)
	reasons, _, err := checkAPIs(t.Context(), kubetest.Start(t).Client, nil, config)
	require.NoError(t, err)
	require.Len(t, reasons, 1)
	require.Contains(t, reasons[0], "use an API that Kubernetes 1.32 has removed:\n  FlowSchema mine (flowcontrol.apiserver.k8s.io/v1beta3)\n")
}

func TestThePreflightDoesNotPassWhatItCannotSee(t *testing.T) {
	api := kubetest.Start(t)
	api.Mux.HandleFunc("GET /apis/", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "down", http.StatusServiceUnavailable) })
	_, _, err := checkAPIs(t.Context(), api.Client, nil, upgradeTo(37, "version: v1alpha1"))
	require.Error(t, err)
}

func TestThePreflightWarnsOfTheClientsOfEveryAPIServer(t *testing.T) {
	asked := func(group, version, resource, release string) *kube.Client {
		api := kubetest.Start(t)
		api.Mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "up 1\napiserver_requested_deprecated_apis{group=%q,removed_release=%q,resource=%q,subresource=\"\",version=%q} 1\n", group, release, resource, version)
		})
		return api.Client
	}
	servers := []*kube.Client{asked("", "v1", "endpoints", ""), asked("flowcontrol.apiserver.k8s.io", "v1beta3", "flowschemas", "1.32"), asked("a.k8s.io", "v1beta1", "later", "1.40")}
	reasons, warnings, err := checkAPIs(t.Context(), servers[0], servers, upgradeTo(32, "version: v1alpha1"))
	require.NoError(t, err)
	require.Empty(t, reasons)
	require.Equal(t, []string{"Since the API servers last started, clients have asked for APIs that Kubernetes 1.32 has removed:\n  flowcontrol.apiserver.k8s.io/v1beta3 flowschemas\n" +
		"Upgrade those clients. The audit log names them, under the annotation k8s.io/removed-release."}, warnings)
}
