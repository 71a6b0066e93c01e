package plan

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/removed"
)

// checkArguments refuses a flag, feature gate or admission plugin with which the
// declared Kubernetes would not start. It refuses only what this update would
// bring about, so a mistake in the table cannot lock a cluster that works.
func checkArguments(s *state, out *findings) {
	var faults []string
	nodes := map[string][]string{}
	for _, n := range s.nodes {
		for _, argument := range n.final.Arguments {
			removal, gone := removed.Argument(argument, s.Spec.KubernetesVersion)
			if !gone || n.Spec.Paused || !s.bringsAbout(n, argument, removal) {
				continue
			}
			fault := removal.Words(argument, n.final.Hides(argument.Path))
			if nodes[fault] == nil {
				faults = append(faults, fault)
			}
			if !slices.Contains(nodes[fault], n.Name) {
				nodes[fault] = append(nodes[fault], n.Name)
			}
		}
	}
	for _, fault := range faults {
		out.refuse("%s would not start on %s. Take it out of the patch that sets it; the same update may change kubernetesVersion.", fault, health.List(nodes[fault]))
	}
}

// bringsAbout reports whether the update takes a node's component to a version
// that refuses the argument, or gives the argument to one that is there already.
func (s *state) bringsAbout(n *node, argument cluster.Argument, removal removed.Removal) bool {
	there := func(n *node) bool { return n.kubernetes[argument.Component].Minor >= removal.Minor }
	switch running := n.kubernetes[argument.Component]; {
	case !running.IsZero() && !there(n):
		return true
	case !running.IsZero() && (n.Machine.Config == nil || n.Machine.Config.Data == nil):
		// Its config is not known, so the argument may be an old one.
		return false
	case running.IsZero() && s.progress.Offline && s.Spec.Adopt.Allowed():
		// It may be running already. The update will see.
		return false
	}
	return !slices.ContainsFunc(s.nodes, func(other *node) bool {
		return there(other) && other.Machine.Config != nil && slices.Contains(other.Machine.Config.Arguments, argument)
	})
}
