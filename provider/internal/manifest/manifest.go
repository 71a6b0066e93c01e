// Package manifest decides what a sync of Talos's manifests may do to an object,
// and when a workload has rolled out. It is pure.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

const (
	// Manager is the field manager under which Talos and talosctl apply manifests.
	// Sharing it lets a field that was dropped from one go away.
	Manager = constants.KubernetesFieldManagerName
	// Inventory is the ConfigMap in kube-system in which they list the objects.
	Inventory = constants.KubernetesBootstrapManifestsInventoryName

	inventoryAnnotation = "config.k8s.io/owning-inventory"
)

// ID names an object, whatever its version.
type ID struct {
	schema.GroupKind
	Namespace, Name string
}

// IDOf names an object.
func IDOf(object *Object) ID {
	return ID{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

func (id ID) String() string {
	return id.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

// Valid reports whether the API can be asked about an object of this name.
func (id ID) Valid() bool {
	return id.Name != "" && len(content.IsPathSegmentName(id.Name))+len(content.IsPathSegmentName(id.Namespace)) == 0
}

// Key is the object's key in the inventory, which may hold no colon.
func (id ID) Key() string {
	name := id.Name
	if id.Group == rbacv1.GroupName {
		name = strings.ReplaceAll(name, ":", "__")
	}
	return strings.Join([]string{id.Namespace, name, id.Group, id.Kind}, "_")
}

// ParseKey reads what Key wrote. Only the name can hold an underscore.
func ParseKey(key string) (ID, bool) {
	parts := strings.Split(key, "_")
	last := len(parts) - 1
	if last < 3 {
		return ID{}, false
	}
	name := strings.ReplaceAll(strings.Join(parts[1:last-1], "_"), "__", ":")
	id := ID{schema.GroupKind{Group: parts[last-1], Kind: parts[last]}, parts[0], name}
	return id, id.Valid()
}

// Mark annotates an object as talosctl expects. Talos set the annotation as the
// same manager, so an apply without it would remove it.
func Mark(object *Object) {
	if object.GetAnnotations()[inventoryAnnotation] != "" {
		return
	}
	// Not through SetAnnotations, which would drop a map that the API server must reject.
	if annotations, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations"); annotations == nil {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations")
	}
	_ = unstructured.SetNestedField(object.Object, Inventory, "metadata", "annotations", inventoryAnnotation)
}

// Parse reads a manifest as Talos does: YAML documents, each an object or a list
// of them. Its error quotes nothing, since a manifest may hold secrets.
func Parse(text string) (objects []*Object, err error) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for number := 1; ; number++ {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("its document %d is not valid YAML", number)
		}
		if raw := string(document.Raw); raw == "" || raw == "null" || raw == "{}" {
			continue
		}
		object := &Object{}
		if err = object.UnmarshalJSON(document.Raw); err == nil && object.IsList() {
			err = object.EachListItem(func(item runtime.Object) error {
				objects = append(objects, item.(*Object))
				return nil
			})
		} else {
			objects = append(objects, object)
		}
		if err != nil {
			return nil, fmt.Errorf("its document %d is not a Kubernetes object with a kind", number)
		}
	}
}

// Distinct gives each object once, as it is last given, with the labels and
// annotations of all. Many manifests declare one Namespace, and only one of them
// may say how privileged its pods are.
func Distinct(objects []*Object) (distinct []*Object) {
	index := map[ID]int{}
	for _, object := range objects {
		i, repeated := index[IDOf(object)]
		if !repeated {
			index[IDOf(object)], distinct = len(distinct), append(distinct, object)
			continue
		}
		for _, field := range []string{"labels", "annotations"} {
			earlier, _, _ := unstructured.NestedStringMap(distinct[i].Object, "metadata", field)
			if later, _, err := unstructured.NestedStringMap(object.Object, "metadata", field); err == nil && len(earlier) > 0 {
				maps.Copy(earlier, later)
				_ = unstructured.SetNestedStringMap(object.Object, earlier, "metadata", field)
			}
		}
		distinct[i] = object
	}
	return distinct
}

// List is what a control plane's config asks for.
type List struct {
	Objects []*Object
	// Broken says what is wrong with each inline manifest that cannot be read.
	Broken []string
	// Missing holds the URLs that Talos has not downloaded, or could not read.
	Missing []string
}
