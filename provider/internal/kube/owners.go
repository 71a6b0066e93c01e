package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

// Holders finds all that owns an object of some kinds, directly or through others,
// and gives one such object for each. Kubernetes deletes that with its owner, as it
// does the claims of a database's StatefulSet, or a tenant's Namespaces.
func (o *Objects) Holders(ctx context.Context, kinds []schema.GroupKind) (map[types.UID]manifest.ID, error) {
	holders := map[types.UID]manifest.ID{}
	for _, kind := range kinds {
		mapping, err := o.mapper.RESTMapping(kind)
		if err != nil {
			return nil, err
		}
		// Whole CRDs can take many megabytes.
		objects, err := list[metav1.PartialObjectMetadata](ctx, o.metadata.Resource(mapping.Resource).List, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range objects {
			held := manifest.ID{GroupKind: kind, Namespace: objects[i].Namespace, Name: objects[i].Name}
			if err := o.noteOwners(ctx, &objects[i], held, holders); err != nil {
				return nil, err
			}
		}
	}
	return holders, nil
}

func (o *Objects) noteOwners(ctx context.Context, object metav1.Object, held manifest.ID, holders map[types.UID]manifest.ID) error {
	for _, reference := range object.GetOwnerReferences() {
		if _, noted := holders[reference.UID]; noted {
			continue
		}
		holders[reference.UID] = held
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
		if kind.String() == "Pod" {
			// A pod's own claim is scratch space, which goes with each restart of its workload.
			continue
		}
		owner, err := o.Get(ctx, manifest.ID{GroupKind: kind, Namespace: object.GetNamespace(), Name: reference.Name})
		if owner != nil {
			err = o.noteOwners(ctx, owner, held, holders)
		}
		if err != nil && !meta.IsNoMatchError(err) {
			return err
		}
	}
	return nil
}
