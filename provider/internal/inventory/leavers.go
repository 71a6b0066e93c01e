package inventory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Leaver is a machine that was a node and is declared no longer, or whose name
// has gone to another machine.
type Leaver struct {
	cluster.Stray
	// Record is zero for a stray, which state does not hold as a node.
	Record   cluster.NodeRecord
	Recorded bool
	// Machine is the leaver itself, or nil if it answers nowhere.
	Machine   *cluster.Machine
	Successor *Node

	Kube   cluster.KubeNode
	Member *cluster.Member
}

// ControlPlane reports whether the leaver was one.
func (l *Leaver) ControlPlane() bool { return l.Role == cluster.ControlPlane }

// Title names the leaver in a message.
func (l *Leaver) Title() string {
	if l.Successor != nil {
		return "the old " + l.Name
	}
	return l.Name
}

// Hosts lists the addresses by which the leaver was known.
func (l *Leaver) Hosts() []string {
	hosts := []string{l.Address.Host, l.Record.PrivateAddress.Host, l.Kube.IP}
	if l.Machine != nil {
		hosts = append(hosts, l.Machine.IPs...)
	}
	return slices.DeleteFunc(hosts, func(host string) bool { return host == "" })
}

// recordedLeaver makes a leaver of a node in state. marked stands in for a
// machine that was configured but never seen again.
func (inv *Inventory) recordedLeaver(name string, rec cluster.NodeRecord, marked *cluster.Machine) *Leaver {
	l := &Leaver{Record: rec, Recorded: true, Machine: marked, Stray: cluster.Stray{
		Name: name, Role: rec.Role, Address: rec.Address, MaintenanceAddress: rec.MaintenanceAddress, NodeName: rec.Seen.NodeName,
	}}
	if rec.MachineID != "" {
		l.Machine = inv.Ours[rec.MachineID]
	}
	inv.Leavers = append(inv.Leavers, l)
	return l
}

// findLeavers lists the leavers, and gives every Node and etcd member to the
// one node that it belongs to. What is left over is not ours, and is never removed.
func (inv *Inventory) findLeavers(marked map[string]*cluster.Machine) {
	for _, name := range slices.Sorted(maps.Keys(inv.Record.Nodes)) {
		if _, declared := inv.Spec.Nodes[name]; !declared {
			inv.recordedLeaver(name, inv.Record.Nodes[name], marked[name])
		}
	}
	inv.findReturned()
	inv.findStrayMachines()
	inv.assignKubeNodes()
	inv.assignMembers()
	slices.SortStableFunc(inv.Leavers, func(a, b *Leaver) int { return cmp.Compare(a.Name, b.Name) })
}

// findReturned gives a leaver the machine ID under which it came back from its reset.
func (inv *Inventory) findReturned() {
	for id, machine := range inv.Ours {
		mark := machine.Config.Mark
		if mark.Returned == "" || !inv.marked(mark) || slices.ContainsFunc(inv.Nodes, func(n *Node) bool { return n.Machine.ID == id }) {
			continue
		}
		for _, l := range inv.Leavers {
			if l.Machine == nil && l.Name == mark.Node {
				l.Machine = machine
			}
		}
	}
}

