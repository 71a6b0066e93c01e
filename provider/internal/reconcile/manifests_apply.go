package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
)

// applyAll gives the objects that are now in the cluster as ours. Its error may pass.
func (s *manifestSync) applyAll(ctx context.Context) (applied []manifest.ID, failure error) {
	for _, object := range s.wanted.Objects {
		id := manifest.IDOf(object)
		if object.GetAPIVersion() == "" || !id.Valid() {
			s.rejected = append(s.rejected, fmt.Sprintf("%s: it needs an apiVersion, and a metadata.name without / or %%", id))
			continue
		}
		ours, err := s.applyWithRetries(ctx, object)
		switch lost := new(url.Error); {
		case err == nil && ours:
			applied = append(applied, id)
		case err == nil:
		case errors.As(err, &lost), ctx.Err() != nil:
			return applied, err
		case meta.IsNoMatchError(err) && kube.IsBuiltIn(id.Group):
			s.rejected = append(s.rejected, fmt.Sprintf("%s: it serves no kind %s in %s", id, id.Kind, object.GetAPIVersion()))
		case meta.IsNoMatchError(err) && !s.defines(object):
			// An operator, or the rest of the Pulumi program, may bring the CRD.
			s.deferred = append(s.deferred, fmt.Sprintf("%s: there is no CRD for it in %s yet", id, object.GetAPIVersion()))
			// Talos will not change one that exists in another version.
			s.pending = s.pending || s.exists(ctx, id)
		case kube.LacksNamespace(err) && len(s.wanted.Missing) > 0:
			// The manifest that is missing may hold it. Such a sync prunes nothing, and is repeated.
			s.deferred = append(s.deferred, fmt.Sprintf("%s: its namespace does not exist yet", id))
		case s.refuses(id, err):
			s.rejected = append(s.rejected, s.reason(id, err))
		case apierrors.IsInternalError(err) && (!s.step.Config.HasCNI || s.step.Config.ExternalCloud) && !s.exists(ctx, id):
			// No webhook can answer before there is a CNI, or a cloud controller manager
			// where one is needed. Either may come after this update.
			s.deferred = append(s.deferred, s.reason(id, err))
		default:
			failure = cmp.Or(failure, errors.New(s.reason(id, err)))
		}
	}
	if len(s.rejected) > 0 {
		// The other failures may follow from those, as that of a rejected CRD's objects does.
		return applied, nil
	}
	return applied, failure
}

// applyWithRetries does not take the first refusal for final. Talos creates the same
// objects at the same time, and the API server takes a Service's address and ports, and
// a share of a quota, before it stores the object: the second to ask is refused though
// nothing shows yet. So is anyone while the allocator starts, or a CRD's new schema is
// not in use yet. A bad manifest gets the same answers.
func (s *manifestSync) applyWithRetries(ctx context.Context, object *manifest.Object) (ours bool, err error) {
	for ; ; s.retried++ {
		ours, err = s.apply(ctx, object)
		if !s.refuses(manifest.IDOf(object), err) || s.retried >= refusalRetries {
			return ours, err
		}
		if err := pause.For(ctx, time.Second); err != nil {
			return false, err
		}
	}
}

// apply reports whether the object is ours.
func (s *manifestSync) apply(ctx context.Context, object *manifest.Object) (ours bool, err error) {
	id := manifest.IDOf(object)
	manifest.Mark(object)
	live, err := s.api.Get(ctx, id)
	if err != nil {
		return false, err
	}
	if live == nil {
		return true, s.api.Apply(ctx, manifest.Manager, object)
	}
	if tool := manifest.TakenBy(live, object); tool != "" {
		s.taken = append(s.taken, fmt.Sprintf("%s: %s has taken it over", id, tool))
		s.awaited = slices.DeleteFunc(s.awaited, func(other manifest.ID) bool { return other == id })
		return false, nil
	}
	if err = s.api.OwnAsApplied(ctx, manifest.Manager, live); err != nil {
		return true, err
	}
	if err = s.noteRollout(ctx, object, live); err == nil {
		err = s.api.Apply(ctx, manifest.Manager, object)
	}
	// What is refused as a change and would be accepted as new differs in a field
	// that cannot be changed. That also proves, before anything is deleted, that
	// the successor can be made.
	if kube.Rejected(err) && !apierrors.IsBadRequest(err) {
		switch asNew := s.api.TryCreate(ctx, object); {
		case apierrors.IsInvalid(err) && apierrors.IsForbidden(asNew) && kube.Rejected(asNew):
			// A full quota counts the dry run beside the object that is there.
			s.keep(live, err, "the API server would not admit a new one")
			return true, nil
		case asNew != nil:
			return true, asNew
		}
		return true, s.recreate(ctx, object, live, err)
	}
	return true, err
}

