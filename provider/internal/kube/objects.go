package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

// Objects reads and changes objects of any kind. It asks once which kinds there
// are, so it does not know those of a CRD that comes later.
type Objects struct {
	resources dynamic.Interface
	metadata  metadata.Interface
	mapper    meta.RESTMapper
}

// Objects opens no connection.
func (c *Client) Objects() (*Objects, error) {
	resources, err := dynamic.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, err
	}
	names, err := metadata.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, err
	}
	return &Objects{resources, names, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))}, nil
}

// Prepare puts objects in the order in which they can be made, namespaces and
// definitions first, and gives each the namespace that it will have.
func (o *Objects) Prepare(objects []*manifest.Object) error {
	rank := func(object *manifest.Object) int {
		return map[string]int{"Namespace": -2, "CustomResourceDefinition": -1}[object.GetKind()]
	}
	slices.SortStableFunc(objects, func(a, b *manifest.Object) int { return rank(a) - rank(b) })
	for _, object := range objects {
		switch mapping, err := o.mapper.RESTMapping(object.GroupVersionKind().GroupKind()); {
		case meta.IsNoMatchError(err):
		case err != nil:
			return err
		case mapping.Scope.Name() == meta.RESTScopeNameNamespace:
			object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
		default:
			object.SetNamespace("")
		}
	}
	return nil
}

// at is the collection of an object, in the preferred version unless one is given.
func (o *Objects) at(id manifest.ID, version ...string) (dynamic.ResourceInterface, error) {
	mapping, err := o.mapper.RESTMapping(id.GroupKind, version...)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		id.Namespace = ""
	}
	return o.resources.Resource(mapping.Resource).Namespace(id.Namespace), nil
}

func (o *Objects) of(object *manifest.Object) (dynamic.ResourceInterface, error) {
	return o.at(manifest.IDOf(object), object.GroupVersionKind().Version)
}

// Get gives nil if the object does not exist.
func (o *Objects) Get(ctx context.Context, id manifest.ID) (*manifest.Object, error) {
	api, err := o.at(id)
	if err != nil {
		return nil, err
	}
	live, err := api.Get(ctx, id.Name, metav1.GetOptions{})
	if err != nil {
		return nil, UnlessGone(err)
	}
	return live, nil
}

// Apply puts an object in by server-side apply, and takes its fields from whoever has them.
func (o *Objects) Apply(ctx context.Context, manager string, object *manifest.Object) error {
	_, err := o.apply(ctx, object, metav1.ApplyOptions{FieldManager: manager, Force: true})
	return err
}

// TryApply gives what Apply would make of an object, and changes nothing.
func (o *Objects) TryApply(ctx context.Context, manager string, object *manifest.Object) (*manifest.Object, error) {
	return o.apply(ctx, object, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: []string{metav1.DryRunAll}})
}

func (o *Objects) apply(ctx context.Context, object *manifest.Object, options metav1.ApplyOptions) (*manifest.Object, error) {
	api, err := o.of(object)
	if err != nil {
		return nil, err
	}
	return api.Apply(ctx, object.GetName(), object, options)
}

// TryCreate reports why an object could not be made if its namesake were gone, and
// changes nothing. The API server admits and validates before it looks for one.
func (o *Objects) TryCreate(ctx context.Context, object *manifest.Object) error {
	api, err := o.of(object)
	if err == nil {
		_, err = api.Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// OwnAsApplied makes the fields that a manager set by a plain create count as
// applied. Talos 1.12 creates so, and no apply could remove those fields.
func (o *Objects) OwnAsApplied(ctx context.Context, manager string, live *manifest.Object) error {
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(manager), manager)
	if err != nil || patch == nil {
		return err
	}
	api, err := o.of(live)
	if err == nil {
		_, err = api.Patch(ctx, live.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: manager})
	}
	return err
}

// Delete removes the very object that was read, and then its pods and the like.
func (o *Objects) Delete(ctx context.Context, live *manifest.Object) error {
	api, err := o.of(live)
	if err != nil {
		return err
	}
	return UnlessGone(api.Delete(ctx, live.GetName(), metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
}

// Apply puts objects in by server-side apply, and stops at the first that fails.
func (c *Client) Apply(ctx context.Context, manager string, contents []map[string]any) error {
	api, err := c.Objects()
	if err != nil {
		return err
	}
	var objects []*manifest.Object
	for _, content := range contents {
		objects = append(objects, &manifest.Object{Object: content})
	}
	if err := api.Prepare(objects); err != nil {
		return err
	}
	for _, object := range objects {
		if err := api.Apply(ctx, manager, object); err != nil {
			return fmt.Errorf("apply %s: %w", manifest.IDOf(object), WithoutValues(err))
		}
	}
	return nil
}
