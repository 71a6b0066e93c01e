//go:build faults

package hetzner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func fromYAML[T any](t *testing.T, text string) *T {
	var object T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &object))
	return &object
}

func TestAVolumeFollowsItsPodThroughAnUpgradeAndARollAndOutlastsTheCluster(t *testing.T) {
	t.Parallel()
	cloud := hetznertest.Start(t, hetzner.Options{})
	e, ctx := newEngine(t, cloud), t.Context()
	e.whole = true
	up := func(serverType, csi string, others ...string) error {
		return e.up(append(others, "kubernetesVersion: v1.35.2", "csi: "+csi, `workerPools: {a: {count: 1, serverType: `+serverType+`}}`)...)
	}
	const older, encrypted = "talosVersion: v1.13.8", `{enabled: true, encryptionPassphrase: sesame}`
	require.NoError(t, up("cx23", `{enabled: true}`, older))
	kube := cloud.Sim.Kubernetes()

	t.Log("A driver that nothing uses can go, and its class can take a passphrase.")
	require.NoError(t, up("cx23", `{enabled: false}`, older))
	_, err := kube.StorageV1().CSIDrivers().Get(ctx, "csi.hetzner.cloud", metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), err)
	require.NoError(t, up("cx23", `{enabled: true}`, older))
	require.NoError(t, up("cx23", encrypted, older))

	claims, workloads := kube.CoreV1().PersistentVolumeClaims("default"), kube.AppsV1().Deployments("default")
	_, err = claims.Create(ctx, fromYAML[corev1.PersistentVolumeClaim](t, `{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`), metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = workloads.Create(ctx, fromYAML[appsv1.Deployment](t, `{metadata: {name: db}, spec: {selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}},
  spec: {containers: [{name: db, image: db}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}}}`), metav1.CreateOptions{})
	require.NoError(t, err)
	onWorker := func() (id int64) {
		worker := serverIDs(t, cloud)["a-1"]
		cloud.Sim.WaitFor("the one volume to be attached to the worker", func() bool {
			volumes, _ := cloud.Owner.Volume.All(ctx)
			if len(volumes) == 1 && volumes[0].Server != nil && volumes[0].Server.ID == worker && volumes[0].Labels["talos-native/cluster"] == e.names("Sweep")[0] {
				id = volumes[0].ID
			}
			return id != 0
		})
		return id
	}
	volume := onWorker()

	require.ErrorContains(t, up("cx23", `{enabled: true, encryptionPassphrase: other}`, older), "csi.encryptionPassphrase: only the present one opens pvc-")
	require.ErrorContains(t, up("cx23", `{enabled: false}`, older), "the volumes of default/data")
	require.ErrorContains(t, up("cx23", encrypted, older, "location: nbg1"), "(claim default/data) in fsn1")

	require.NoError(t, up("cx23", encrypted))
	require.Equal(t, volume, onWorker())
	require.NoError(t, up("cx33", encrypted))
	require.Equal(t, volume, onWorker())
	cloud.Sim.RequireNoViolations()

	t.Log("A destroy deletes the program's claims first.")
	require.NoError(t, workloads.Delete(ctx, "db", metav1.DeleteOptions{}))
	require.NoError(t, claims.Delete(ctx, "data", metav1.DeleteOptions{}))
	cloud.Sim.WaitFor("the claim to go", func() bool {
		_, err := claims.Get(ctx, "data", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	require.NoError(t, e.destroy())
	require.Len(t, cloud.Held(), 1)
	require.Len(t, cloud.Held()["volumes"], 1)
}

func TestARenamedControlPlaneAloneServesALoadBalancerUnderTheManagersOwnRole(t *testing.T) {
	t.Parallel()
	cloud := hetznertest.Start(t, hetzner.Options{})
	e, ctx := newEngine(t, cloud), t.Context()
	e.whole = true
	const named = `controlPlane: {count: 1, serverType: cx23, patches: [{apiVersion: v1alpha1, kind: HostnameConfig, hostname: solo}]}`
	require.NoError(t, e.up(named))
	kube := cloud.Sim.Kubernetes()

	t.Log("An update takes away the binding that earlier releases made.")
	bindings := kube.RbacV1().ClusterRoleBindings()
	_, err := bindings.Create(ctx, fromYAML[rbacv1.ClusterRoleBinding](t, `{metadata: {name: "system:hcloud-cloud-controller-manager", labels: {app.kubernetes.io/managed-by: talos-native}},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: kube-system, name: hcloud-cloud-controller-manager}]}`), metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, e.up(named, `patches: [{cluster: {allowSchedulingOnControlPlanes: true}}]`, `cloudControllerManager: {env: {HCLOUD_DEBUG: "false"}}`))
	all, err := bindings.List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	var roles []string
	for _, binding := range all.Items {
		if slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return strings.HasPrefix(subject.Name, "hcloud-") }) {
			roles = append(roles, binding.RoleRef.Name)
		}
	}
	require.Equal(t, []string{"system:hcloud-cloud-controller-manager"}, roles)

	addBalancer(t, cloud, "mine", map[string]string{"team": "shop"}, nil)
	services := kube.CoreV1().Services("default")
	for _, name := range []string{"mine", "kept-by-none", "dropped"} {
		_, err = services.Create(ctx, fromYAML[corev1.Service](t, fmt.Sprintf(
			`{metadata: {name: %s, annotations: {load-balancer.hetzner.cloud/name: %[1]s}}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`, name)), metav1.CreateOptions{})
		require.NoError(t, err)
		var balancer *hcloud.LoadBalancer
		cloud.Sim.WaitFor(name+" to have a target", func() bool {
			balancer, _, _ = cloud.Owner.LoadBalancer.GetByName(ctx, name)
			return balancer != nil && len(balancer.Targets) > 0
		})
		require.Equal(t, serverIDs(t, cloud)["cp-1"], balancer.Targets[0].Server.Server.ID)
	}
	require.NoError(t, services.Delete(ctx, "dropped", metav1.DeleteOptions{}))
	cloud.Sim.WaitFor("the Service to go", func() bool {
		_, err := services.Get(ctx, "dropped", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})

	require.NoError(t, e.destroy())
	require.Equal(t, map[string][]string{"loadBalancers": {"mine"}}, cloud.Held())
}
