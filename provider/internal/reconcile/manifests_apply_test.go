package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// syncBench is a sync against an API that holds some objects and changes none.
type syncBench struct {
	*manifestSync
	t      *testing.T
	server *kubetest.API
	// refusal answers each apply of an object that has not been deleted.
	refusal *apierrors.StatusError
	// passing answer the first applies, one each.
	passing []*apierrors.StatusError
	// refusalAsNew answers a create, which otherwise finds that the object exists.
	refusalAsNew *apierrors.StatusError
	gone         []string
}

func parsed(t *testing.T, texts ...string) []*manifest.Object {
	objects, err := manifest.Parse(strings.Join(texts, "\n---\n"))
	require.NoError(t, err)
	return objects
}

// stored is an object whose UID is its name.
func stored(kind, name, metadata, rest string) string {
	return fmt.Sprintf("{%s, metadata: {name: %s, uid: %[2]s, %s}, %s}", kind, name, metadata, rest)
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{%s, name: %s, uid: %[2]s}]", kind, name)
}

const (
	aConfigMap  = "apiVersion: v1, kind: ConfigMap"
	aNamespace  = "apiVersion: v1, kind: Namespace"
	aClaim      = "apiVersion: v1, kind: PersistentVolumeClaim"
	aJob        = "apiVersion: batch/v1, kind: Job"
	aDaemonSet  = "apiVersion: apps/v1, kind: DaemonSet"
	aSet        = "apiVersion: apps/v1, kind: StatefulSet"
	aDatabase   = "apiVersion: a.example/v1, kind: Database"
	aTenant     = "apiVersion: a.example/v1, kind: Tenant"
	inNamespace = "namespace: default"
)

func newSyncBench(t *testing.T, live ...string) *syncBench {
	b := &syncBench{t: t, server: kubetest.Start(t)}
	b.serveKinds(map[string][]string{
		"v1": {"ConfigMap", "Service", "Namespace", "PersistentVolumeClaim", "PersistentVolume"}, "batch/v1": {"Job"}, "apps/v1": {"DaemonSet", "StatefulSet"},
		"apiextensions.k8s.io/v1": {"CustomResourceDefinition"}, "a.example/v1": {"Database", "Tenant"},
	}, parsed(t, live...))
	api, err := b.server.Client.Objects()
	require.NoError(t, err)
	step := plan.Step{Config: &cluster.Config{HasCNI: true}, Sync: plan.Sync{Prune: true, Recreate: true}}
	b.manifestSync = &manifestSync{step: step, client: b.server.Client, api: api}
	return b
}

func (b *syncBench) serveKinds(kinds map[string][]string, live []*manifest.Object) {
	reply := func(route string, value any) {
		b.server.Mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { kubetest.Reply(w, value) })
	}
	var groups metav1.APIGroupList
	for apiVersion, names := range kinds {
		version, _ := schema.ParseGroupVersion(apiVersion)
		root, served := "/api/v1", metav1.APIResourceList{GroupVersion: apiVersion}
		if version.Group != "" {
			root = "/apis/" + apiVersion
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: version.Group, Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: apiVersion, Version: "v1"}}})
		}
		for _, kind := range names {
			resource, _ := meta.UnsafeGuessKindToResource(version.WithKind(kind))
			namespaced := !strings.Contains(" Namespace PersistentVolume CustomResourceDefinition Tenant ", " "+kind+" ")
			served.APIResources = append(served.APIResources, metav1.APIResource{Name: resource.Resource, Kind: kind, Namespaced: namespaced})
			collection, items := path.Join(root, resource.Resource), []any{}
			if namespaced {
				collection = path.Join(root, "namespaces/default", resource.Resource)
			}
			for _, object := range live {
				if object.GetKind() == kind {
					items = append(items, object.Object)
					reply("GET "+collection+"/"+object.GetName(), object.Object)
				}
			}
			list := map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{"resourceVersion": "1"}, "items": items}
			if reply("GET "+collection, list); namespaced {
				reply("GET "+path.Join(root, resource.Resource), list)
			}
		}
		reply("GET "+root, served)
	}
	reply("GET /api", metav1.APIVersions{Versions: []string{"v1"}})
	reply("GET /apis", groups)
	b.server.Mux.HandleFunc("/", b.write)
}

