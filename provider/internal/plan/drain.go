package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// DrainOptions say how a Drain goes.
type DrainOptions struct {
	// Skip neither cordons nor evicts. It only marks the node as out of service.
	Skip bool
	// NeedsScheduler is set if Talos runs the cluster's scheduler.
	NeedsScheduler bool
	// Hurt is set if the node has yet to recover from a change. It then keeps our
	// cordon even if the drain fails, or a step that follows it.
	Hurt bool
}

// drains reports whether a change must find its node empty.
func drains(step Step) bool { return step.Kind.Reboots() || step.Renames && step.Kind != Stage }

// drainNode is the drain that a declared node still needs, if any. image is the
// installer to pull beforehand.
func drainNode(s *state, n *node, image string, repair bool) []Step {
	if s.drained(n.Machine, n.Kube) || !s.drainable(n) {
		return nil
	}
	step := n.step(Drain, "drain "+n.Name)
	step.Image, step.Drain.Hurt = image, s.recovering(n)
	return []Step{s.evicting(step, repair)}
}

// drainable reports whether a reboot has to wait for a drain. Without an API
// there can be none, and the reboot goes ahead only where it may be the cure, or
// where the kubelet has been down for longer than one failed health check.
func (s *state) drainable(n *node) bool {
	switch {
	case s.Snapshot.Kubernetes.Listed:
		return n.Kube.Name != ""
	case n.ControlPlane():
		// An API server that runs, or may, is waited for even if it does not serve yet.
		api := n.Machine.StaticPods[cluster.APIServer]
		return s.Voter(n.Machine) && (api.Ready || api.Unread) && !s.repairing(n)
	case !s.bootstrapped:
		return false
	}
	return n.Machine.Services["kubelet"].Healthy || s.Snapshot.Now.Sub(s.progress.KubeletDown[n.Name]) < deadAfter
}

// drained reports whether a drain is over. One that was given up for a dead
// kubelet is not, once that works again.
func (s *state) drained(machine *cluster.Machine, node cluster.KubeNode) bool {
	switch node.Cordon.State {
	case cluster.Skipped:
		return s.Spec.Rollout.SkipDrain || s.soleNode(node) || machine.Config.Role == cluster.ControlPlane && s.lacksScheduler()
	case cluster.Abandoned:
		return s.Spec.Rollout.ProceedOnDrainTimeout || !machine.Services["kubelet"].Healthy || !node.LeaseFresh
	}
	return node.Cordon.State == cluster.Drained
}

// evicting decides whether a drain evicts. A dead kubelet ends no pod, so that
// drain would only time out; but Talos and the lease must both say so, since
// skipping the eviction skips the disruption budgets. For a repair the lease is
// enough: the change may have cut a healthy kubelet off from the API.
func (s *state) evicting(drain Step, repair bool) Step {
	healthy, node := drain.Machine.Services["kubelet"].Healthy, drain.KubeNode
	drain.Drain.NeedsScheduler = s.expectsScheduler()
	switch {
	case s.Spec.Rollout.SkipDrain:
		return skipping(drain, "")
	case s.soleNode(node):
		return skipping(drain, "it is the only node. They stop with it, whatever their disruption budgets say")
	case repair && drain.Role == cluster.ControlPlane && s.lacksScheduler():
		// The reboot may be what brings the scheduler back.
		return skipping(drain, "no scheduler runs to place them elsewhere")
	}
	drain.Evict = node.LeaseFresh || healthy && !repair
	if !healthy && node.LeaseFresh && s.Snapshot.Now.Sub(node.LastBeat) >= deadAfter {
		drain.needs = &Blocker{HealthTimeout, "its kubelet is not healthy, and its lease has yet to show whether it is alive", "Read `talosctl logs kubelet` on that node."}
	}
	return drain
}

func skipping(drain Step, why string) Step {
	drain.Text = "mark " + strings.TrimPrefix(drain.Text, "drain ") + " as out of service"
	if drain.Drain.Skip = true; why != "" {
		drain.Warning = fmt.Sprintf("The pods of %s are not evicted first, since %s.", drain.Who.Name, why)
	}
	return drain
}

// soleNode reports whether a Node's pods have nowhere else to go, so that a budget
// could only refuse their eviction for ever. Any other Node counts, even one that is
// down: it may be back in a moment, and skipping a drain skips the budgets.
func (s *state) soleNode(node cluster.KubeNode) bool {
	return node.Name != "" && len(s.Snapshot.Kubernetes.Nodes) == 1
}

// expectsScheduler is false if the user has turned Talos's off, to run another.
func (s *state) expectsScheduler() bool {
	return slices.ContainsFunc(s.controlPlanes, func(n *node) bool {
		return n.Machine.Up() && !n.Machine.StaticPods[cluster.Scheduler].Disabled
	})
}

// lacksScheduler goes by the API, since Talos's own status of a pod can be minutes
// old. So is the API's, where the kubelet has stopped reporting, or has yet to
// report that the container has exited.
func (s *state) lacksScheduler() bool {
	for name, kube := range s.Snapshot.Kubernetes.Nodes {
		exited := func(n *node) bool { return n.Kube.Name == name && n.Machine.StaticPods[cluster.Scheduler].Exited }
		if kube.LeaseFresh && kube.Pods[cluster.Scheduler.String()].Ready && !slices.ContainsFunc(s.controlPlanes, exited) {
			return false
		}
	}
	return s.Snapshot.Kubernetes.Listed && s.expectsScheduler()
}

// schedulerRuns evicts no pod while nothing would place its replacement. The drain of
// 1 node after another would otherwise leave every pod Pending, CoreDNS among them.
func schedulerRuns(c *schedule, t task) *Blocker {
	if step := t.steps[0]; step.Kind != Drain || !step.Evict || !c.lacksScheduler() {
		return nil
	}
	return &Blocker{HealthTimeout, "no kube-scheduler pod is ready, so the pods that it evicts would stay Pending",
		"Repair the scheduler first, in an update that needs no reboot; if a config change broke it, revert that change. To go on without a drain, set rollout.drain to false."}
}

// bystander reports whether a task is a worker's that will not reboot in this run,
// because of another node's failure. Its cordon is lifted: with a limit of 10, 1 drain
// that times out would otherwise leave 9 healthy workers empty until the next update.
func (c *schedule) bystander(t task) bool {
	return c.stopped != nil && plannedChanges(t) && !wipes(t) && !t.node.ControlPlane() && !c.progress.failed(t.node.who())
}

func uncordon(n *node) Step {
	if n.Kube.Cordon.State == cluster.Skipped {
		return n.step(Uncordon, "mark "+n.Name+" as back in service")
	}
	return n.step(Uncordon, "uncordon "+n.Name)
}
