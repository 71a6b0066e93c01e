package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// group is a worker's value of the label rollout.groupBy. The Node has the last word,
// since a cloud or a patch may set the label. Workers that lack it form one group.
func (s *state) group(n *node) string {
	key := s.Spec.Rollout.GroupBy
	if key == "" || n.ControlPlane() {
		return ""
	}
	return cmp.Or(n.Kube.Labels[key], n.Spec.Labels[key])
}

// oneGroup never has workers of 2 groups down together, whatever the limit on their
// number. With a replica in each of 3 zones, a whole zone can go, and 2 nodes cannot.
// So it also waits for a worker that is down for reasons of its own.
func oneGroup(c *schedule, t task) *Blocker {
	key, goal := c.Spec.Rollout.GroupBy, t.goal()
	switch {
	case key == "" || goal.Role == cluster.ControlPlane:
		return nil
	case goal.Change.Harmless || goal.Kind == Stage:
		return nil
	case t.takesDown() && goal.KubeNode.Cordon.State != "":
		// If 2 groups are found cordoned, each would otherwise wait for the other.
		return nil
	}
	own := goal.KubeNode.Labels[key]
	if t.node != nil {
		own = c.group(t.node)
	}
	differs := func(n *node) bool { return !n.ControlPlane() && c.group(n) != own }
	// The label of a wiped worker is gone with its Node, and may have been any.
	if other := first(c.taken, func(n *node) bool { return differs(n) || c.Wiped(n.Node) && !n.ControlPlane() && n != t.node }); other != nil {
		return queued(other.Name + " comes first, for rollout.groupBy")
	}
	for _, l := range c.Leavers {
		begun := c.leaving[leaverWho(l)] || !l.ControlPlane() && l.Kube.Cordon.State != ""
		if begun && l.Kube.Labels[key] != own {
			return queued(l.Title() + " leaves first, for rollout.groupBy")
		}
	}
	down := first(c.nodes, func(n *node) bool {
		working := n.Machine.Up() && !notReady(n.Kube) && !c.kubeletIsDead(n)
		return !working && differs(n) && !n.Spec.Paused && !c.joining(n)
	})
	if down == nil || c.isDown(t) {
		return nil
	}
	return &Blocker{HealthTimeout, fmt.Sprintf("%s is down, and has another %s (rollout.groupBy)", down.Name, key), "Bring " + down.Name + " back." + c.wayOn()}
}

// checkGroups warns of a key that sets no worker apart, as a misspelt one would.
func checkGroups(s *state, out *findings) {
	key, workers := s.Spec.Rollout.GroupBy, s.nodes[len(s.controlPlanes):]
	registered := func(n *node) bool { return n.Kube.Name != "" }
	labelled := func(n *node) bool { return s.group(n) != "" }
	if key != "" && !s.progress.Offline && slices.ContainsFunc(workers, registered) && !slices.ContainsFunc(workers, labelled) {
		out.warn("rollout.groupBy: no worker has the label %s, so all count as one group.", key)
	}
}
