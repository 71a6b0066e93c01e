package plan

import (
	"cmp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/quorum"
)

// state is all that the builders and the rules read. The checks fill in the pins
// and what is desired, and after them nothing changes it.
type state struct {
	*inventory.Inventory
	goal     Goal
	progress Progress

	nodes, controlPlanes []*node
	// bootstrapped is true while an accepted bootstrap may still run, and false during
	// a restore, whatever the inventory says.
	bootstrapped    bool
	pins, finalPins cluster.Pins
}

// node is a declared node, and what it should come to.
type node struct {
	*inventory.Node
	// talos and kubernetes are what it runs: as read now, else as last seen, else zero.
	talos      cluster.Version
	kubernetes cluster.Components

	disk      string
	installer cluster.Installer
	inherited cluster.Inherited
	mark      cluster.Mark
	// credentials are the CAs and tokens of its configs, but for those of a rotation's passes.
	credentials cluster.Credentials
	// final is its config once every upgrade is done.
	final *cluster.Config
	// changeID tells this goal from any other, so that a later run can see whether a
	// node that is down was changed for the goal that still stands.
	changeID string
}

func newState(goal Goal, record cluster.Record, snapshot cluster.Snapshot, progress Progress) *state {
	inv := inventory.New(goal.Spec, record, snapshot, goal.Former, func(name string) bool { return progress.Sent[Who{Name: name}] })
	s := &state{Inventory: inv, goal: goal, progress: progress, bootstrapped: inv.Bootstrapped}
	for _, n := range inv.Nodes {
		s.nodes = append(s.nodes, newNode(n))
	}
	s.controlPlanes = s.nodes[:len(inv.ControlPlanes)]
	s.bootstrapped = s.bootstrapped || slices.ContainsFunc(s.controlPlanes, s.founding)
	s.chooseCredentials()
	return s
}

func newNode(n *inventory.Node) *node {
	switch {
	case n.Machine.Presence == cluster.Ours && n.Machine.Config != nil:
		return &node{Node: n, talos: n.Machine.Talos, kubernetes: n.Machine.Config.Components}
	case n.Blank() && !n.Spec.Paused:
		return &node{Node: n}
	}
	return &node{Node: n, talos: n.Record.Seen.Talos, kubernetes: n.Record.Seen.Components}
}

// first is the first of some nodes that matches, or nil.
func first(nodes []*node, match func(*node) bool) *node {
	if i := slices.IndexFunc(nodes, match); i >= 0 {
		return nodes[i]
	}
	return nil
}

func (n *node) who() Who       { return Who{Name: n.Name} }
func (n *node) cordoned() bool { return n.Kube.Cordon.State != "" }

func (n *node) step(kind Kind, text string) Step {
	return Step{Kind: kind, Who: n.who(), Role: n.Spec.Role, Text: text, Machine: n.Machine, KubeNode: n.Kube, ChangeID: n.changeID}
}

func leaverWho(l *inventory.Leaver) Who { return Who{Name: l.Name, Former: l.Address} }

func leaverStep(l *inventory.Leaver, kind Kind, text string) Step {
	return Step{Kind: kind, Who: leaverWho(l), Role: l.Role, Text: text, Machine: l.Machine, KubeNode: l.Kube, ChangeID: leaveID}
}

// rebooted reports whether this run has told a node to reboot, and whether the
// node still shows the boot that it was told in.
func (s *state) rebooted(n *node) (told, sameBoot bool) {
	for kind, done := range s.progress.Done[n.who()] {
		if kinds[kind].reboots {
			told, sameBoot = true, sameBoot || done.Machine.BootID == n.Machine.BootID
		}
	}
	return told, sameBoot
}

func (s *state) rebooting(n *node) bool {
	_, sameBoot := s.rebooted(n)
	return sameBoot
}

// usable reports whether a step can be sent to a configured node now.
func (s *state) usable(n *node) bool {
	return n.Machine.Up() && n.Predecessor == nil && !n.Spec.Paused && !s.rebooting(n)
}

// level is a node's health. One that is about to go down counts as down.
func (s *state) level(n *node) cluster.Level {
	if s.rebooting(n) {
		return cluster.LevelNone
	}
	return n.Report.Level
}

// recovering reports whether a node is less healthy than before it was last changed.
func (s *state) recovering(n *node) bool {
	return !n.Spec.Paused && s.level(n) < n.Record.RequiredHealth
}

// tookChange reports whether what a node last underwent was part of the present
// goal. After a kill the record does not say, but the cordon or the config does.
func (s *state) tookChange(n *node) bool {
	recorded := n.Record.ChangeID
	switch {
	case n.Record.Wiped:
		return !n.Machine.Up() || s.progress.has(n.who(), Configure) || s.runsDesired(n)
	case n.cordoned() && recorded != "" && recorded != n.changeID && n.Machine.Up():
		// The drain for a repair is not the repair itself.
		return n.Kube.Cordon.ChangeID == n.changeID && !s.needsUpgrade(n) && !s.needsResize(n) && s.runsDesired(n)
	case n.cordoned():
		return n.Kube.Cordon.ChangeID == n.changeID
	case recorded != "" || n.Machine.Config == nil:
		return recorded == n.changeID
	}
	return s.runsDesired(n)
}

// runsDesired reports whether a node has the program's config, Kubernetes versions aside.
func (s *state) runsDesired(n *node) bool {
	return n.Machine.Config.Hash == s.renderAt(n, s.pinsFor(n), n.Machine.Config.Components, &findings{}).On(n.talos).Hash
}

// onTrial reports whether a node has yet to recover from the present goal.
func (s *state) onTrial(n *node) bool { return s.recovering(n) && s.tookChange(n) }

// repairing reports whether a node was hurt by a change that the program has
// since left behind. It is changed ahead of the others and whatever their
// health, so that a revert always works.
func (s *state) repairing(n *node) bool {
	hurt := s.recovering(n) && !s.tookChange(n) || s.founderIsOutdated(n)
	return hurt && !s.progress.has(n.who(), Configure)
}

// unavailable reports whether we have taken a node out of service. One that is
// down for reasons of its own holds up nothing.
func (s *state) unavailable(n *node) bool {
	switch running := s.progress.Running[n.who()]; {
	case n.Spec.Paused:
		return false
	case running.Rolls() || running.Kind == Drain || s.Wiped(n.Node) || s.inResize(n):
		return true
	case n.cordoned() && (n.Machine.Up() || n.Kube.Cordon.ChangeID == n.changeID):
		return true
	case s.usable(n) && s.reinstalls(n):
		// It waits for its turn, so it must not hold up those before it.
		return false
	}
	return s.onTrial(n)
}

// etcd is the member list for the quorum package. A member that this run is
// taking down counts as down, since Talos replies before it acts.
func (s *state) etcd() quorum.State {
	etcd := quorum.State{Split: s.Etcd.Split, Problem: s.Etcd.QuorumCondition(s.expectedMembers()).Message, Declared: len(s.controlPlanes), Answering: s.Etcd.Answering}
	for _, member := range s.Etcd.Members {
		stopping := slices.ContainsFunc(s.controlPlanes, func(n *node) bool {
			return n.Member != nil && n.Member.ID == member.ID && (s.rebooting(n) || kinds[s.progress.Running[n.who()].Kind].etcd == stops)
		})
		etcd.Members = append(etcd.Members, quorum.Member{
			ID: member.ID, Name: cmp.Or(s.Owners[member.ID], member.Name), Learner: member.Learner, Healthy: s.Etcd.Healthy[member.ID] && !stopping,
		})
	}
	return etcd
}
