package reconcile

import (
	"context"
	"errors"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// Up brings the cluster to the job's Spec.
func Up(ctx context.Context, env Env, job Job) (Result, error) {
	goal, err := job.renderingGoal()
	if err != nil {
		return Result{Record: job.Record}, err
	}
	result, err := converge(ctx, env, job, goal)
	if err == nil {
		result.Record = plan.Conclude(goal, result.Record)
	} else if result.Changed {
		result.Record.Unfinished = true
	}
	return result, err
}

// destroyed holds the intent tokens of the clusters that this process has
// reset. Their Intent is deleted next, and need not wait for dead machines again.
var destroyed sync.Map

// Destroy resets the machines that bear the record's mark, unless they are to
// be left. A record with no NodesToken is that of an Intent.
func Destroy(ctx context.Context, env Env, job Job) (Result, error) {
	record, untouched := job.Record, Result{Record: job.Record}
	_, done := destroyed.Load(record.IntentToken)
	switch forIntent := record.NodesToken == ""; {
	case job.Spec.DeletionProtection:
		return untouched, errors.New("deletionProtection is on. To destroy the cluster, set it to false, run `pulumi up`, then destroy")
	case forIntent && (done || record.Adopted || job.Spec.Adopt.Allowed()), job.Spec.OnDestroy == cluster.Leave:
		return untouched, nil
	case record.Adopting:
		env.Report.Warn("No machine is reset, since the adoption of this cluster never finished.")
		return untouched, nil
	case record.Adopted && job.Spec.OnDestroy == "":
		env.Report.Info("No machine is reset: the cluster was adopted, and onDestroy is not set to reset.")
		return untouched, nil
	}
	goal := job.goal()
	goal.Destroy = true
	result, err := converge(ctx, env, job, goal)
	if err == nil && result.Changed {
		destroyed.Store(record.IntentToken, true)
	}
	return result, err
}