func (b *syncBench) write(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	var refusal *apierrors.StatusError
	switch {
	case r.Method == http.MethodGet:
		refusal = apierrors.NewNotFound(schema.GroupResource{}, name)
	case r.Method == http.MethodPost:
		refusal = cmp.Or(b.refusalAsNew, apierrors.NewAlreadyExists(schema.GroupResource{}, name))
	case r.Method == http.MethodDelete:
		b.gone = append(b.gone, name)
	case len(b.passing) > 0:
		refusal, b.passing = b.passing[0], b.passing[1:]
	case len(b.gone) == 0 && name != "talos-native":
		refusal = b.refusal
	}
	if refusal == nil {
		kubetest.Reply(w, map[string]any{"apiVersion": "v1", "kind": "ConfigMap"})
		return
	}
	status := refusal.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	kubetest.Reply(w, status)
}

func (b *syncBench) applies(texts ...string) error {
	b.wanted.Objects = parsed(b.t, texts...)
	_, err := b.applyAll(b.t.Context())
	return err
}

func (b *syncBench) drops(texts ...string) {
	for _, object := range parsed(b.t, texts...) {
		_, err := b.drop(b.t.Context(), object)
		require.NoError(b.t, err)
	}
}

var immutable = apierrors.NewInvalid(schema.GroupKind{}, "a", field.ErrorList{field.Invalid(field.NewPath("spec"), "", "field is immutable")})

func TestAnObjectIsRecreatedOnlyForAFieldAndIfTheStepSaysSo(t *testing.T) {
	job := stored(aJob, "migrate", inNamespace, "")
	// A ValidatingAdmissionPolicy denies with the code of an invalid object.
	denied := &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Message: "no updates"}}},
	}}
	for name, c := range map[string]struct {
		refusal  *apierrors.StatusError
		recreate bool
		gone     []string
	}{
		"an immutable field":    {immutable, true, []string{"migrate"}},
		"a policy":              {denied, true, nil},
		"a step that is silent": {immutable, false, nil},
	} {
		b := newSyncBench(t, job)
		b.refusal, b.step.Sync.Recreate = c.refusal, c.recreate
		require.NoError(t, b.applies(job), name)
		require.Equal(t, c.gone, b.gone, name)
		require.Len(t, b.outdated, 1-len(c.gone), name)
	}
}

// The API server takes a Service's address, and an object's share of a quota, before
// it stores the object. Whoever creates the same one just then is refused.
func TestAnObjectThatTalosCreatesAtTheSameMomentFailsNoSync(t *testing.T) {
	t.Parallel()
	service := stored("apiVersion: v1, kind: Service", "kube-dns", inNamespace, "")
	allocated := apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "kube-dns", field.ErrorList{
		field.Invalid(field.NewPath("spec", "clusterIPs"), []string{"10.96.0.10"}, "failed to allocate IP 10.96.0.10: provided IP is already allocated"),
	})
	overQuota := apierrors.NewForbidden(schema.GroupResource{Resource: "services"}, "kube-dns", errors.New("exceeded quota: services"))
	b := newSyncBench(t)
	b.passing, b.wanted.Objects = []*apierrors.StatusError{allocated, overQuota}, parsed(t, service)
	applied, err := b.applyAll(t.Context())
	require.NoError(t, err)
	require.Empty(t, b.rejected)
	require.Equal(t, []manifest.ID{manifest.IDOf(b.wanted.Objects[0])}, applied)

	t.Log("An address that another Service has stays refused.")
	b.refusal, b.retried = allocated, refusalRetries-1
	require.NoError(t, b.applies(service))
	require.Len(t, b.rejected, 1)
	require.Contains(t, b.rejected[0], "already allocated")
}

// The API server takes up a CRD's new schema a moment after it has stored it.
func TestAnObjectThatMeetsTheOldSchemaOfItsCRDFailsNoSync(t *testing.T) {
	t.Parallel()
	b := newSyncBench(t)
	b.passing = []*apierrors.StatusError{apierrors.NewInternalError(errors.New("failed to create typed patch object: .spec.size: field not declared in schema"))}
	require.NoError(t, b.applies(stored(aDatabase, "orders", inNamespace, "spec: {size: 1}")))
	require.Empty(t, b.rejected)
}

func TestAChangeIsNotGivenUpBecauseAnAdmissionPluginIsNotReady(t *testing.T) {
	starting := apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("not yet ready to handle request"))
	agent := stored(aDaemonSet, "agent", inNamespace, "")
	b := newSyncBench(t, agent)
	b.refusal = starting
	require.ErrorContains(t, b.applies(agent), "not yet ready")

	b.refusal, b.refusalAsNew = immutable, starting
	require.ErrorContains(t, b.applies(agent), "not yet ready")
	require.Empty(t, b.outdated)
	require.Empty(t, b.rejected)
}

