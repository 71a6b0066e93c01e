package inventory

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Wiped reports whether a node is in the second half of a reinstall: the machine
// on record is gone, and the one in its place is not yet as healthy as that was.
func (inv *Inventory) Wiped(n *Node) bool {
	if old := n.Predecessor; old != nil {
		return old.Machine == nil && !n.NewInstance && inv.Spec.ReinstallsOf(n.Name).Beyond(old.Record.Reinstalled)
	}
	return n.Record.Wiped
}

// Before is what state has under a node's name, be that its predecessor's.
func (n *Node) Before() cluster.NodeRecord {
	if n.Predecessor != nil {
		return n.Predecessor.Record
	}
	return n.Record
}

// SelfConfigured reports whether a node that was wiped has come back with a config
// from its user data or from talos.config=. That has the cluster's secrets and no
// mark. The reinstall says that it is the node; the MAC address only has to agree.
func (inv *Inventory) SelfConfigured(n *Node) bool {
	machine := n.Machine
	if machine.Config == nil || machine.Config.Mark.Owner != "" || n.Record.MachineID != "" {
		return false
	}
	return inv.Wiped(n) && slices.Contains(machine.MACs, n.Before().Seen.MAC)
}