// noteRollout records a workload before it is changed, so that the wait for it
// outlasts a kill: the next sync would find nothing left to change.
func (s *manifestSync) noteRollout(ctx context.Context, object, live *manifest.Object) error {
	id := manifest.IDOf(object)
	if !id.RollsOut() || slices.Contains(s.awaited, id) {
		return nil
	}
	next, err := s.api.TryApply(ctx, manifest.Manager, object)
	if err != nil || reflect.DeepEqual(next.Object["spec"], live.Object["spec"]) {
		return err
	}
	s.awaited = append(s.awaited, id)
	return s.client.RecordSync(ctx, unfinishedSync, s.awaited)
}

// recreate is cut short safely: the sync is then unfinished, and the next makes the object.
func (s *manifestSync) recreate(ctx context.Context, object, live *manifest.Object, refusal error) error {
	id := manifest.IDOf(object)
	reason, passing := manifest.WhyNotRecreate(live)
	switch {
	case apierrors.IsForbidden(refusal), len(kube.RejectedFields(refusal)) == 0:
		// Deleting it would get around whichever policy forbids the change. An
		// admission policy answers as for an invalid object, but names no field.
		reason, passing = "the API server forbids the change", false
	case reason != "":
	case !s.step.Sync.Recreate:
		reason = "only the objects of your own manifests are made anew"
	case id.Kind == "Job":
		if runs, err := s.client.JobRuns(ctx, live); err != nil {
			return err
		} else if runs {
			reason, passing = "it is still running", true
		}
	}
	reason, err := s.orHeld(ctx, live, reason)
	if err != nil {
		return err
	}
	if reason != "" {
		if s.pending = s.pending || passing; passing {
			reason += ", and the next `pulumi up` tries again"
		}
		s.keep(live, refusal, reason)
		return nil
	}
	if err := s.api.Delete(ctx, live); err != nil {
		return err
	}
	s.recreated = append(s.recreated, id.String())
	return s.api.Apply(ctx, manifest.Manager, object)
}

func (s *manifestSync) keep(live *manifest.Object, refusal error, reason string) {
	_, hasPods, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", "template")
	s.keptWorkload = s.keptWorkload || hasPods
	s.outdated = append(s.outdated, fmt.Sprintf("%s (%s): %s", manifest.IDOf(live), cmp.Or(health.List(kube.RejectedFields(refusal)), "its spec"), reason))
}

// defines reports whether the manifests hold an object's CRD, whose kind is then served in a moment.
func (s *manifestSync) defines(object *manifest.Object) bool {
	kind := object.GroupVersionKind()
	return slices.ContainsFunc(s.wanted.Objects, func(definition *manifest.Object) bool {
		group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
		name, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
		return definition.GetKind() == "CustomResourceDefinition" && group == kind.Group && name == kind.Kind
	})
}

// refuses reports whether an error is held against the object. The lack of its namespace
// is not, if the manifests hold that, or one which Talos has yet to download may.
func (s *manifestSync) refuses(id manifest.ID, err error) bool {
	if !kube.LacksNamespace(err) {
		return kube.RejectsObject(err)
	}
	return len(s.wanted.Missing) == 0 && !slices.ContainsFunc(s.wanted.Objects, func(object *manifest.Object) bool {
		return object.GetKind() == "Namespace" && object.GetName() == id.Namespace
	})
}

func (s *manifestSync) exists(ctx context.Context, id manifest.ID) bool {
	live, err := s.api.Get(ctx, id)
	return live != nil || err != nil && !meta.IsNoMatchError(err)
}

// reason words an error of the API, which quotes the values that it rejects.
func (s *manifestSync) reason(id manifest.ID, err error) string {
	if s.secret || id.Kind == "Secret" {
		return fmt.Sprintf("%s: %v", id, kube.WithoutValues(err))
	}
	return fmt.Sprintf("%s: %s", id, redact.Secrets{}.Line(err.Error()))
}
