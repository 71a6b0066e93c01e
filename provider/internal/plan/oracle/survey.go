package oracle

import (
	"cmp"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// survey matches what was observed to the nodes that are declared and to those
// that have to leave.
type survey struct {
	goal     Goal
	spec     cluster.Spec
	record   cluster.Record
	snapshot cluster.Snapshot
	progress Progress

	// nodes are the declared ones: control planes first, each role by name.
	nodes   []*node
	leavers []*leaver
	// ours holds every configured machine once, by machine ID.
	ours map[string]*cluster.Machine
	// recordedAs maps a machine ID to the name that state has for it.
	recordedAs map[string]string

	health       health.Report
	etcd         health.Etcd
	bootstrapped bool
	// started holds the nodes that have a ready step in the plan.
	started map[Who]bool
}

// node is a declared node and what stands in its place.
type node struct {
	name string
	spec cluster.Node
	// rec is zero while the name still belongs to a predecessor.
	rec      cluster.NodeRecord
	recorded bool
	// machine is the node itself, the blank machine that is to become it, or
	// whatever else is at its address. It is never nil.
	machine     *cluster.Machine
	predecessor *leaver
	newInstance bool

	kube   cluster.KubeNode // Its Name is empty if there is none.
	member *cluster.Member
	report health.NodeReport

	desired
}

func (n *node) who() Who           { return Who{Name: n.name} }
func (n *node) controlPlane() bool { return n.spec.Role == cluster.ControlPlane }
func (n *node) blank() bool        { return n.machine.Presence == cluster.Blank }

func (n *node) step(kind Kind, text string) Step {
	return Step{Kind: kind, Who: n.who(), Role: n.spec.Role, Text: text, Machine: n.machine, KubeNode: n.kube, ChangeID: n.aim}
}

func newSurvey(goal Goal, record cluster.Record, snapshot cluster.Snapshot, progress Progress) *survey {
	s := &survey{
		goal: goal, spec: goal.Spec, record: record, snapshot: snapshot, progress: progress,
		ours: map[string]*cluster.Machine{}, recordedAs: map[string]string{}, started: map[Who]bool{},
	}
	s.bootstrapped = record.Bootstrapped || snapshot.Kubernetes.Answered
	for _, machine := range snapshot.Machines {
		if machine.Presence != cluster.Ours || machine.ID == "" || machine.Config == nil {
			continue
		}
		if other := s.ours[machine.ID]; other == nil || preferred(machine, other) {
			s.ours[machine.ID] = machine
		}
		s.bootstrapped = s.bootstrapped || machine.Etcd.HasData == cluster.Yes || restoreMark(machine) != ""
	}
	for name, rec := range record.Nodes {
		if rec.MachineID != "" {
			s.recordedAs[rec.MachineID] = name
		}
	}
	marked := map[string]*cluster.Machine{}
	for _, id := range slices.Sorted(maps.Keys(s.ours)) {
		if machine := s.ours[id]; s.marked(machine.Config.Mark) && s.recordedAs[id] == "" {
			marked[machine.Config.Mark.Node] = machine
		}
	}
	for _, name := range slices.Concat(s.spec.Names(cluster.ControlPlane), s.spec.Names(cluster.Worker)) {
		s.nodes = append(s.nodes, s.locate(name, marked[name]))
	}
	s.judge()
	s.findLeavers(marked)
	return s
}

// preferred chooses between two sightings of one machine.
func preferred(a, b *cluster.Machine) bool {
	if a.Via.IsZero() != b.Via.IsZero() {
		return a.Via.IsZero()
	}
	return a.Address.String() < b.Address.String()
}

// marked reports whether a mark is that of one of our declared or former nodes.
func (s *survey) marked(mark cluster.Mark) bool {
	return s.record.Owns(mark) && mark.Node != "" && mark.Pool == ""
}

// locate finds what stands in a declared node's place. marked is a machine that
// state does not know but that bears the node's name in our mark, or nil.
func (s *survey) locate(name string, marked *cluster.Machine) *node {
	n := &node{name: name, spec: s.spec.Nodes[name]}
	n.rec, n.recorded = s.record.Nodes[name]
	known := n.rec.MachineID != ""
	n.newInstance = known && n.rec.InstanceID != "" && n.spec.InstanceID != "" && n.rec.InstanceID != n.spec.InstanceID

	self := marked
	if known {
		self = s.ours[n.rec.MachineID]
	}
	here := s.snapshot.At(n.spec.Address)
	waiting := here
	if !n.spec.MaintenanceAddress.IsZero() {
		waiting = s.snapshot.At(n.spec.MaintenanceAddress)
	}
	// A lease that the node once had may be another machine's by now, so a blank
	// machine there replaces a known node only with some sign that it is meant to.
	meant := n.newInstance || self == nil && (!known || slices.Contains(waiting.MACs, cmp.Or(n.spec.MAC, n.rec.Seen.MAC)))
	atHome := self != nil && here.Presence == cluster.Ours && here.ID == self.ID

	switch {
	case waiting.Presence == cluster.Blank && meant && (atHome || here.Presence == cluster.Silent || here.Presence == cluster.Blank):
		n.machine = waiting
	case atHome && n.newInstance && waiting.Presence == cluster.Silent && n.spec.MaintenanceAddress != n.rec.MaintenanceAddress:
		// The new machine has yet to come up, and the old one must stay until it does.
		n.machine = waiting
	case here.Presence != cluster.Silent:
		n.machine = here
	case self != nil && !n.newInstance:
		n.machine = self
	case !n.recorded:
		n.machine = waiting
	default:
		n.machine = here
	}

	replaced := n.blank() || n.machine.Presence == cluster.Ours && n.machine.ID != "" && n.machine.ID != n.rec.MachineID
	if known && replaced && !n.spec.Paused {
		n.predecessor = s.recordedLeaver(name, n.rec, nil)
		n.predecessor.successor = n
		n.rec, n.recorded = cluster.NodeRecord{}, false
	}
	return n
}

// judge evaluates the health of the declared nodes, as ClusterHealth would.
func (s *survey) judge() {
	level := s.spec.WaitFor
	subjects := make([]health.Subject, len(s.nodes))
	for i, n := range s.nodes {
		address := n.spec.Address
		if n.machine.Presence != cluster.Silent {
			address = n.machine.Address
		}
		subjects[i] = health.Subject{
			Name: n.name, Role: n.spec.Role, Address: address,
			MachineID: n.rec.MachineID, NodeName: n.rec.Seen.NodeName, Exempt: n.spec.Paused,
		}
		if level == cluster.LevelNone && n.controlPlane() && n.machine.Up() {
			level = defaultLevel(n.machine.Config)
		}
	}
	s.health = health.Evaluate(subjects, s.snapshot, cmp.Or(level, cluster.LevelReady))
	s.etcd = s.health.Etcd
	for _, n := range s.nodes {
		n.report = s.health.Nodes[n.name]
	}
}

// defaultLevel is what up waits for unless told otherwise: without a CNI no
// node becomes Ready.
func defaultLevel(controlPlane *cluster.Config) cluster.Level {
	if controlPlane.HasCNI {
		return cluster.LevelReady
	}
	return cluster.LevelAPI
}

// rebooting reports whether a node has been told to reboot and still shows the
// boot that it was told in.
func (s *survey) rebooting(n *node) bool {
	for _, kind := range []Kind{Reboot, Upgrade, WipeEtcd} {
		if done, ok := s.progress.did(n.who(), kind); ok && done.Machine.BootID == n.machine.BootID {
			return true
		}
	}
	return false
}

// usable reports whether a step can be sent to a configured node now.
func (s *survey) usable(n *node) bool {
	return n.machine.Up() && n.predecessor == nil && !n.spec.Paused && !s.rebooting(n)
}

// level is a node's health. One that is about to go down counts as down.
func (s *survey) level(n *node) cluster.Level {
	if s.rebooting(n) {
		return cluster.LevelNone
	}
	return n.report.Level
}
