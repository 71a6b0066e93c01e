package oracle

import (
	"cmp"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// leaver is a machine that was a node and is declared no longer, or whose name
// has gone to another machine.
type leaver struct {
	cluster.Stray
	// rec is zero for a stray, which state does not hold as a node.
	rec      cluster.NodeRecord
	recorded bool
	// machine is the leaver itself, or nil if it answers nowhere.
	machine   *cluster.Machine
	successor *node

	kube   cluster.KubeNode
	member *cluster.Member
}

func (l *leaver) who() Who           { return Who{Name: l.Name, Former: l.Address} }
func (l *leaver) controlPlane() bool { return l.Role == cluster.ControlPlane }

// title names the leaver in a message.
func (l *leaver) title() string {
	if l.successor != nil {
		return "the old " + l.Name
	}
	return l.Name
}

func (l *leaver) step(kind Kind, text string) Step {
	return Step{Kind: kind, Who: l.who(), Role: l.Role, Text: text, Machine: l.machine, KubeNode: l.kube, ChangeID: "leave"}
}

// hosts lists the addresses by which the leaver was known.
func (l *leaver) hosts() []string {
	hosts := []string{l.Address.Host, l.rec.PrivateAddress.Host, l.kube.IP}
	if l.machine != nil {
		hosts = append(hosts, l.machine.IPs...)
	}
	return slices.DeleteFunc(hosts, func(host string) bool { return host == "" })
}

// recordedLeaver makes a leaver of a node in state. marked stands in for a
// machine that was configured but never seen again.
func (s *survey) recordedLeaver(name string, rec cluster.NodeRecord, marked *cluster.Machine) *leaver {
	l := &leaver{rec: rec, recorded: true, machine: marked, Stray: cluster.Stray{
		Name: name, Role: rec.Role, Address: rec.Address, MaintenanceAddress: rec.MaintenanceAddress, NodeName: rec.Seen.NodeName,
	}}
	if rec.MachineID != "" {
		l.machine = s.ours[rec.MachineID]
	}
	s.leavers = append(s.leavers, l)
	return l
}

// findLeavers lists the leavers, and gives every Node and etcd member to the
// one node that it belongs to. What is left over is not ours, and is never removed.
func (s *survey) findLeavers(marked map[string]*cluster.Machine) {
	for _, name := range slices.Sorted(maps.Keys(s.record.Nodes)) {
		if _, declared := s.spec.Nodes[name]; !declared {
			s.recordedLeaver(name, s.record.Nodes[name], marked[name])
		}
	}
	s.findStrayMachines()
	s.assignKubeNodes()
	s.assignMembers()
	slices.SortStableFunc(s.leavers, func(a, b *leaver) int { return cmp.Compare(a.Name, b.Name) })
}

// findStrayMachines finds the machines that bear our mark and that state does
// not hold, such as those that a killed run configured.
func (s *survey) findStrayMachines() {
	taken := map[string]bool{}
	for _, n := range s.nodes {
		taken[n.machine.ID], taken[n.rec.MachineID] = true, true
	}
	for _, l := range s.leavers {
		if l.machine != nil {
			taken[l.machine.ID] = true
		}
	}
	for id, machine := range s.ours {
		taken[id] = taken[id] || s.arriving(machine.Config.Mark.Node)
	}
	for _, stray := range s.record.Strays {
		l := &leaver{Stray: stray}
		there := s.snapshot.At(stray.Address)
		if there.Presence == cluster.Ours && there.Config != nil && s.marked(there.Config.Mark) && there.Config.Mark.Node == stray.Name && !taken[there.ID] {
			l.machine, taken[there.ID] = there, true
		}
		// Unless its machine was found, a stray whose name is declared again may
		// be that very node; what it left behind is found through its Node.
		if _, declared := s.spec.Nodes[stray.Name]; l.machine != nil || !declared {
			s.leavers = append(s.leavers, l)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.ours)) {
		if machine := s.ours[id]; !taken[id] && s.marked(machine.Config.Mark) {
			s.leavers = append(s.leavers, &leaver{machine: machine, Stray: cluster.Stray{
				Name: machine.Config.Mark.Node, Role: machine.Config.Role, Address: machine.Address,
				NodeName: machine.NodeName, Indirect: !machine.Via.IsZero(),
			}})
		}
	}
}

// arriving reports whether a node was configured in this run and was last seen
// blank. A newer look by another way, such as at the private address of its etcd
// member, may already show it. That is the node itself, and no stray.
func (s *survey) arriving(name string) bool {
	return s.progress.Sent[Who{Name: name}] && slices.ContainsFunc(s.nodes, func(n *node) bool { return n.name == name && n.blank() })
}

func (s *survey) assignKubeNodes() {
	free := maps.Clone(s.snapshot.Kubernetes.Nodes)
	take := func(name string) cluster.KubeNode {
		found := free[name]
		delete(free, name)
		return found
	}
	// A machine that answers says itself which Node is its own.
	for _, l := range s.leavers {
		if l.machine != nil {
			l.kube = take(l.machine.NodeName)
		}
	}
	for _, n := range s.nodes {
		if n.machine.Presence == cluster.Ours && n.machine.NodeName != "" {
			n.kube = take(n.machine.NodeName)
		}
	}
	for _, machine := range s.ours {
		take(machine.NodeName)
	}

	byMark := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(free)) {
		if mark := free[name].Mark; s.marked(mark) {
			byMark[mark.Node] = name
		}
	}
	takeSilent := func(name, nodeName string) cluster.KubeNode {
		if found, ok := free[nodeName]; ok && (found.Mark.Owner == "" || s.marked(found.Mark) && found.Mark.Node == name) {
			return take(nodeName)
		}
		return take(byMark[name])
	}
	for _, n := range s.nodes {
		if n.kube.Name == "" && n.machine.NodeName == "" && n.predecessor == nil && (!n.blank() || n.spec.Paused) {
			n.kube = takeSilent(n.name, n.rec.Seen.NodeName)
		}
	}
	for _, l := range s.leavers {
		if l.machine == nil {
			l.kube = takeSilent(l.Name, l.NodeName)
		}
	}

	for _, name := range slices.Sorted(maps.Keys(free)) {
		if found := free[name]; s.marked(found.Mark) && !s.arriving(found.Mark.Node) {
			stray := cluster.Stray{Name: found.Mark.Node, Role: cluster.Worker, Address: cluster.Address{Host: cmp.Or(found.IP, name)}, NodeName: name, Indirect: true}
			if found.ControlPlane {
				stray.Role = cluster.ControlPlane
			}
			s.leavers = append(s.leavers, &leaver{Stray: stray, kube: found})
		}
	}
}