// findStrayMachines finds the machines that bear our mark and that state does
// not hold, such as those that a killed run configured.
func (inv *Inventory) findStrayMachines() {
	taken := map[string]bool{}
	for _, n := range inv.Nodes {
		taken[n.Machine.ID], taken[n.Record.MachineID] = true, true
	}
	for _, l := range inv.Leavers {
		if l.Machine != nil {
			taken[l.Machine.ID] = true
		}
	}
	for id, machine := range inv.Ours {
		taken[id] = taken[id] || inv.arriving(machine.Config.Mark.Node)
	}
	for _, stray := range inv.Record.Strays {
		l := &Leaver{Stray: stray}
		there := inv.Snapshot.At(stray.Address)
		if there.Presence == cluster.Ours && there.Config != nil && inv.marked(there.Config.Mark) && there.Config.Mark.Node == stray.Name && !taken[there.ID] {
			l.Machine, taken[there.ID] = there, true
		}
		// Unless its machine was found, a stray whose name is declared again may
		// be that very node; what it left behind is found through its Node.
		if _, declared := inv.Spec.Nodes[stray.Name]; l.Machine != nil || !declared {
			inv.Leavers = append(inv.Leavers, l)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(inv.Ours)) {
		if machine := inv.Ours[id]; !taken[id] && inv.marked(machine.Config.Mark) {
			inv.Leavers = append(inv.Leavers, &Leaver{Machine: machine, Stray: cluster.Stray{
				Name: machine.Config.Mark.Node, Role: machine.Config.Role, Address: machine.Address,
				NodeName: machine.NodeName, Indirect: !machine.Via.IsZero(),
			}})
		}
	}
}

// arriving reports whether a node was configured in this run and was last seen
// blank. A newer look by another way, such as at the private address of its etcd
// member, may already show it. That is the node itself, and no stray.
func (inv *Inventory) arriving(name string) bool {
	return inv.sent(name) && slices.ContainsFunc(inv.Nodes, func(n *Node) bool { return n.Name == name && n.Blank() })
}

func (inv *Inventory) assignKubeNodes() {
	free := maps.Clone(inv.Snapshot.Kubernetes.Nodes)
	take := func(name string) cluster.KubeNode {
		found := free[name]
		delete(free, name)
		return found
	}
	// A machine that answers says itself which Node is its own.
	for _, l := range inv.Leavers {
		if l.Machine != nil {
			l.Kube = take(l.Machine.NodeName)
		}
	}
	for _, n := range inv.Nodes {
		if n.Machine.Presence == cluster.Ours && n.Machine.NodeName != "" {
			n.Kube = take(n.Machine.NodeName)
		}
	}
	for _, machine := range inv.Ours {
		take(machine.NodeName)
	}

	byMark := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(free)) {
		if mark := free[name].Mark; inv.marked(mark) {
			byMark[mark.Node] = name
		}
	}
	takeSilent := func(name, nodeName string) cluster.KubeNode {
		if found, ok := free[nodeName]; ok && (found.Mark.Owner == "" || inv.marked(found.Mark) && found.Mark.Node == name) {
			return take(nodeName)
		}
		return take(byMark[name])
	}
	for _, n := range inv.Nodes {
		if n.Kube.Name == "" && n.Machine.NodeName == "" && n.Predecessor == nil && (!n.Blank() || n.Spec.Paused) {
			n.Kube = takeSilent(n.Name, n.Record.Seen.NodeName)
		}
	}
	for _, l := range inv.Leavers {
		if l.Machine == nil {
			l.Kube = takeSilent(l.Name, l.NodeName)
		}
	}

	for _, name := range slices.Sorted(maps.Keys(free)) {
		if found := free[name]; inv.marked(found.Mark) && !inv.arriving(found.Mark.Node) {
			stray := cluster.Stray{Name: found.Mark.Node, Role: cluster.Worker, Address: cluster.Address{Host: cmp.Or(found.IP, name)}, NodeName: name, Indirect: true}
			if found.ControlPlane {
				stray.Role = cluster.ControlPlane
			}
			inv.Leavers = append(inv.Leavers, &Leaver{Stray: stray, Kube: found})
		}
	}
}

func (inv *Inventory) assignMembers() {
	free := slices.Clone(inv.Etcd.Members)
	take := func(owner string, match func(cluster.Member) bool) *cluster.Member {
		i := slices.IndexFunc(free, match)
		if i < 0 {
			return nil
		}
		member := free[i]
		free, inv.Owners[member.ID] = slices.Delete(free, i, i+1), owner
		return &member
	}
	withID := func(owner string, id uint64) *cluster.Member {
		return take(owner, func(m cluster.Member) bool { return m.ID == id })
	}
	goingBy := func(owner, name string, hosts []string) *cluster.Member {
		return take(owner, func(m cluster.Member) bool { return health.Hosts(m, name, hosts) })
	}
	controlPlanes, leavers := inv.ControlPlanes, inv.LeavingControlPlanes()

	// The surest evidence goes first: what a machine says now, then the ID on
	// record, and only then names and addresses, which pass from one machine to
	// the next.
	for _, n := range controlPlanes {
		n.Member = withID(n.Name, n.Machine.Etcd.MemberID)
	}
	for _, l := range leavers {
		if l.Machine != nil {
			l.Member = withID(l.Title(), l.Machine.Etcd.MemberID)
		}
	}
	for _, machine := range inv.Ours {
		withID("", machine.Etcd.MemberID)
	}
	for _, n := range controlPlanes {
		if n.Member == nil {
			n.Member = withID(n.Name, n.Record.Seen.MemberID)
		}
	}
	for _, l := range leavers {
		if l.Member == nil {
			l.Member = withID(l.Title(), l.Record.Seen.MemberID)
		}
	}
	for _, n := range controlPlanes {
		if n.Member == nil && !n.Blank() {
			n.Member = goingBy(n.Name, cmp.Or(n.Machine.Hostname, n.Record.Seen.NodeName, n.Kube.Name), append([]string{n.Spec.PeerHost()}, n.Machine.IPs...))
		}
	}
	for _, l := range leavers {
		if l.Member == nil {
			l.Member = goingBy(l.Title(), cmp.Or(l.NodeName, l.Kube.Name), l.Hosts())
		}
	}
	// A killed run may have left nothing of a control plane but its member.
	for _, former := range inv.former {
		if there := inv.Snapshot.At(former.Address); former.Role == cluster.ControlPlane && there.Presence != cluster.Ours {
			if member := goingBy(former.Name, "", []string{former.Address.Host}); member != nil {
				inv.Leavers = append(inv.Leavers, &Leaver{Stray: former, Member: member})
			}
		}
	}
}

// LeavingControlPlanes lists the leavers that were control planes.
func (inv *Inventory) LeavingControlPlanes() []*Leaver {
	return slices.DeleteFunc(slices.Clone(inv.Leavers), func(l *Leaver) bool { return !l.ControlPlane() })
}
