package reconcile

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// drain marks the cordon as ours before the first eviction, so that whatever
// run comes next either finishes the drain or lifts the cordon.
func (e *executor) drain(ctx context.Context, step plan.Step) error {
	if step.Image != "" {
		if err := e.pull(ctx, step); err != nil {
			return err
		}
	}
	cordon := func(state cluster.CordonState) error {
		return e.api(func(c *kube.Client) error {
			return c.Cordon(ctx, step.KubeNode.Name, cluster.Cordon{State: state, ChangeID: step.ChangeID})
		})
	}
	if step.Drain.Skip {
		return cordon(cluster.Skipped)
	}
	if !step.Evict {
		e.journal.warn(fmt.Sprintf("The pods of %s are not evicted first, since its kubelet does not work.", step.Who.Name))
		return cordon(cluster.Abandoned)
	}
	if err := cordon(cluster.Draining); err != nil {
		return err
	}
	blockers, err := kube.Drain{
		Node: step.KubeNode.Name, Timeout: e.job.Spec.Timeouts.Drain, NeedsScheduler: step.Drain.NeedsScheduler, Client: e.kube,
		Progress: func(left string) { e.journal.note(step, left) }, Warn: func(message string) { e.journal.warn(message) },
	}.Run(ctx)
	if err != nil {
		blockers = "what is left on it cannot be listed (" + explain(err) + ")"
	}
	waited := fmt.Sprintf("%s. Waited %s (timeouts.drain)", blockers, e.job.Spec.Timeouts.Drain)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case blockers == "":
		return cordon(cluster.Drained)
	case e.job.Spec.Rollout.ProceedOnDrainTimeout:
		e.journal.warn(fmt.Sprintf("Going on with pods or volumes left on %s: %s.", step.Who.Name, waited))
		return cordon(cluster.Abandoned)
	}
	return &finalError{waited, "Let what is named leave the node, as by making room elsewhere or loosening a budget; " +
		"to go on regardless, set rollout.onDrainTimeout to proceed. " + e.undoCordon(ctx, step)}
}

// uncordonIfRefused passes on the result of a step that follows a drain. After one that
// has failed for good the node still runs as it did, and the run does no more for it.
// After a lost reply it may be going down, so the cordon stays.
func (e *executor) uncordonIfRefused(ctx context.Context, step plan.Step, err error) error {
	var final *finalError
	switch {
	case step.KubeNode.Cordon.State == "":
		return err
	case errors.As(err, &final):
	case errors.As(err, new(*talos.RejectedError)):
		final = &finalError{reason: err.Error()}
	default:
		return err
	}
	return &finalError{final.reason, strings.TrimSpace(final.remedy + " " + e.undoCordon(ctx, step))}
}

// undoCordon puts back in service a node that will not be taken down, and says where
// it stands. The pods that were evicted may have no other node to go to.
func (e *executor) undoCordon(ctx context.Context, step plan.Step) string {
	const stays = " stays cordoned until an update finishes or reverts the change"
	if step.Drain.Hurt {
		return step.Who.Name + " has yet to recover from an earlier change, and" + stays + "."
	}
	if err := e.api(func(c *kube.Client) error { return c.Uncordon(ctx, step.KubeNode.Name) }); err != nil {
		return step.Who.Name + stays + " (" + explain(err) + ")."
	}
	if step.KubeNode.Cordon.State == cluster.Skipped && step.Kind != plan.Drain {
		return step.Who.Name + " was not taken down."
	}
	return step.Who.Name + " was not taken down, and this update's cordon is lifted."
}
