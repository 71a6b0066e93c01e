// Package inventory says who is who. It matches the machines, Nodes and etcd
// members of a snapshot to the nodes that are declared and to those that have to
// leave, and says why a node is absent. It is pure, and decides on no step.
package inventory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Inventory is who is who in one snapshot. It is read-only once built.
type Inventory struct {
	Spec     cluster.Spec
	Record   cluster.Record
	Snapshot cluster.Snapshot

	// Nodes are the declared ones: ControlPlanes first, each role by name.
	Nodes, ControlPlanes []*Node
	// Leavers are sorted by name.
	Leavers []*Leaver
	// Ours holds every configured machine once, by machine ID.
	Ours map[string]*cluster.Machine
	// Owners names the node that each etcd member belongs to, by member ID.
	Owners map[uint64]string

	Health health.Report
	Etcd   health.Etcd
	// Bootstrapped is set if state or any machine shows that etcd was ever started.
	Bootstrapped bool

	former []cluster.Stray
	sent   func(name string) bool
	// recordedAs maps a machine ID to the name that state has for it.
	recordedAs map[string]string
}

// Node is a declared node and what stands in its place.
type Node struct {
	Name string
	Spec cluster.Node
	// Record is zero while the name still belongs to a Predecessor.
	Record   cluster.NodeRecord
	Recorded bool
	// Machine is the node itself, the blank machine that is to become it, or
	// whatever else is at its address. It is never nil.
	Machine     *cluster.Machine
	Predecessor *Leaver
	NewInstance bool

	Kube   cluster.KubeNode // Its Name is empty if there is none.
	Member *cluster.Member
	Report health.NodeReport
}

// ControlPlane reports whether the node is declared as one.
func (n *Node) ControlPlane() bool { return n.Spec.Role == cluster.ControlPlane }

// Blank reports whether a machine in maintenance mode stands in the node's place.
func (n *Node) Blank() bool { return n.Machine.Presence == cluster.Blank }

// New takes the inventory. former lists the nodes that were declared lately, and
// sent reports whether the present run has sent a node its first config.
func New(spec cluster.Spec, record cluster.Record, snapshot cluster.Snapshot, former []cluster.Stray, sent func(name string) bool) *Inventory {
	inv := &Inventory{
		Spec: spec, Record: record, Snapshot: snapshot, former: former, sent: sent,
		Ours: map[string]*cluster.Machine{}, Owners: map[uint64]string{}, recordedAs: map[string]string{},
	}
	inv.Bootstrapped = record.EtcdHasRun() || snapshot.Kubernetes.Answered
	for _, machine := range snapshot.Machines {
		if machine.Presence != cluster.Ours || machine.ID == "" || machine.Config == nil {
			continue
		}
		if other := inv.Ours[machine.ID]; other == nil || preferred(machine, other) {
			inv.Ours[machine.ID] = machine
		}
		inv.Bootstrapped = inv.Bootstrapped || machine.Etcd.HasData == cluster.Yes || RestoreMark(machine) != ""
	}
	for name, rec := range record.Nodes {
		if rec.MachineID != "" {
			inv.recordedAs[rec.MachineID] = name
		}
	}
	marked := map[string]*cluster.Machine{}
	for _, id := range slices.Sorted(maps.Keys(inv.Ours)) {
		if machine := inv.Ours[id]; inv.marked(machine.Config.Mark) && inv.recordedAs[id] == "" {
			marked[machine.Config.Mark.Node] = machine
		}
	}
	controlPlanes := spec.Names(cluster.ControlPlane)
	for _, name := range slices.Concat(controlPlanes, spec.Names(cluster.Worker)) {
		inv.Nodes = append(inv.Nodes, inv.locate(name, marked[name]))
	}
	inv.ControlPlanes = inv.Nodes[:len(controlPlanes)]
	inv.judge()
	inv.findLeavers(marked)
	return inv
}

// preferred chooses between two sightings of one machine.
func preferred(a, b *cluster.Machine) bool {
	if a.Via.IsZero() != b.Via.IsZero() {
		return a.Via.IsZero()
	}
	return a.Address.String() < b.Address.String()
}

