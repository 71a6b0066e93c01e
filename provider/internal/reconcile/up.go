package reconcile

import (
	"context"

	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// Up brings the cluster to the job's Spec, and disrupts no more than Preview lists.
func Up(ctx context.Context, env Env, job Job) (Result, error) {
	goal, err := job.renderingGoal()
	if err != nil {
		return Result{Record: job.Record}, err
	}
	listed := newListing(job, goal)
	result, err := converge(ctx, env, job, goal, listed.veto)
	if err == nil {
		result.Record = plan.Conclude(goal, result.Record)
		result.Record.Announced, result.Record.FailedIn = nil, 0
		return result, nil
	}
	if len(listed.unlisted) > 0 {
		result.Record, result.Unlisted = listed.announce(result), true
	}
	result.Record.Unfinished = result.Record.Unfinished || result.Changed
	return result, err
}
