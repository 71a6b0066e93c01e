package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

func object(t *testing.T, kind, metadata string, more ...string) *manifest.Object {
	t.Helper()
	text := "{" + kind + ", metadata: {name: a, " + metadata + "}"
	for _, field := range more {
		text += ", " + field
	}
	objects, err := manifest.Parse(text + "}")
	require.NoError(t, err)
	return objects[0]
}

const (
	configMap = "apiVersion: v1, kind: ConfigMap"
	job       = "apiVersion: batch/v1, kind: Job"
	byTalos   = "managedFields: [{manager: talos}]"
)

func TestKeysAreThoseOfTalosctl(t *testing.T) {
	for key, name := range map[string]string{
		"kube-system_kube-proxy_apps_DaemonSet":                  "DaemonSet kube-system/kube-proxy",
		"_system__coredns_rbac.authorization.k8s.io_ClusterRole": "ClusterRole system:coredns",
		"a_my_role_rbac.authorization.k8s.io_Role":               "Role a/my_role",
		"_apps__Namespace": "Namespace apps",
	} {
		id, ok := manifest.ParseKey(key)
		require.True(t, ok, key)
		require.Equal(t, name, id.String())
		require.Equal(t, key, id.Key())
	}
	_, ok := manifest.ParseKey("a_b")
	require.False(t, ok)
}

func TestAManifestIsReadAsTalosReadsIt(t *testing.T) {
	objects, err := manifest.Parse("# nothing\n---\n{apiVersion: v1, kind: List, items: [{kind: A}, {kind: B}]}\n---\n{}\n---\nkind: C\n")
	require.NoError(t, err)
	require.Len(t, objects, 3)

	_, err = manifest.Parse("kind: A\n---\npassword: [hunter2\n")
	require.EqualError(t, err, "its document 2 is not valid YAML")
	_, err = manifest.Parse("password: hunter2")
	require.EqualError(t, err, "its document 1 is not a Kubernetes object with a kind")
}

func TestAnObjectThatIsGivenTwiceKeepsTheLabelsOfBoth(t *testing.T) {
	objects := manifest.Distinct([]*manifest.Object{object(t, configMap, "labels: {a: x, b: x}"), object(t, job, ""), object(t, configMap, "labels: {b: z}")})
	require.Len(t, objects, 2)
	require.Equal(t, map[string]string{"a": "x", "b": "z"}, objects[0].GetLabels())
}

func TestWhoHasTakenAnObjectOver(t *testing.T) {
	const release = "annotations: {meta.helm.sh/release-name: r}"
	for name, c := range map[string]struct{ live, wanted, by string }{
		"helm template alone":          {"labels: {app.kubernetes.io/managed-by: Helm}", "", ""},
		"an edit with kubectl":         {"managedFields: [{manager: kubectl-edit}]", "", ""},
		"a Helm release":               {release, "", "Helm"},
		"ready for Helm":               {release + ", " + byTalos, release, ""},
		"ready for Helm, then adopted": {release + ", managedFields: [{manager: helm}]", release, "Helm"},
		"adopted by Helm's library":    {release + ", managedFields: [{manager: pulumi-resource-kubernetes}]", release, "Helm"},
		"a Kustomization":              {"labels: {kustomize.toolkit.fluxcd.io/name: apps}", "", "Flux"},
		"a HelmRelease":                {release + ", managedFields: [{manager: helm-controller}]", "", "Flux"},
		"only a status from Flux":      {"managedFields: [{manager: kustomize-controller, subresource: status}]", "", ""},
		"an Application":               {"annotations: {argocd.argoproj.io/tracking-id: x}", "", "Argo CD"},
		"another inventory":            {"annotations: {config.k8s.io/owning-inventory: kpt}", "", "the inventory kpt"},
		"an operator":                  {"ownerReferences: [{kind: Installation, name: default, controller: true}]", "", "Installation default"},
	} {
		require.Equal(t, c.by, manifest.TakenBy(object(t, configMap, c.live), object(t, configMap, c.wanted)), name)
	}
}

func TestWhatIsNeverPruned(t *testing.T) {
	require.Empty(t, manifest.WhyNotPrune(object(t, configMap, byTalos)))
	require.Empty(t, manifest.WhyNotPrune(object(t, configMap, "managedFields: [{manager: talos, operation: Apply}, {manager: kubectl-edit, operation: Update}]")))
	for _, live := range []*manifest.Object{
		object(t, "apiVersion: v1, kind: Namespace", byTalos),
		object(t, "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition", byTalos),
		object(t, "apiVersion: v1, kind: PersistentVolumeClaim", byTalos),
		object(t, "apiVersion: v1, kind: PersistentVolume", byTalos),
		object(t, configMap, byTalos+", annotations: {meta.helm.sh/release-name: r}"),
		object(t, configMap, "managedFields: [{manager: kubectl-create}]"),
		object(t, configMap, "managedFields: [{manager: talos}, {manager: pulumi-kubernetes-1a2b3c4d, operation: Apply}]"),
		object(t, configMap, "managedFields: [{manager: talos}, {manager: pulumi-kubernetes, operation: Update}]"),
		object(t, configMap, "managedFields: [{manager: talos}, {manager: kubectl-client-side-apply, operation: Update}]"),
	} {
		require.NotEmpty(t, manifest.WhyNotPrune(live), live)
	}
}

func TestWhatIsRecreated(t *testing.T) {
	for name, c := range map[string]struct {
		live    *manifest.Object
		reason  string
		passing bool
	}{
		"a Job that cannot start": {live: object(t, job, byTalos, "status: {active: 1, ready: 0}")},
		"a Job at work":           {object(t, job, byTalos, "status: {active: 1, ready: 1}"), "it is still running", true},
		"a Secret with more data": {live: object(t, "apiVersion: v1, kind: Secret", "managedFields: [{manager: vault}]"), reason: "what vault has written to it would be lost"},
		"a finalizer":             {live: object(t, configMap, "finalizers: [a/b]"), reason: "it has a finalizer"},
		"a DaemonSet":             {live: object(t, "apiVersion: apps/v1, kind: DaemonSet", byTalos), reason: "making it anew could stop pods or lose data"},
		"a custom kind named Job": {live: object(t, "apiVersion: a.example/v1, kind: Job", byTalos), reason: "making it anew could stop pods or lose data"},
	} {
		reason, passing := manifest.WhyNotRecreate(c.live)
		require.Equal(t, c.reason, reason, name)
		require.Equal(t, c.passing, passing, name)
	}
}
