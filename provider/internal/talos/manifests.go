package talos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

// extraManifestsOwner is the controller that makes the manifests which are not built in.
const extraManifestsOwner = "k8s.ExtraManifestController"

// Manifests lists the Kubernetes objects that a control plane's config asks for.
//
// Talos's own list will not do. While one URL is slow or fails, or one manifest
// cannot be parsed, that list lacks it, keeps those that were dropped, and may hold
// an inline manifest's earlier text.
func (c *Client) Manifests(ctx context.Context) (list manifest.List, err error) {
	extra, err := safe.StateGetByID[*k8s.ExtraManifestsConfig](ctx, c.cosi, k8s.ExtraManifestsConfigID)
	if err != nil {
		return list, err
	}
	downloaded := map[string][]*manifest.Object{}
	err = each(ctx, c, func(r *k8s.Manifest) {
		objects := []*manifest.Object{}
		for _, item := range r.TypedSpec().Items {
			objects = append(objects, &manifest.Object{Object: item.Object})
		}
		if r.Metadata().Owner() == extraManifestsOwner {
			downloaded[r.Metadata().ID()] = objects
		} else {
			list.Objects = append(list.Objects, objects...)
		}
	})
	if err != nil {
		return list, err
	}
	if len(list.Objects) == 0 {
		return list, errors.New("the control plane has not built its manifests yet")
	}
	idOf := func(source k8s.ExtraManifest) string { return source.Priority + "-" + source.Name }
	sources := extra.TypedSpec().ExtraManifests
	slices.SortFunc(sources, func(a, b k8s.ExtraManifest) int { return cmp.Compare(idOf(a), idOf(b)) })
	for _, source := range sources {
		objects, found := downloaded[idOf(source)]
		if source.URL == "" {
			if objects, err = manifest.Parse(source.InlineManifest); err != nil {
				list.Broken = append(list.Broken, fmt.Sprintf("the inline manifest %s: %v", source.Name, err))
			}
		} else if !found {
			list.Missing = append(list.Missing, source.URL)
		}
		list.Objects = append(list.Objects, objects...)
	}
	return list, nil
}
