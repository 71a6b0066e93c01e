package manifest

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// tools are those that keep objects as they want them, and so would fight a sync.
// Flux comes first, since its Helm releases bear Helm's annotation too.
var tools = []struct {
	name string
	// keys are the labels or annotations that the tool puts on what it owns. The
	// label managed-by is none, since `helm template` writes it as well.
	keys, managers []string
}{
	{"Flux", []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}, []string{"kustomize-controller", "helm-controller"}},
	{"Helm", []string{"meta.helm.sh/release-name"}, []string{"helm"}},
	{"Argo CD", []string{"argocd.argoproj.io/tracking-id"}, []string{"argocd-controller"}},
}

// TakenBy names whoever has taken an object over, or is empty. wanted is the
// object in its manifest, and nil if that has dropped it.
func TakenBy(live, wanted *Object) string {
	if wanted == nil {
		wanted = &Object{}
	}
	writers := otherWriters(live)
	// Helm's library writes under the name of the program that embeds it.
	embedded := slices.ContainsFunc(writers, func(writer string) bool {
		return strings.Contains(writer, "helm") || strings.HasPrefix(writer, "pulumi")
	})
	for _, tool := range tools {
		// A manifest may set a tool's key itself, so that the tool can adopt the
		// object later. That is no takeover until the tool has written.
		keyed := slices.ContainsFunc(tool.keys, func(key string) bool {
			return metadata(live, key) != "" && (metadata(live, key) != metadata(wanted, key) || embedded)
		})
		if keyed || slices.ContainsFunc(tool.managers, func(manager string) bool { return slices.Contains(writers, manager) }) {
			return tool.name
		}
	}
	if inventory := live.GetAnnotations()[inventoryAnnotation]; inventory != "" && inventory != Inventory {
		return "the inventory " + inventory
	}
	if owner := metav1.GetControllerOf(live); owner != nil && metav1.GetControllerOf(wanted) == nil {
		return owner.Kind + " " + owner.Name
	}
	return ""
}

func metadata(object *Object, key string) string {
	return object.GetLabels()[key] + object.GetAnnotations()[key]
}

// otherWriters lists who else has set a field of an object, its status and the
// bookkeeping of Kubernetes's own controllers aside.
func otherWriters(live *Object) (writers []string) {
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource != "status" && entry.Manager != Manager && entry.Manager != "kube-controller-manager" {
			writers = append(writers, entry.Manager)
		}
	}
	return writers
}

// otherApplier names a tool that declares an object too, as the rest of a Pulumi program
// does once the object has moved there. That is no takeover, since it may set one field only.
func otherApplier(live *Object) string {
	for _, entry := range live.GetManagedFields() {
		applies := entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "kubectl-client-side-apply" || strings.HasPrefix(entry.Manager, "pulumi")
		if applies && entry.Subresource == "" && entry.Manager != Manager {
			return entry.Manager
		}
	}
	return ""
}

var (
	containers = []schema.GroupKind{{Kind: "Namespace"}, {Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}}
	volumes    = []schema.GroupKind{{Kind: "PersistentVolumeClaim"}, {Kind: "PersistentVolume"}}
)

// NeverPruned lists the kinds that hold data or other objects.
func NeverPruned() []schema.GroupKind { return slices.Concat(volumes, containers) }

// WhyNotPrune says why an object that the config has dropped must never be deleted,
// or is empty.
func WhyNotPrune(live *Object) string {
	if tool := TakenBy(live, nil); tool != "" {
		return tool + " has taken it over"
	}
	switch kind := IDOf(live).GroupKind; {
	case slices.Contains(containers, kind):
		return "all the objects in it would go too"
	case slices.Contains(volumes, kind):
		return "its data would go too"
	}
	if other := otherApplier(live); other != "" {
		return other + " applies it too"
	}
	// Talos also lists an object that it found to be there already. One with no
	// fields, as many a ServiceAccount is, has no manager and nothing to lose.
	applied := slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == Manager })
	if !applied && len(live.GetManagedFields()) > 0 && live.GetAnnotations()[inventoryAnnotation] != Inventory {
		return "it did not come from a manifest"
	}
	return ""
}

// recreatable are the kinds of which the manifest says all, and without which, for
// a moment, nothing that runs is stopped.
var recreatable = []string{
	"Job.batch", "ConfigMap", "Secret", "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io",
	"StorageClass.storage.k8s.io", "PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io", "IngressClass.networking.k8s.io",
}

// WhyNotRecreate says what would be lost if an object were deleted and made anew,
// or is empty. passing is set if the reason will go away by itself.
func WhyNotRecreate(live *Object) (reason string, passing bool) {
	// Not status.active, which also counts a pod whose image cannot be pulled.
	running, _, _ := unstructured.NestedInt64(live.Object, "status", "ready")
	secretType, _, _ := unstructured.NestedString(live.Object, "type")
	switch writers := otherWriters(live); {
	case !slices.Contains(recreatable, IDOf(live).GroupKind.String()), secretType == "kubernetes.io/service-account-token":
		return "making it anew could stop pods or lose data", false
	case len(writers) > 0:
		return "what " + writers[0] + " has written to it would be lost", false
	case len(live.GetFinalizers()) > 0:
		return "it has a finalizer", false
	case running > 0:
		return "it is still running", true
	}
	return "", false
}
