package cluster

import "cmp"

// Reinstalls holds a digest of each of the two reinstall triggers that cover a
// node. They are kept apart, so that removing one does not change the other.
type Reinstalls struct {
	Cluster string `json:"cluster,omitempty"`
	Node    string `json:"node,omitempty"`
}

// ReinstallsOf gives the triggers that the program sets for a node.
func (s Spec) ReinstallsOf(name string) Reinstalls {
	digest := func(trigger string) string {
		if trigger == "" {
			return ""
		}
		return Digest(trigger)
	}
	return Reinstalls{Cluster: digest(s.Reinstall), Node: digest(s.Nodes[name].Reinstall)}
}

// Over fills in the triggers that are not set from earlier ones.
func (r Reinstalls) Over(earlier Reinstalls) Reinstalls {
	return Reinstalls{Cluster: cmp.Or(r.Cluster, earlier.Cluster), Node: cmp.Or(r.Node, earlier.Node)}
}

// Beyond reports whether a trigger is set, and differs from the last one carried out.
func (r Reinstalls) Beyond(carriedOut Reinstalls) bool { return r.Over(carriedOut) != carriedOut }
