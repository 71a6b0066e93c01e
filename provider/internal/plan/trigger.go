package plan

import "github.com/talos-native/pulumi-talos-native/provider/internal/cluster"

// reinstalls reports whether a node's reinstall is asked for and its machine has
// yet to be wiped. Such a node gets no config change in place.
func (s *state) reinstalls(n *node) bool {
	asked := s.Spec.ReinstallsOf(n.Name)
	return asked != cluster.Reinstalls{} && asked.Beyond(s.reinstalled(n))
}

// reinstalled gives the last triggers that a node has carried out. They are fixed
// when a machine joins, in its first config, and hold for as long as its machine
// ID does. So no run can wipe a machine and lose the note that it did: the note is
// the new machine itself.
func (s *state) reinstalled(n *node) cluster.Reinstalls {
	var marked cluster.Reinstalls
	ours := n.Machine.Config != nil && s.Record.Owns(n.Machine.Config.Mark)
	if ours {
		marked = n.Machine.Config.Mark.Reinstalled
	}
	before := n.Before().Reinstalled
	switch {
	case n.Record.MachineID != "":
		return n.Record.Reinstalled.Over(marked)
	case ours && s.Wiped(n.Node) && (marked == before || s.progress.has(n.who(), Wipe)):
		// Its user data may be a copy of an old config, mark and all.
	case ours && !s.goal.Creating:
		return marked
	}
	// A machine that is new to this cluster has nothing to wipe, or was not meant.
	return s.Spec.ReinstallsOf(n.Name).Over(before).Over(cluster.Reinstalls{Cluster: s.Record.Reinstalled})
}
