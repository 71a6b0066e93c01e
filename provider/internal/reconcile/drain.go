package reconcile

import (
	"context"
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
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
	if !step.Evict {
		e.journal.warn(fmt.Sprintf("The pods of %s are not evicted first, since its kubelet does not work.", step.Who.Name))
		return cordon(cluster.Abandoned)
	}
	if err := cordon(cluster.Draining); err != nil {
		return err
	}
	blockers, err := kube.Drain{
		Node: step.KubeNode.Name, Timeout: e.job.Spec.Timeouts.Drain, Client: e.kube,
		Progress: func(left string) { e.journal.note(step, left) },
	}.Run(ctx)
	if err != nil {
		blockers = "its pods cannot be listed (" + explain(err) + ")"
	}
	waited := fmt.Sprintf("%s. Waited %s (timeouts.drain)", blockers, e.job.Spec.Timeouts.Drain)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case blockers == "":
		return cordon(cluster.Drained)
	case e.job.Spec.Rollout.ProceedOnDrainTimeout:
		e.journal.warn(fmt.Sprintf("Going on with pods left on %s: %s.", step.Who.Name, waited))
		return cordon(cluster.Abandoned)
	}
	return &finalError{waited, "Make room for the pods elsewhere or loosen their budget; to go on regardless, set rollout.onDrainTimeout to proceed. " +
		"The node stays cordoned until an update finishes or reverts the change."}
}
