package plan_test

import (
	"maps"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// pool is storage that keeps a replica on every node. One that was away has to catch up, and the
// status is slow to say so: for the first moment it claims that all is well.
type pool struct {
	// state is what a story has made of it, or empty.
	state string
	// returned is when a node last came back into service, or left for good.
	returned time.Time
	// missing is the last Node that was drained and deleted.
	missing string
}

const (
	unnoticed  = tick
	catchingUp = 50 * time.Second
)

func (c *model) noteNewNode(name string) {
	if name == c.pool.missing {
		c.pool.returned, c.pool.missing = c.now, ""
	}
}

func (c *model) storageStatus() cluster.CheckResult {
	degraded := cluster.CheckResult{Problem: "rollout.checks[0]: Pool main does not meet `object.status.healthy`"}
	if c.pool.state == "is not installed" {
		return cluster.CheckResult{Problem: "rollout.checks[0].kind: the cluster has no kind Pool", Faulty: true}
	}
	if ago := c.now.Sub(c.pool.returned); c.pool.state == "is degraded" || unnoticed < ago && ago < catchingUp {
		return degraded
	}
	for _, node := range c.nodes {
		if node.Cordon.State == cluster.Drained {
			return degraded
		}
	}
	return cluster.CheckResult{}
}

// readChecks reads them when the reconciler does.
func (r *run) readChecks() {
	if len(r.goal.Spec.Rollout.Checks) > 0 && r.snapshot.Kubernetes.Listed && (r.progress.Checks.Wanted || !r.checked) {
		r.snapshot.Checks, r.checked = []cluster.CheckResult{r.storageStatus()}, true
	}
}

// harmToWorkloads judges the drain of a node that works, and that we have not hurt.
func (r *run) harmToWorkloads(step plan.Step) string {
	m, node, rollout := r.target(step), r.nodes[step.KubeNode.Name], r.spec.Rollout
	if m == nil || node == nil || m.trouble != none || node.Cordon.State != "" {
		return ""
	}
	if m.controlPlane() && (!r.votes(m) || !r.quorum()) || r.record.Nodes[step.Who.Name].RequiredHealth != cluster.LevelNone {
		return ""
	}
	if len(rollout.Checks) > 0 && r.now.Sub(r.pool.returned) < catchingUp {
		return "it takes a node down while the storage catches up"
	}
	for _, other := range r.nodes {
		bothWorkers := !node.ControlPlane && !other.ControlPlane
		if bothWorkers && other.Cordon.State != "" && other.Labels[rollout.GroupBy] != node.Labels[rollout.GroupBy] {
			return "it takes a worker down beside " + other.Name + ", which is of another group"
		}
	}
	return ""
}

// crashesScheduler in a config keeps the scheduler from starting.
const crashesScheduler = "no-such-plugin"

// podsOf is what the API shows of a control plane's pods. Talos's status of them stays as it is.
func podsOf(m *machine) map[string]cluster.Pod {
	if !strings.Contains(string(m.config.Data), crashesScheduler) && m.trouble != schedulerCrashes {
		return controlPlanePods
	}
	pods := maps.Clone(controlPlanePods)
	pods["kube-scheduler"] = cluster.Pod{}
	return pods
}

// setRollout reports whether it knows the input.
func (s *story) setRollout(input, value string) bool {
	switch rollout := &s.spec.Rollout; input {
	case "rollout.drain":
		rollout.SkipDrain = value == "false"
	case "rollout.groupBy":
		rollout.GroupBy = value
	case "rollout.checks":
		_, timeout, _ := strings.Cut(value, " within ")
		rollout.Checks = []cluster.Check{{Path: "rollout.checks[0]"}}
		rollout.Checks[0].Timeout, _ = time.ParseDuration(timeout)
	default:
		return false
	}
	return true
}
