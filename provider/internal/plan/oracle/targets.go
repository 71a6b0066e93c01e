package oracle

import (
	"cmp"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Targets lists the addresses that a plan needs to have seen, for each node.
// The list under the zero Who is for machines that may turn out to be ours. What
// one snapshot shows can add to it, so ask again after a look.
func Targets(goal Goal, record cluster.Record, snapshot cluster.Snapshot) map[Who][]cluster.Target {
	s := newSurvey(goal, record, snapshot, Progress{})
	targets := map[Who][]cluster.Target{}
	listed := map[cluster.Address]cluster.Target{}
	add := func(who Who, target cluster.Target) {
		if target.Address.IsZero() {
			return
		}
		// An address is probed one way, that of its first and surest mention.
		if earlier, ok := listed[target.Address]; ok {
			target = earlier
		}
		listed[target.Address] = target
		if !slices.Contains(targets[who], target) {
			targets[who] = append(targets[who], target)
		}
	}
	indirect := func(who Who, host string, controlPlane bool) {
		add(who, cluster.Target{Address: cluster.Address{Host: host}, Peer: host, Indirect: true, ControlPlane: controlPlane})
	}

	for _, n := range s.nodes {
		add(n.who(), cluster.Target{Address: n.spec.Address, Peer: n.spec.PeerHost(), ControlPlane: n.controlPlane()})
	}
	for _, n := range s.nodes {
		// The maintenance address of a node that answers as itself is not ours to dial.
		_, looked := snapshot.Machines[n.spec.Address]
		known := record.Nodes[n.name].MachineID != ""
		if !known && !n.machine.Up() || n.newInstance || looked && !n.machine.Up() || n.machine.Address == n.spec.MaintenanceAddress {
			add(n.who(), cluster.Target{Address: n.spec.MaintenanceAddress})
		}
		if n.recorded {
			add(n.who(), cluster.Target{Address: n.rec.Address, Peer: cmp.Or(n.rec.PrivateAddress.Host, n.rec.Address.Host), ControlPlane: n.controlPlane()})
		}
	}
	for _, l := range s.leavers {
		peer := cmp.Or(l.rec.PrivateAddress.Host, l.Address.Host)
		add(l.who(), cluster.Target{Address: l.Address, Peer: peer, Indirect: l.Indirect, ControlPlane: l.controlPlane()})
		if l.machine == nil {
			add(l.who(), cluster.Target{Address: l.MaintenanceAddress})
		}
		// It may have moved, and its Node knows where to.
		if l.machine != nil && l.machine.Address != l.Address {
			indirect(l.who(), l.machine.Address.Host, l.controlPlane())
		} else if l.machine == nil && l.kube.IP != "" && l.kube.IP != peer {
			indirect(l.who(), l.kube.IP, l.controlPlane())
		}
	}
	for _, former := range goal.Former {
		add(Who{Name: former.Name, Former: former.Address}, cluster.Target{Address: former.Address, ControlPlane: former.Role == cluster.ControlPlane})
	}
	for _, member := range s.otherMembers() {
		if len(member.PeerHosts) > 0 {
			indirect(Who{}, member.PeerHosts[0], true)
		}
	}
	return targets
}

// otherMembers lists the etcd members that belong to no node that we know.
func (s *survey) otherMembers() []cluster.Member {
	return slices.DeleteFunc(slices.Clone(s.etcd.Members), func(m cluster.Member) bool { return s.owner(m) != "" })
}

// owner names the node that an etcd member belongs to, if any.
func (s *survey) owner(member cluster.Member) string {
	for _, n := range s.nodes {
		if !n.controlPlane() {
			break
		}
		if n.member != nil && n.member.ID == member.ID {
			return n.name
		}
	}
	for _, l := range s.leavers {
		if l.member != nil && l.member.ID == member.ID {
			return l.title()
		}
	}
	return ""
}

// AllTargets flattens the result of Targets.
func AllTargets(targets map[Who][]cluster.Target) []cluster.Target {
	all := map[cluster.Address]cluster.Target{}
	for _, list := range targets {
		for _, target := range list {
			all[target.Address] = target
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b cluster.Target) int { return cmp.Compare(a.Address.String(), b.Address.String()) })
}
