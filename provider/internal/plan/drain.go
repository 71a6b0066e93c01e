package plan

import "github.com/talos-native/pulumi-talos-native/provider/internal/cluster"

// drains reports whether a change must find its node empty.
func drains(step Step) bool { return step.Kind.Reboots() || step.Renames && step.Kind != Stage }

// drainNode is the drain that a declared node still needs, if any. image is the
// installer to pull beforehand.
func drainNode(s *state, n *node, image string, repair bool) []Step {
	if s.drained(n.Machine, n.Kube) || !s.drainable(n) {
		return nil
	}
	step := n.step(Drain, "drain "+n.Name)
	step.Image = image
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
	if node.Cordon.State != cluster.Abandoned {
		return node.Cordon.State == cluster.Drained
	}
	return s.Spec.Rollout.ProceedOnDrainTimeout || !machine.Services["kubelet"].Healthy || !node.LeaseFresh
}

// evicting decides whether a drain evicts. A dead kubelet ends no pod, so that
// drain would only time out; but Talos and the lease must both say so, since
// skipping the eviction skips the disruption budgets. For a repair the lease is
// enough: the change may have cut a healthy kubelet off from the API.
func (s *state) evicting(drain Step, repair bool) Step {
	healthy, node := drain.Machine.Services["kubelet"].Healthy, drain.KubeNode
	drain.Evict = node.LeaseFresh || healthy && !repair
	if !healthy && node.LeaseFresh && s.Snapshot.Now.Sub(node.LastBeat) >= deadAfter {
		drain.needs = &Blocker{HealthTimeout, "its kubelet is not healthy, and its lease has yet to show whether it is alive", "Read `talosctl logs kubelet` on that node."}
	}
	return drain
}
