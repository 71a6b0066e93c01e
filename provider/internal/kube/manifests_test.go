package kube_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

func TestTheInventoryGetsNoKeyThatTalosCannotRead(t *testing.T) {
	api := kubetest.Start(t)
	var patch []byte
	api.Mux.HandleFunc("PATCH /api/v1/namespaces/kube-system/configmaps/"+manifest.Inventory, func(w http.ResponseWriter, r *http.Request) {
		patch, _ = io.ReadAll(r.Body)
		kubetest.Reply(w, corev1.ConfigMap{})
	})
	var roles []manifest.ID
	for _, name := range []string{"system:reader", "my_role", "my role"} {
		roles = append(roles, manifest.ID{GroupKind: schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}, Name: name})
	}
	require.NoError(t, api.Client.EditInventory(t.Context(), roles, nil))
	require.JSONEq(t, `{"data": {"_system__reader_rbac.authorization.k8s.io_ClusterRole": ""}}`, string(patch))
}

func TestADeploymentsRolloutNamesItsOwnPodThatIsNotReady(t *testing.T) {
	api := kubetest.Start(t)
	app := map[string]string{"app": "web"}
	deployment := appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: app}}}
	api.Mux.HandleFunc("GET /apis/apps/v1/namespaces/default/deployments/web", func(w http.ResponseWriter, _ *http.Request) { kubetest.Reply(w, deployment) })
	for _, owner := range []string{"web-5d4f", "other-5d4f"} {
		pod := kubetest.Pod(owner+"-a", "w-1")
		pod.Labels, pod.OwnerReferences = app, []metav1.OwnerReference{{Kind: "ReplicaSet", Name: owner, Controller: new(true)}}
		api.Pods = append(api.Pods, pod)
	}
	blocker := func() string {
		id := manifest.ID{GroupKind: schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}, Namespace: "default", Name: "web"}
		rollout, err := api.Client.WorkloadRollout(t.Context(), id, manifest.Nodes{"w-1": true})
		require.NoError(t, err)
		return rollout.Blocker
	}
	require.Contains(t, blocker(), "pod web-5d4f-a is ")

	deployment.Status = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
	require.Empty(t, blocker())
}
