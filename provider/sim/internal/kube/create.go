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
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.client.Discovery()))

	inventory := &corev1.ConfigMap{}
	if useInventory {
		if inventory, err = s.inventory(ctx); err != nil {
			return err
		}
	}
	listed := map[string]string{}
	maps.Copy(listed, inventory.Data)

	var errs []error
	for _, object := range namespacesFirst(objects) {
		kind := object.GroupVersionKind()
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			object.SetNamespace("")
		} else if object.GetNamespace() == "" {
			object.SetNamespace(metav1.NamespaceDefault)
		}

		key := fmt.Sprintf("%s_%s_%s_%s", object.GetNamespace(), strings.ReplaceAll(object.GetName(), ":", "__"), kind.Group, kind.Kind)
		if _, ok := listed[key]; ok {
			continue
		}

		resource := client.Resource(mapping.Resource).Namespace(object.GetNamespace())
		if !useInventory {
			_, err = resource.Create(ctx, object, metav1.CreateOptions{FieldManager: constants.KubernetesFieldManagerName})
		} else if _, err = resource.Get(ctx, object.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			// What a later apply by the same manager leaves out is then removed.
			_ = unstructured.SetNestedField(object.Object, inventory.Name, "metadata", "annotations", inventoryAnnotation)
			_, err = resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: constants.KubernetesFieldManagerName})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			errs = append(errs, err)
			continue
		}
		listed[key] = ""
	}

	if useInventory && len(listed) != len(inventory.Data) {
		inventory.Data = listed
		_, err := s.client.CoreV1().ConfigMaps(inventory.Namespace).Update(ctx, inventory, metav1.UpdateOptions{})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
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
