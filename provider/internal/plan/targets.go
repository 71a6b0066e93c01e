package plan

import (
	"cmp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Targets lists the addresses that a plan needs to have seen, for each node.
// The list under the zero Who is for machines that may turn out to be ours. What
// one snapshot shows can add to it, so ask again after a look.
func Targets(goal Goal, record cluster.Record, snapshot cluster.Snapshot) map[Who][]cluster.Target {
	s := newState(goal, record, snapshot, Progress{})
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
		add(n.who(), cluster.Target{Address: n.Spec.Address, Peer: n.Spec.PeerHost(), ControlPlane: n.ControlPlane()})
	}
	for _, n := range s.nodes {
		// The maintenance address of a node that answers as itself is not ours to dial.
		_, looked := snapshot.Machines[n.Spec.Address]
		known := record.Nodes[n.Name].MachineID != ""
		if !known && !n.Machine.Up() || n.NewInstance || looked && !n.Machine.Up() || n.Machine.Address == n.Spec.MaintenanceAddress {
			add(n.who(), cluster.Target{Address: n.Spec.MaintenanceAddress})
		}
		if n.Recorded {
			add(n.who(), cluster.Target{Address: n.Record.Address, Peer: cmp.Or(n.Record.PrivateAddress.Host, n.Record.Address.Host), ControlPlane: n.ControlPlane()})
		}
	}
	for _, l := range s.Leavers {
		peer := cmp.Or(l.Record.PrivateAddress.Host, l.Address.Host)
		add(leaverWho(l), cluster.Target{Address: l.Address, Peer: peer, Indirect: l.Indirect, ControlPlane: l.ControlPlane()})
		if l.Machine == nil {
			add(leaverWho(l), cluster.Target{Address: l.MaintenanceAddress})
		}
		// It may have moved, and its Node knows where to.
		if l.Machine != nil && l.Machine.Address != l.Address {
			indirect(leaverWho(l), l.Machine.Address.Host, l.ControlPlane())
		} else if l.Machine == nil && l.Kube.IP != "" && l.Kube.IP != peer {
			indirect(leaverWho(l), l.Kube.IP, l.ControlPlane())
		}
	}
	for _, former := range goal.Former {
		add(Who{Name: former.Name, Former: former.Address}, cluster.Target{Address: former.Address, ControlPlane: former.Role == cluster.ControlPlane})
	}
	for _, member := range s.Etcd.Members {
		if s.Owners[member.ID] == "" && len(member.PeerHosts) > 0 {
			indirect(Who{}, member.PeerHosts[0], true)
		}
	}
	return targets
}