func (s *survey) assignMembers() {
	free := slices.Clone(s.etcd.Members)
	take := func(match func(cluster.Member) bool) *cluster.Member {
		i := slices.IndexFunc(free, match)
		if i < 0 {
			return nil
		}
		member := free[i]
		free = slices.Delete(free, i, i+1)
		return &member
	}
	withID := func(id uint64) *cluster.Member { return take(func(m cluster.Member) bool { return m.ID == id }) }
	goingBy := func(name string, hosts []string) *cluster.Member {
		return take(func(m cluster.Member) bool { return health.Hosts(m, name, hosts) })
	}
	controlPlanes := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !n.controlPlane() })
	leavers := slices.DeleteFunc(slices.Clone(s.leavers), func(l *leaver) bool { return !l.controlPlane() })

	// The surest evidence goes first: what a machine says now, then the ID on
	// record, and only then names and addresses, which pass from one machine to
	// the next.
	for _, n := range controlPlanes {
		n.member = withID(n.machine.Etcd.MemberID)
	}
	for _, l := range leavers {
		if l.machine != nil {
			l.member = withID(l.machine.Etcd.MemberID)
		}
	}
	for _, machine := range s.ours {
		withID(machine.Etcd.MemberID)
	}
	for _, n := range controlPlanes {
		if n.member == nil {
			n.member = withID(n.rec.Seen.MemberID)
		}
	}
	for _, l := range leavers {
		if l.member == nil {
			l.member = withID(l.rec.Seen.MemberID)
		}
	}
	for _, n := range controlPlanes {
		if n.member == nil && !n.blank() {
			n.member = goingBy(cmp.Or(n.machine.Hostname, n.rec.Seen.NodeName, n.kube.Name), append([]string{n.spec.PeerHost()}, n.machine.IPs...))
		}
	}
	for _, l := range leavers {
		if l.member == nil {
			l.member = goingBy(cmp.Or(l.NodeName, l.kube.Name), l.hosts())
		}
	}
	// A killed run may have left nothing of a control plane but its member.
	for _, former := range s.goal.Former {
		if there := s.snapshot.At(former.Address); former.Role == cluster.ControlPlane && there.Presence != cluster.Ours {
			if member := goingBy("", []string{former.Address.Host}); member != nil {
				s.leavers = append(s.leavers, &leaver{Stray: former, member: member})
			}
		}
	}
}
