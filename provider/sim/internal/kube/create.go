package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

const inventoryAnnotation = "config.k8s.io/owning-inventory"

// CreateMissing is how Talos applies manifests: it creates what is absent, and
// never updates or deletes. With an inventory, as from Talos 1.13 on, it does
// not even create again what it once created.
func (s *Session) CreateMissing(ctx context.Context, objects []map[string]any, useInventory bool) error {
	client, err := dynamic.NewForConfig(s.config)
	if err != nil {
		return err
	}
	c := &creation{client: client, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.client.Discovery()))}
	if !useInventory {
		return c.createAll(ctx, objects)
	}

	inventory, err := s.inventory(ctx)
	if err != nil {
		return fmt.Errorf("error getting inventory: %w", err)
	}
	c.listed = map[string]string{}
	maps.Copy(c.listed, inventory.Data)
	if err = c.createAll(ctx, objects); maps.Equal(c.listed, inventory.Data) {
		return err
	}
	inventory.Data = c.listed
	_, updateErr := s.client.CoreV1().ConfigMaps(inventory.Namespace).Update(ctx, inventory, metav1.UpdateOptions{})
	return errors.Join(err, updateErr)
}

// creation is one pass over the manifests.
type creation struct {
	client dynamic.Interface
	mapper meta.RESTMapper
	// listed holds the inventory's keys. It is nil if there is no inventory.
	listed map[string]string
}

var errForeign = errors.New("unexpected foreign inventory annotation")

// createAll goes on past a malformed object. At any other error, such as a missing
// namespace, Talos stops, and writes an empty inventory.
func (c *creation) createAll(ctx context.Context, objects []map[string]any) error {
	var malformed []error
	for _, object := range namespacesFirst(objects) {
		err := c.create(ctx, object)
		if err == nil {
			continue
		}
		kind := object.GroupVersionKind()
		err = fmt.Errorf("error creating %s/%s/%s/%s: %w", kind.Group, kind.Version, kind.Kind, object.GetName(), err)
		if !meta.IsNoMatchError(err) && !errors.Is(err, errForeign) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsMethodNotSupported(err) {
			clear(c.listed)
			return err
		}
		malformed = append(malformed, err)
	}
	return errors.Join(malformed...)
}

func (c *creation) create(ctx context.Context, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		object.SetNamespace("")
	} else if object.GetNamespace() == "" {
		object.SetNamespace(metav1.NamespaceDefault)
	}

	name := object.GetName()
	if kind.Group == rbacv1.GroupName {
		name = strings.ReplaceAll(name, ":", "__")
	}
	key := fmt.Sprintf("%s_%s_%s_%s", object.GetNamespace(), name, kind.Group, kind.Kind)
	if _, ok := c.listed[key]; ok {
		return nil
	}

	resource := c.client.Resource(mapping.Resource).Namespace(object.GetNamespace())
	_, err = resource.Get(ctx, object.GetName(), metav1.GetOptions{})
	switch owner, annotated := object.GetAnnotations()[inventoryAnnotation]; {
	case !apierrors.IsNotFound(err):
	case c.listed == nil:
		if _, err = resource.Create(ctx, object, metav1.CreateOptions{FieldManager: constants.KubernetesFieldManagerName}); apierrors.IsAlreadyExists(err) {
			return nil
		}
	case annotated && owner != constants.KubernetesBootstrapManifestsInventoryName:
		return errForeign
	default:
		// What a later apply by the same manager leaves out is then removed.
		_ = unstructured.SetNestedField(object.Object, constants.KubernetesBootstrapManifestsInventoryName, "metadata", "annotations", inventoryAnnotation)
		_, err = resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: constants.KubernetesFieldManagerName})
	}
	if err == nil && c.listed != nil {
		c.listed[key] = ""
	}
	return err
}

func (s *Session) inventory(ctx context.Context) (*corev1.ConfigMap, error) {
	configMaps := s.client.CoreV1().ConfigMaps(constants.KubernetesInventoryNamespace)

	inventory, err := configMaps.Get(ctx, constants.KubernetesBootstrapManifestsInventoryName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return configMaps.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: constants.KubernetesBootstrapManifestsInventoryName},
		}, metav1.CreateOptions{})
	}
	return inventory, err
}

// namespacesFirst returns copies, with what others depend on at the front.
func namespacesFirst(objects []map[string]any) []*unstructured.Unstructured {
	var copies []*unstructured.Unstructured
	for _, object := range objects {
		copies = append(copies, (&unstructured.Unstructured{Object: object}).DeepCopy())
	}

	rank := map[string]int{"Namespace": -2, "CustomResourceDefinition": -1}
	slices.SortStableFunc(copies, func(a, b *unstructured.Unstructured) int { return rank[a.GetKind()] - rank[b.GetKind()] })
	return copies
}