func TestAnObjectIsRejectedForItsNamespaceOnlyIfNoManifestMayBringThat(t *testing.T) {
	noNamespace := apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "default")
	settings := stored(aConfigMap, "settings", inNamespace, "")
	b := newSyncBench(t)
	b.refusal, b.retried = noNamespace, refusalRetries

	b.passing = []*apierrors.StatusError{apierrors.NewInternalError(errors.New("etcdserver: leader changed"))}
	require.ErrorContains(t, b.applies(stored(aNamespace, "default", "", ""), settings), "leader changed", "which is tried again")
	require.Empty(t, b.deferred)

	// Were the object only pending, the sync would prune the one that it replaces.
	b.step.Config.ExternalCloud, b.passing = true, []*apierrors.StatusError{apierrors.NewInternalError(errors.New("failed calling webhook"))}
	require.ErrorContains(t, b.applies(stored(aNamespace, "default", "", ""), settings), "not found")

	b.deferred, b.wanted.Missing = nil, []string{"https://127.0.0.1/operator.yaml"}
	require.NoError(t, b.applies(settings))
	require.Equal(t, []string{"ConfigMap default/settings: its namespace does not exist yet"}, b.deferred)
	require.Empty(t, b.rejected)

	b.wanted.Missing = nil
	require.NoError(t, b.applies(settings))
	require.Len(t, b.rejected, 1)
}

func TestAJobIsNotRecreatedWhileItsInitContainerRuns(t *testing.T) {
	job := stored(aJob, "migrate", inNamespace, "status: {active: 1, ready: 0}")
	b := newSyncBench(t, job)
	pod := kubetest.Pod("migrate-1", "w-1")
	pod.Labels = map[string]string{"batch.kubernetes.io/controller-uid": "migrate"}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	b.server.Pods, b.refusal = []corev1.Pod{pod}, immutable
	require.NoError(t, b.applies(job))
	require.Empty(t, b.gone)
	require.True(t, b.pending)

	b.server.Pods[0].Status.InitContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	require.NoError(t, b.applies(job))
	require.Equal(t, []string{"migrate"}, b.gone)
}

func TestNothingIsPrunedThatWouldTakeANamespaceOrAClaimAlong(t *testing.T) {
	database, tenant, plain := stored(aDatabase, "orders", inNamespace, ""), stored(aTenant, "shop", "", ""), stored(aConfigMap, "plain", inNamespace, "")
	b := newSyncBench(t, database, tenant, plain,
		stored(aSet, "orders-set", inNamespace+", "+ownedBy(aDatabase, "orders"), ""),
		stored(aClaim, "data-0", inNamespace+", "+ownedBy(aSet, "orders-set"), ""),
		stored(aNamespace, "shop-prod", ownedBy(aTenant, "shop"), ""))
	b.drops(database, tenant, plain)
	require.Equal(t, []string{"plain"}, b.gone)
	require.Equal(t, []string{"Database default/orders: PersistentVolumeClaim default/data-0 would go too", "Tenant shop: Namespace shop-prod would go too"}, b.spared)
}

func TestNothingIsPrunedWhileAWorkloadKeepsItsOldSpec(t *testing.T) {
	agent, settings := stored(aDaemonSet, "agent", inNamespace, "spec: {template: {}}"), stored(aConfigMap, "agent-v1", inNamespace, "")
	b := newSyncBench(t, agent, settings)
	b.refusal = immutable
	require.NoError(t, b.applies(agent))
	b.drops(settings)
	require.Empty(t, b.gone, "its pods may still mount that")
	require.True(t, b.pending)
}

func TestAWebhookThatNeedsTheCloudControllerFailsNoSync(t *testing.T) {
	database := stored(aDatabase, "orders", inNamespace, "")
	b := newSyncBench(t)
	b.refusal = apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q", "a.example"))
	require.ErrorContains(t, b.applies(database), "failed calling webhook")

	b.step.Config.ExternalCloud = true
	require.NoError(t, b.applies(database))
	require.Len(t, b.deferred, 1)
}

func TestAnObjectThatAwaitsANewVersionOfItsCRDIsSyncedAgain(t *testing.T) {
	b := newSyncBench(t, stored(aDatabase, "orders", inNamespace, ""))
	require.NoError(t, b.applies(stored("apiVersion: a.example/v2, kind: Database", "new", inNamespace, "")))
	require.False(t, b.pending, "Talos creates it")
	require.NoError(t, b.applies(stored("apiVersion: a.example/v2, kind: Database", "orders", inNamespace, "")))
	require.True(t, b.pending, "Talos changes no object")
}
