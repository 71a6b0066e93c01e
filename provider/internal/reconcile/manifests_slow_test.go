//go:build slow

package reconcile_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// inline is a patch with these objects as an inline manifest.
func inline(objects ...string) string {
	contents, _ := json.Marshal(strings.Join(objects, "\n---\n"))
	return fmt.Sprintf("cluster: {inlineManifests: [{name: mine, contents: %s}]}", contents)
}

// kubeObject is the YAML of an object in the namespace default, unless its name has another.
func kubeObject(apiVersion, kind, name, rest string) string {
	namespace, name, found := strings.Cut(name, "/")
	if !found {
		namespace, name = "default", namespace
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %q}, %s}", apiVersion, kind, name, namespace, rest)
}

func configMap(name, data string) string {
	return kubeObject("v1", "ConfigMap", name, "data: {"+data+"}")
}

func definition(group, version, kind string) string {
	plural := strings.ToLower(kind) + "s"
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s, annotations: {api-approved.kubernetes.io: unapproved}},
		spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[4]s},
		versions: [{name: %[3]s, served: true, storage: true, deprecated: true, schema: {openAPIV3Schema: {type: object}}}]}}`, plural, group, version, kind)
}

func daemonSet(name, metadata string) string {
	return kubeObject("apps/v1", "DaemonSet", name, `spec: {selector: {matchLabels: {app: agent}},
		template: {metadata: {labels: {app: agent}, `+metadata+`}, spec: {tolerations: [{operator: Exists}], containers: [{name: a, image: a}]}}}`)
}

var (
	kubeProxy = kubeObject("apps/v1", "DaemonSet", "kube-system/kube-proxy", "")
	inventory = configMap("kube-system/talos-bootstrap-manifests-inventory", "")
)

func (w *world) collectionOf(text string) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	w.t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(w.t, yaml.Unmarshal([]byte(text), object))
	config, err := w.RESTConfig()
	require.NoError(w.t, err)
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return dynamic.NewForConfigOrDie(config).Resource(resource).Namespace(object.GetNamespace()), object
}

// live reads the cluster's namesake of an object, or gives nil.
func (w *world) live(text string) *unstructured.Unstructured {
	w.t.Helper()
	api, object := w.collectionOf(text)
	live, err := api.Get(w.Context(), object.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(w.t, err)
	require.Nil(w.t, live.GetDeletionTimestamp(), text)
	return live
}

// applyAs waits out the moment in which a new CRD is not served yet.
func (w *world) applyAs(manager, text string) {
	w.t.Helper()
	api, object := w.collectionOf(text)
	w.WaitFor("the kind of "+text, func() bool {
		_, err := api.Apply(w.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: manager, Force: true})
		require.True(w.t, err == nil || apierrors.IsNotFound(err), err)
		return err == nil
	})
}

func (w *world) requireSaid(phrases ...string) {
	w.t.Helper()
	for _, phrase := range phrases {
		require.Contains(w.t, w.said.String(), phrase)
	}
}

// The steps build on one another, since each cluster costs an API server.
func TestManifestsAreSyncedAsFarAsTheyAreOurs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{})
	w.spec.KubernetesVersion = version(t, "v1.34.4")
	job := func(name, image string) string {
		return kubeObject("batch/v1", "Job", name, "spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: "+image+"}]}}}")
	}
	claim := func(name, mode string) string {
		return kubeObject("v1", "PersistentVolumeClaim", name, "spec: {accessModes: ["+mode+"], resources: {requests: {storage: 1Gi}}}")
	}
	var (
		namespace = kubeObject("v1", "Namespace", "/apps", "")
		widgets   = definition("example.com", "v1", "Widget")
		database  = kubeObject("example.com/v1", "Widget", "database", "")
		handed    = configMap("handed-over", "by: talos")
		spared    = []string{namespace, widgets, database, claim("data", "ReadWriteOnce"), handed}
	)

	t.Log("A create fails for what the API rejects.")
	w.spec.ControlPlanePatches = patches(inline(append(spared,
		kubeObject("v1", "Service", "web", "spec: {ports: [{port: 70000}]}"),
		kubeObject("v1", "Secret", "login", "stringData: {password: [hunter2]}"),
		kubeObject("apps/v1beta1", "Deployment", "old", ""),
		kubeObject("monitoring.example/v1", "Monitor", "later", ""),
		configMap("helm", "by: talos"), configMap("flux", "by: talos"), configMap("plain", "colour: red, extra: x"), configMap("dropped", ""),
		job("install", "one"), claim("kept", "ReadWriteOnce"), daemonSet("kube-system/agent", ""),
	)...))
	failure := w.upFails("Service default/web: ", "spec.ports[0].port: Invalid value: 70000: must be between 1 and 65535",
		"Secret default/login: it has an unknown field, or a value of the wrong type", "Deployment default/old: it serves no kind Deployment in apps/v1beta1")
	require.NotContains(t, failure+w.said.String(), "hunter2")
	require.NotContains(t, failure, "Monitor")
	w.requireSaid("Monitor default/later: there is no CRD for it")
	require.NotNil(t, w.live(job("install", "")), "the rest is created")

	w.applyAs("helm", `{apiVersion: v1, kind: ConfigMap, metadata: {name: helm, namespace: default, annotations: {meta.helm.sh/release-name: r}}, data: {by: helm}}`)
	w.applyAs("kustomize-controller", configMap("flux", "by: flux"))
	w.applyAs("kustomize-controller", handed)
	w.applyAs("test", database)
	w.applyAs("operator", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}},
		metadata: {name: database-0, namespace: default, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: database, uid: %s}]}}`, w.live(database).GetUID()))
	oldJob, oldClaim := w.live(job("install", "")).GetUID(), w.live(claim("kept", "")).GetUID()
	w.spec.ControlPlanePatches = patches("cluster: {proxy: {disabled: true}}", inline(
		configMap("helm", "by: talos"), configMap("flux", "by: talos"), configMap("plain", "colour: blue"),
		job("install", "two"), claim("kept", "ReadWriteMany"), daemonSet("kube-system/agent", "annotations: {release: two}")))
	require.NotContains(t, w.preview().Text, "delete")
	require.Contains(t, w.preview().Text, "may recreate a Job")
	w.mustUp()

	t.Log("What Helm or Flux has taken over is left alone, and named.")
	require.Equal(t, map[string]any{"by": "helm"}, w.live(configMap("helm", "")).Object["data"])
	require.Equal(t, map[string]any{"by": "flux"}, w.live(configMap("flux", "")).Object["data"])
	w.requireSaid("ConfigMap default/helm: Helm has taken it over", "ConfigMap default/flux: Flux has taken it over")

	t.Log("An immutable field recreates a Job and keeps a claim, and the rest is synced.")
	require.NotEqual(t, oldJob, w.live(job("install", "")).GetUID())
	require.Contains(t, fmt.Sprint(w.live(job("install", "")).Object["spec"]), "image:two")
	require.Equal(t, oldClaim, w.live(claim("kept", "")).GetUID())
	w.requireSaid("PersistentVolumeClaim default/kept (spec): making it anew could stop pods or lose data")
	require.Equal(t, map[string]any{"colour": "blue"}, w.live(configMap("plain", "")).Object["data"])

	t.Log("A changed DaemonSet is waited for.")
	require.Subset(t, w.live(daemonSet("kube-system/agent", "")).Object["status"],
		map[string]any{"observedGeneration": int64(2), "updatedNumberScheduled": int64(1), "numberAvailable": int64(1)})

	t.Log("What was dropped is named, and stays.")
	require.Regexp(t, `(?s)still in the cluster:.*ConfigMap default/dropped.*DaemonSet kube-system/kube-proxy.*set pruneManifests`, w.said.String())
	require.NotNil(t, w.live(kubeProxy))
	require.Contains(t, w.live(inventory).Object["data"], "kube-system_kube-proxy_apps_DaemonSet")
	w.requireSaid("Namespace apps: all the objects in it would go too", "Widget default/database: PersistentVolumeClaim default/database-0 would go too")

	t.Log("pruneManifests deletes it, and never data or another tool's objects.")
	// As if talosctl had listed them again.
	w.applyAs("test", configMap("kube-system/talos-bootstrap-manifests-inventory", `_apps__Namespace: "", default_data__PersistentVolumeClaim: "",
			_widgets.example.com_apiextensions.k8s.io_CustomResourceDefinition: "", default_database_example.com_Widget: "", default_handed-over__ConfigMap: ""`))
	w.spec.PruneManifests = true
	require.Contains(t, w.preview().Text, "and delete their objects that the config no longer holds")
	w.mustUp()
	for _, text := range []string{kubeProxy, configMap("dropped", ""), kubeObject("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "/kube-proxy", "")} {
		require.Nil(t, w.live(text), text)
	}
	for _, text := range spared {
		require.NotNil(t, w.live(text), text)
	}
	listed := w.live(inventory).Object["data"]
	require.Contains(t, listed, "default_plain__ConfigMap")
	for _, key := range []string{"kube-system_kube-proxy_apps_DaemonSet", "_apps__Namespace", "default_handed-over__ConfigMap"} {
		require.NotContains(t, listed, key)
	}

	t.Log("An object of a removed API stops an upgrade before its first change.")
	// The simulator's API server has lost this API, so a CRD stands in for it.
	w.applyAs("test", definition("storagemigration.k8s.io", "v1alpha1", "StorageVersionMigration"))
	w.applyAs("test", kubeObject("storagemigration.k8s.io/v1alpha1", "StorageVersionMigration", "secrets", ""))
	w.spec.KubernetesVersion = version(t, "v1.35.2")
	w.upIsRefused("Kubernetes 1.35 cannot read these objects", "StorageVersionMigration default/secrets (storagemigration.k8s.io/v1alpha1)")
	w.requireSaid("clients have asked for APIs that Kubernetes 1.35 has removed:\n  storagemigration.k8s.io/v1alpha1 storageversionmigrations")
}
