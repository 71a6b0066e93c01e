package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

// TalosManager is the field manager under which Talos and talosctl apply
// manifests. Sharing it lets a field that was dropped from one go away.
const TalosManager = "talos"

// The ConfigMap in kube-system that records the last sync of Talos's manifests.
const (
	syncRecord = "talos-native"
	syncKey    = "manifests"
)

func (c *Client) syncedManifests(ctx context.Context) (string, error) {
	record, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, syncRecord, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return record.Data[syncKey], nil
}

// SyncManifests applies Talos's manifests and records hash as synced. An
// interrupted sync is recorded as matching no config, so that it is repeated
// even if the change is reverted.
func (c *Client) SyncManifests(ctx context.Context, objects []map[string]any, hash string) error {
	record := func(value string) error {
		configMap := coreapply.ConfigMap(syncRecord, metav1.NamespaceSystem).WithData(map[string]string{syncKey: value})
		_, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Apply(ctx, configMap, metav1.ApplyOptions{FieldManager: syncRecord, Force: true})
		return err
	}
	if err := record("unfinished"); err != nil {
		return err
	}
	if err := c.Apply(ctx, TalosManager, inInventory(objects)); err != nil {
		return err
	}
	return record(hash)
}

// inInventory gives copies that bear the annotation by which talosctl knows
// Talos's objects. Talos set it as the same manager, so leaving it out would remove it.
func inInventory(objects []map[string]any) []map[string]any {
	var marked []map[string]any
	for _, content := range objects {
		object := (&unstructured.Unstructured{Object: content}).DeepCopy()
		annotations := map[string]string{"config.k8s.io/owning-inventory": constants.KubernetesBootstrapManifestsInventoryName}
		maps.Copy(annotations, object.GetAnnotations())
		object.SetAnnotations(annotations)
		marked = append(marked, object.Object)
	}
	return marked
}

// Apply puts objects in by server-side apply, namespaces and definitions first.
func (c *Client) Apply(ctx context.Context, manager string, objects []map[string]any) error {
	resources, err := dynamic.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return err
	}
	kinds, err := discovery.NewDiscoveryClientForConfigAndClient(c.config, c.http)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))

	objects = slices.Clone(objects)
	slices.SortStableFunc(objects, func(a, b map[string]any) int { return rank(a) - rank(b) })
	for _, content := range objects {
		object := &unstructured.Unstructured{Object: content}
		kind := object.GroupVersionKind()
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err == nil {
			namespace := ""
			if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
				if namespace = object.GetNamespace(); namespace == "" {
					namespace = metav1.NamespaceDefault
				}
			}
			_, err = resources.Resource(mapping.Resource).Namespace(namespace).
				Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: manager, Force: true})
		}
		if err != nil {
			return fmt.Errorf("apply %s %s: %w", kind.Kind, strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/"), withoutValues(err))
		}
	}
	return nil
}

func rank(object map[string]any) int {
	if kind := object["kind"]; kind == "Namespace" || kind == "CustomResourceDefinition" {
		return 0
	}
	return 1
}

// withoutValues keeps an API error's reason and fields, and drops its message,
// which quotes the rejected values: a manifest may hold secrets.
func withoutValues(err error) error {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || apierrors.IsNotFound(err) {
		return err
	}
	status := refusal.ErrStatus
	status.Message = fmt.Sprintf("the API server answered %d %s", status.Code, status.Reason)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" {
				status.Message += fmt.Sprintf(", %s in %s", cause.Type, cause.Field)
			}
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}
