package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// takeInventory remembers a control plane's objects before a step changes its
// manifests, or nothing might show afterwards what was dropped: Talos 1.12 keeps no
// inventory, and later versions empty theirs at most errors, such as a missing
// namespace. A failure must not stop the step, which may be repairing the API.
func (e *executor) takeInventory(ctx context.Context, step plan.Step) {
	if !step.Rolls() || step.Config == nil || step.Machine.Config == nil || step.Machine.Config.Manifests == step.Config.Manifests {
		return
	}
	client, err := e.kube()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, observe.ProbeDeadline)
	defer cancel()
	if err := e.rememberManifests(ctx, client, step); err != nil && !errors.Is(err, context.Canceled) {
		e.journal.warn(fmt.Sprintf("The objects of the old manifests could not be listed (%s). One that this update drops may be neither named nor pruned.", explain(err)))
	}
}

func (e *executor) rememberManifests(ctx context.Context, client *kube.Client, step plan.Step) error {
	list, err := e.manifests(ctx, step.Machine)
	if err != nil {
		return err
	}
	api, err := client.Objects()
	if err != nil {
		return err
	}
	if err := api.Prepare(list.Objects); err != nil {
		return err
	}
	var ids []manifest.ID
	for _, object := range list.Objects {
		ids = append(ids, manifest.IDOf(object))
	}
	_, err = rememberObjects(ctx, client, ids)
	return err
}

// rememberObjects adds some objects, and the inventory's, to those that are kept
// until a sync has judged them. It gives them all.
func rememberObjects(ctx context.Context, client *kube.Client, ids []manifest.ID) ([]manifest.ID, error) {
	inventory, err := client.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	known, err := client.Known(ctx)
	if err != nil {
		return nil, err
	}
	known = slices.Concat(known, inventory, ids)
	slices.SortFunc(known, func(a, b manifest.ID) int { return strings.Compare(a.Key(), b.Key()) })
	known = slices.Compact(known)
	return known, client.Remember(ctx, known)
}

// prune deletes or names each object that is no longer wanted. Afterwards Talos's
// inventory alone lists those that a later sync may delete.
func (s *manifestSync) prune(ctx context.Context, unwanted []manifest.ID, wanted map[manifest.ID]bool) error {
	var listed, released []manifest.ID
	for _, id := range unwanted {
		live, err := s.api.Get(ctx, id)
		stays := false
		switch {
		case meta.IsNoMatchError(err):
			// Its API may only be down.
			continue
		case err != nil:
			return err
		// Some Talos releases list an object that has no namespace under one.
		case live != nil && !wanted[manifest.IDOf(live)] && live.GetDeletionTimestamp() == nil:
			if stays, err = s.drop(ctx, live); err != nil {
				return err
			}
		}
		if stays {
			listed = append(listed, id)
		} else {
			released = append(released, id)
		}
	}
	if err := s.client.EditInventory(ctx, listed, released); err != nil {
		return err
	}
	return s.client.Remember(ctx, nil)
}

// drop reports whether the object stays in the inventory, for a later sync to prune.
func (s *manifestSync) drop(ctx context.Context, live *manifest.Object) (stays bool, err error) {
	id := manifest.IDOf(live)
	reason, err := s.orHeld(ctx, live, manifest.WhyNotPrune(live))
	if err != nil {
		return true, err
	}
	switch {
	case reason != "":
		s.spared = append(s.spared, fmt.Sprintf("%s: %s", id, reason))
		return false, nil
	case !s.step.Sync.Prune, s.keptWorkload:
		// A kept workload's pods may need what its new manifest no longer does.
		s.dropped, s.pending = append(s.dropped, id.String()), s.pending || s.step.Sync.Prune
		return true, nil
	}
	if err := s.api.Delete(ctx, live); kube.RejectsObject(err) {
		return true, &finalError{"cannot prune " + s.reason(id, err), "Delete it yourself, or turn pruneManifests off."}
	} else if err != nil {
		return true, kube.WithoutValues(err)
	}
	s.deleted = append(s.deleted, id.String())
	return false, nil
}

// orHeld adds to the reasons for keeping an object that Kubernetes would delete with it what is never pruned.
func (s *manifestSync) orHeld(ctx context.Context, live *manifest.Object, reason string) (_ string, err error) {
	if reason != "" {
		return reason, nil
	}
	if s.holders == nil {
		if s.holders, err = s.api.Holders(ctx, manifest.NeverPruned()); err != nil {
			return "", err
		}
	}
	if held, ok := s.holders[live.GetUID()]; ok {
		return fmt.Sprintf("%s would go too", held), nil
	}
	return "", nil
}
