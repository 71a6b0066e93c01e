package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

const (
	// unfinishedSync matches no config, so a sync that is cut short is repeated
	// even if its change is reverted.
	unfinishedSync = "unfinished"
	// downloadWait is how long Talos is given to fetch the manifests' URLs.
	downloadWait = 30 * time.Second
	// refusalRetries is how often one sync, over all its objects, asks again a second after a refusal.
	refusalRetries = 10
)

// manifestSync is one attempt to bring the cluster's objects to Talos's manifests.
// It goes on past an object that fails, and says at the end what became of each.
type manifestSync struct {
	step   plan.Step
	client *kube.Client
	api    *kube.Objects
	wanted manifest.List
	// secret is set if a manifest may hold a value of a secret patch.
	secret bool

	// awaited are the workloads that this sync, or one that was cut short, has changed.
	awaited []manifest.ID
	// pending is set if the next update should sync again.
	pending bool
	// keptWorkload is set if pods go on with a spec that their manifest no longer has.
	keptWorkload bool
	// retried counts towards refusalRetries.
	retried int
	// holders is read on first use. See kube.Objects.Holders.
	holders map[types.UID]manifest.ID
	// Each of these has a line for an object.
	rejected, taken, outdated, recreated, deferred, dropped, spared, deleted []string
}

func (e *executor) syncManifests(ctx context.Context, step plan.Step) (err error) {
	if step.Machine.Config.Manifests != step.Config.Manifests {
		return errors.New("the control plane does not run the new config yet")
	}
	// Of a config that is not the program's, nobody knows what a secret patch set.
	s := &manifestSync{step: step, secret: render.HidesManifests(step.Sync.Declared) || step.Sync.Declared.Manifests != step.Config.Manifests}
	if s.wanted, err = e.downloadedManifests(ctx, step); err != nil {
		return err
	}
	if s.client, err = e.kube(); err != nil {
		return err
	}
	// A snapshot from before a rotation brings the old token back, and every restore ends in a sync.
	retired, _ := e.job.Secrets.FormerTokens()
	if err := s.client.RevokeBootstrapTokens(ctx, retired); err != nil {
		return err
	}
	err = s.run(ctx)
	s.report(e)
	if err != nil {
		return err
	}
	if len(s.rejected) > 0 {
		return &finalError{section("the Kubernetes API does not accept:", s.rejected),
			"Correct the manifest, or drop the object from it. The other objects were synced, and none was pruned."}
	}
	if err := e.awaitWorkloads(ctx, step, s.awaited, s.secret); err != nil {
		return err
	}
	id := step.Sync.ID
	if s.pending {
		id = unfinishedSync
	}
	return e.api(func(c *kube.Client) error { return c.RecordSync(ctx, id, nil) })
}

func (e *executor) manifests(ctx context.Context, machine *cluster.Machine) (list manifest.List, err error) {
	err = e.call(ctx, machine, func(ctx context.Context, c *talos.Client) error {
		list, err = c.Manifests(ctx)
		return err
	})
	return list, err
}

func (e *executor) downloadedManifests(ctx context.Context, step plan.Step) (manifest.List, error) {
	defer e.journal.note(step, "")
	for end := time.Now().Add(min(downloadWait, e.job.Spec.Timeouts.Reach)); ; {
		list, err := e.manifests(ctx, step.Machine)
		if err != nil || len(list.Missing) == 0 || time.Now().After(end) {
			return list, err
		}
		e.journal.note(step, "Talos has yet to download a manifest")
		if err := pause.For(ctx, time.Second); err != nil {
			return list, err
		}
	}
}

func (s *manifestSync) run(ctx context.Context) (err error) {
	if s.api, err = s.client.Objects(); err != nil {
		return err
	}
	if err := s.api.Prepare(s.wanted.Objects); err != nil {
		return err
	}
	s.wanted.Objects = manifest.Distinct(s.wanted.Objects)
	if s.awaited, err = s.client.Awaited(ctx); err != nil {
		return err
	}
	wanted := map[manifest.ID]bool{}
	for _, object := range s.wanted.Objects {
		wanted[manifest.IDOf(object)] = true
	}
	s.awaited = slices.DeleteFunc(s.awaited, func(id manifest.ID) bool { return !wanted[id] })
	if err := s.client.RecordSync(ctx, unfinishedSync, s.awaited); err != nil {
		return err
	}
	s.rejected, s.pending = s.wanted.Broken, len(s.wanted.Missing) > 0
	applied, failure := s.applyAll(ctx)
	known, err := rememberObjects(ctx, s.client, applied)
	if err == nil {
		err = s.client.EditInventory(ctx, applied, nil)
	}
	// Only a list that is whole shows what was dropped. And what was dropped may
	// still be needed while its successor is rejected.
	if err = cmp.Or(failure, err); err != nil || len(s.rejected)+len(s.wanted.Missing) > 0 || s.step.Sync.Partial {
		return err
	}
	return s.prune(ctx, slices.DeleteFunc(known, func(id manifest.ID) bool { return wanted[id] }), wanted)
}

func (s *manifestSync) report(e *executor) {
	var missing []string
	for _, address := range s.wanted.Missing {
		if s.secret {
			address = "a URL, which a secret patch may have set"
		}
		missing = append(missing, redact.Secrets{}.Line(address))
	}
	warn := func(title string, lines []string, remedy string) {
		if len(lines) > 0 {
			e.journal.warn(section(title, lines) + "\n" + remedy)
		}
	}
	warn("Talos has not downloaded these manifests, so they are pending and nothing was pruned:", missing,
		"`talosctl logs controller-runtime` says why. The next `pulumi up` syncs again.")
	warn("These objects of the manifests were left alone:", s.taken, "Drop them from the manifests, which does not delete them.")
	warn("These objects differ from their manifests in a field that cannot be changed, and were kept as they are:", s.outdated,
		"To replace one, give it another name in its manifest.")
	warn("These objects of the manifests are pending:", s.deferred, "Talos keeps trying to create them. If one exists already, the next `pulumi up` syncs again.")
	remedy := "Delete them, or set pruneManifests."
	if s.step.Sync.Prune {
		remedy = "They are pruned once each workload that was kept as it is has been replaced, since its pods may need them."
	} else if e.job.Spec.PruneManifests {
		remedy = "They are pruned once every control plane has the new manifests."
	}
	warn("The config no longer holds these objects, and they are still in the cluster:", s.dropped, remedy)
	warn("The config no longer holds these objects, and they are never pruned:", s.spared, "They were taken out of Talos's inventory, so that talosctl keeps them too.")
	if done := paragraphs(section("Recreated, for a field that cannot be changed:", s.recreated), section("Pruned:", s.deleted)); done != "" {
		e.env.Report.Info(done)
	}
}