// marked reports whether a mark is that of one of our declared or former nodes.
func (inv *Inventory) marked(mark cluster.Mark) bool {
	return inv.Record.Owns(mark) && mark.Node != "" && mark.Pool == ""
}

// locate finds what stands in a declared node's place. marked is a machine that
// state does not know but that bears the node's name in our mark, or nil.
func (inv *Inventory) locate(name string, marked *cluster.Machine) *Node {
	n := &Node{Name: name, Spec: inv.Spec.Nodes[name]}
	n.Record, n.Recorded = inv.Record.Nodes[name]
	known := n.Record.MachineID != ""
	n.NewInstance = known && n.Record.InstanceID != "" && n.Spec.InstanceID != "" && n.Record.InstanceID != n.Spec.InstanceID

	self := marked
	if known {
		self = inv.Ours[n.Record.MachineID]
	}
	here := inv.Snapshot.At(n.Spec.Address)
	waiting := here
	if !n.Spec.MaintenanceAddress.IsZero() {
		waiting = inv.Snapshot.At(n.Spec.MaintenanceAddress)
	}
	// A lease that the node once had may be another machine's by now, so a blank
	// machine there replaces a known node only with some sign that it is meant to.
	meant := n.NewInstance || self == nil && (!known || slices.Contains(waiting.MACs, cmp.Or(n.Spec.MAC, n.Record.Seen.MAC)))
	atHome := self != nil && here.Presence == cluster.Ours && here.ID == self.ID
	addressIsFree := here.Presence == cluster.Silent || here.Presence == cluster.Blank
	newLease := n.NewInstance && n.Spec.MaintenanceAddress != n.Record.MaintenanceAddress

	switch {
	case waiting.Presence == cluster.Blank && meant && (atHome || addressIsFree):
		n.Machine = waiting
	case waiting.Presence == cluster.Silent && atHome && newLease:
		// The new machine has yet to come up, and the old one must stay until it does.
		n.Machine = waiting
	case here.Presence != cluster.Silent:
		n.Machine = here
	case self != nil && !n.NewInstance:
		n.Machine = self
	case !n.Recorded:
		n.Machine = waiting
	default:
		n.Machine = here
	}

	replaced := n.Blank() || n.Machine.Presence == cluster.Ours && n.Machine.ID != "" && n.Machine.ID != n.Record.MachineID
	if known && replaced && !n.Spec.Paused {
		n.Predecessor = inv.recordedLeaver(name, n.Record, nil)
		n.Predecessor.Successor = n
		n.Record, n.Recorded = cluster.NodeRecord{}, false
	}
	return n
}

// judge evaluates the health of the declared nodes, as ClusterHealth would.
func (inv *Inventory) judge() {
	level := inv.Spec.WaitFor
	subjects := make([]health.Subject, len(inv.Nodes))
	for i, n := range inv.Nodes {
		address := n.Spec.Address
		if n.Machine.Presence != cluster.Silent {
			address = n.Machine.Address
		}
		subjects[i] = health.Subject{
			Name: n.Name, Role: n.Spec.Role, Address: address,
			MachineID: n.Record.MachineID, NodeName: n.Record.Seen.NodeName, Exempt: n.Spec.Paused,
		}
		if level == cluster.LevelNone && n.ControlPlane() && n.Machine.Up() {
			level = DefaultLevel(n.Machine.Config)
		}
	}
	inv.Health = health.Evaluate(subjects, inv.Snapshot, cmp.Or(level, cluster.LevelReady))
	inv.Etcd = inv.Health.Etcd
	for _, n := range inv.Nodes {
		n.Report = inv.Health.Nodes[n.Name]
	}
}

// DefaultLevel is what up waits for unless told otherwise: without a CNI no
// node becomes Ready.
func DefaultLevel(controlPlane *cluster.Config) cluster.Level {
	if controlPlane.HasCNI {
		return cluster.LevelReady
	}
	return cluster.LevelAPI
}
