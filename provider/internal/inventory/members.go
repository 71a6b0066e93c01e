package inventory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Voter reports whether a machine proved just now to be a healthy voter.
func (inv *Inventory) Voter(machine *cluster.Machine) bool {
	return machine != nil && machine.Up() && inv.Etcd.Healthy[machine.Etcd.MemberID] && inv.Etcd.Has(machine.Etcd.MemberID)
}

// InService reports whether a leaver still does its job, so that its going is a loss.
func (inv *Inventory) InService(l *Leaver) bool {
	if l.ControlPlane() {
		return inv.Voter(l.Machine)
	}
	// One failed health check is no proof that a kubelet is dead.
	return l.Machine != nil && l.Machine.Up() && (l.Machine.Services["kubelet"].Healthy || l.Kube.LeaseFresh)
}

// ServingPeer is a healthy voter other than except: one that stays, if possible.
func (inv *Inventory) ServingPeer(except *cluster.Machine) *cluster.Machine {
	for _, n := range inv.ControlPlanes {
		if n.Machine != except && inv.Voter(n.Machine) {
			return n.Machine
		}
	}
	for _, id := range slices.Sorted(maps.Keys(inv.Ours)) {
		if machine := inv.Ours[id]; machine != except && inv.Voter(machine) {
			return machine
		}
	}
	return nil
}

// PeerHost is where the other control planes reach a machine.
func (inv *Inventory) PeerHost(machine *cluster.Machine) string {
	for _, n := range inv.ControlPlanes {
		if n.Machine == machine {
			return n.Spec.PeerHost()
		}
	}
	for _, l := range inv.Leavers {
		if l.Machine == machine {
			return cmp.Or(l.Record.PrivateAddress.Host, machine.Address.Host)
		}
	}
	return machine.Address.Host
}

// LeavingHost is the control plane that an endpoint names, if that is leaving
// and no declared one has the same address.
func (inv *Inventory) LeavingHost(endpoint string) *Leaver {
	host := cluster.EndpointHost(endpoint)
	if host == "" || slices.ContainsFunc(inv.ControlPlanes, func(n *Node) bool { return n.Spec.Address.Host == host || n.Spec.PeerHost() == host }) {
		return nil
	}
	for _, l := range inv.LeavingControlPlanes() {
		// Only the declared addresses count: a virtual IP moves on by itself.
		if l.Address.Host == host || l.Record.PrivateAddress.Host == host {
			return l
		}
	}
	return nil
}

// HoldsData reports whether a machine, which may be nil, shows etcd data now.
func HoldsData(machine *cluster.Machine) bool {
	return machine != nil && machine.Up() && machine.Etcd.HasData == cluster.Yes
}

// RestoreMark is what a machine's mark says of the last restore that it took part in.
func RestoreMark(machine *cluster.Machine) string {
	if machine.Config == nil {
		return ""
	}
	return machine.Config.Mark.Restore
}
