package cluster

import "fmt"

// Size counts a cluster's nodes, and the workers among them.
type Size struct{ Nodes, Workers int }

// ShrinkObjection says why deletionProtection refuses an update from one size to
// another, or is empty if it does not.
func ShrinkObjection(before, after Size) string {
	const remedy = "If that is meant, set deletionProtection to false."
	switch {
	case 2*after.Nodes < before.Nodes:
		return fmt.Sprintf("deletionProtection: this update would go from %d nodes to %d, which removes over half. %s", before.Nodes, after.Nodes, remedy)
	case before.Workers > 0 && after.Workers == 0:
		return fmt.Sprintf("deletionProtection: this update would remove every worker (%d of %[1]d). %s", before.Workers, remedy)
	}
	return ""
}

// ObjectionToRemovals applies deletionProtection to the recorded nodes. A new worker
// does not make up for the last old one, since it holds none of the old ones' data.
func (s Spec) ObjectionToRemovals(record Record) string {
	if !s.DeletionProtection {
		return ""
	}
	before, after := Size{Nodes: len(record.Nodes)}, Size{Nodes: len(s.Nodes)}
	for name, recorded := range record.Nodes {
		if recorded.Role != Worker {
			continue
		}
		before.Workers++
		// A preview may not know the role.
		if node, declared := s.Nodes[name]; declared && node.Role != ControlPlane {
			after.Workers++
		}
	}
	return ShrinkObjection(before, after)
}
