package reconcile

import (
	"cmp"
	"context"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// Protected is the objection of deletionProtection to a destroy.
const Protected = "deletionProtection is on. To destroy the cluster, set it to false, run `pulumi up`, then destroy"

// Destroy resets the machines that bear the record's mark, unless they are to be
// left. A record with no NodesToken is that of an Intent.
//
// An objection says why the cluster must stay. The destroy then fails, even if it
// would leave the machines, since state holds the only keys to them. It passes
// if the machines show that none is this resource's any more.
func Destroy(ctx context.Context, env Env, job Job, objection string) (Result, error) {
	if job.Spec.DeletionProtection {
		objection = Protected
	}
	if objection == "" && leavesMachines(env, job) {
		return Result{Record: job.Record}, nil
	}
	goal := job.goal()
	goal.Destroy = true
	rotated := false
	result, err := converge(ctx, env, job, goal, func(current plan.Plan, snapshot cluster.Snapshot, progress plan.Progress) []string {
		switch rotated = rotatedSince(snapshot, job); {
		case rotated:
			return []string{cmp.Or(objection, ErrRotatedSince.Error())}
		case objection != "" && (len(current.Steps) > 0 || !released(snapshot, job)):
			return []string{objection}
		case job.Record.NodesToken == "" && len(progress.Done) == 0 && resetsFinishedCluster(current, snapshot, job.Record):
			return []string{"This stack's state has no ClusterNodes, and no control plane shows that the create is unfinished, so another stack may hold the cluster. " +
				"To destroy it, bring up a control plane that is down, or run `pulumi up` with the cluster in the program first. To let go of it, remove its resources with `pulumi state delete`."}
		}
		return nil
	})
	if err != nil && rotated && objection == "" {
		err = ErrRotatedSince
	}
	return result, err
}

// released reports whether the machines prove that the resource holds nothing:
// a successor has taken one over, or each is blank or of another cluster. One
// that does not answer proves nothing.
func released(snapshot cluster.Snapshot, job Job) bool {
	all := true
	for _, node := range job.Spec.Nodes {
		machine := snapshot.At(node.Address)
		if config := machine.Config; config != nil && config.Mark.Node != "" && !job.Record.Wrote(config.Mark) {
			return true
		}
		all = all && (machine.Presence == cluster.Blank || machine.Presence == cluster.Foreign)
	}
	return all
}

func leavesMachines(env Env, job Job) bool {
	switch record := job.Record; {
	case job.InCloud, job.Spec.OnDestroy == cluster.Leave:
	case record.NodesToken == "" && (record.Adopted || job.Spec.Adopt.Allowed()):
	case record.Adopting:
		env.Report.Warn("No machine is reset, since the adoption of this cluster never finished.")
	case record.Adopted && job.Spec.OnDestroy == "":
		env.Report.Info("No machine is reset: the cluster was adopted, and onDestroy is not set to reset.")
	default:
		return false
	}
	return true
}

// resetsFinishedCluster reports whether a plan resets machines without proof that
// their create is unfinished. The proof is the mark of every control plane that
// answers, and of one at least.
func resetsFinishedCluster(current plan.Plan, snapshot cluster.Snapshot, record cluster.Record) bool {
	if !slices.ContainsFunc(current.Steps, func(step plan.Step) bool { return step.Kind == plan.Reset && step.Ready() }) {
		return false
	}
	proved := false
	for _, machine := range snapshot.Machines {
		config := machine.Config
		if config == nil || config.Role != cluster.ControlPlane || !record.Owns(config.Mark) {
			continue
		}
		if config.Mark.Creating == "" {
			return true
		}
		proved = true
	}
	return !proved
}
