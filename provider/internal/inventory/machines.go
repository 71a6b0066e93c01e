package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Mismatch says why a config of the given role must not be sent to the machine
// that answered, or is empty if nothing speaks against it. mac may be empty.
func Mismatch(role cluster.Role, mac string, machine *cluster.Machine) string {
	switch {
	case machine.Presence == cluster.Foreign:
		return fmt.Sprintf("%s belongs to %s. Correct the address, or reset that machine if it is the one you mean", machine.Address, machine.Problem)
	case machine.Presence == cluster.Blank && mac != "" && !slices.Contains(machine.MACs, mac):
		return fmt.Sprintf("the blank machine at %s has the MAC address %s, not %s. Correct the address or macAddress",
			machine.Address, cmp.Or(strings.Join(machine.MACs, " and "), "of no interface"), mac)
	case machine.Config != nil && machine.Config.Role != role:
		return fmt.Sprintf("the machine at %s is the %s %s, and would be sent a %s's config. Correct the address; to change a node's role, drop it in one `pulumi up` and add it in the next",
			machine.Address, machine.Config.Role.Noun(), cmp.Or(machine.Config.Mark.Node, machine.Hostname), role.Noun())
	}
	return ""
}

// OtherName is the name that the machine in a node's place really has, if that
// is another.
func (inv *Inventory) OtherName(n *Node) string {
	if n.Machine.Config == nil {
		return ""
	}
	mark := n.Machine.Config.Mark
	name := inv.recordedAs[n.Machine.ID]
	if name == "" && mark.Owner == inv.Record.Owner {
		if name = mark.Node; mark.Pool != "" {
			name = n.Machine.Hostname + " of the autoscaled pool " + mark.Pool
		}
	}
	if name == n.Name {
		return ""
	}
	return name
}

// Unadopted reports whether writing to the node would be an adoption. A recorded
// machine that has merely lost its mark has drifted, and needs none.
func (inv *Inventory) Unadopted(n *Node) bool {
	if n.Machine.Config == nil || n.Spec.Paused || inv.SelfConfigured(n) {
		return false
	}
	mark, recorded := n.Machine.Config.Mark, n.Record.MachineID != "" && n.Record.MachineID == n.Machine.ID
	return !inv.Record.Owns(mark) && (mark.Owner != "" || !recorded)
}

// Confirmed reports whether the machine in a node's place is that node, beyond doubt.
func (inv *Inventory) Confirmed(n *Node) bool {
	machine := n.Machine
	if !machine.Up() || n.Predecessor != nil || machine.Config.Role != n.Spec.Role {
		return false
	}
	if n.Record.MachineID != "" {
		return n.Record.MachineID == machine.ID
	}
	return inv.marked(machine.Config.Mark) && machine.Config.Mark.Node == n.Name && inv.recordedAs[machine.ID] == ""
}

// BootstrapBlocker says why a machine is no proof that the cluster has never
// been bootstrapped, or is empty if it is. Talos guards only against data on
// the one machine that is bootstrapped, so every control plane must pass.
func BootstrapBlocker(machine *cluster.Machine) string {
	switch {
	case machine.Presence == cluster.Silent:
		return fmt.Sprintf("it does not answer at %s (%s), and may hold etcd data", machine.Address, machine.Problem)
	case machine.Presence == cluster.Blank:
		return "it is not configured yet"
	case !machine.Up():
		return "it has not finished booting"
	case machine.Etcd.HasData == cluster.Yes:
		return "it holds etcd data"
	case machine.Etcd.HasData == cluster.Unknown && health.BootCondition(machine).Status == health.False:
		return health.BootCondition(machine).Message
	case machine.Etcd.HasData == cluster.Unknown:
		return "its etcd directory cannot be read yet"
	}
	return ""
}

// BootstrapFailed reports whether a machine's etcd has given up on a bootstrap that
// it accepted so long ago. For a moment the service may still show an earlier failure.
func BootstrapFailed(machine *cluster.Machine, ago time.Duration) bool {
	return machine.Services["etcd"].State == "Failed" && machine.Etcd.HasData != cluster.Yes && ago > 3*time.Second
}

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
