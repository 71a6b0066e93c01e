package fleet

import "github.com/talos-native/pulumi-talos-native/provider/internal/cluster"

// Deletion is all that is known of a server that Pulumi asks to delete.
type Deletion struct {
	// Presence is who answers at its address. One that is off is Silent.
	Presence cluster.Presence
	// InUpdate is set if the program still declares the cluster, and not the server.
	InUpdate bool
	// Retired is set if an update of the nodes has succeeded without its node.
	Retired bool
}

// Verdict is what becomes of such a server.
type Verdict int

// The kinds of Verdict.
const (
	Refuse Verdict = iota
	Delete
	// LeaveToSweep keeps it for the Sweep, which only a destroy of the whole
	// cluster deletes. No single server can tell that from a partial one.
	LeaveToSweep
)

// Judge lets a server go only if it holds nothing or its node was retired.
func (d Deletion) Judge() Verdict {
	switch {
	case d.Presence == cluster.Blank:
		return Delete
	case !d.InUpdate:
		return LeaveToSweep
	case d.Presence == cluster.Silent && d.Retired:
		// Silence alone proves nothing: a control plane whose Talos port hangs still holds etcd.
		return Delete
	}
	return Refuse
}
