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
