package plan

import "slices"

// A node takes only a config that its Talos can read, and boots only a Talos that
// can read its config. So what is new in a release follows the upgrade to it, and
// goes before the way back.

// configsOutsideTalos reports whether some node has a config that its declared Talos cannot read.
func (r *rollout) configsOutsideTalos() bool {
	return slices.ContainsFunc(r.nodes, func(n *node) bool {
		talos := r.Spec.TalosOf(n.Name)
		return r.configs[n] != nil && (!r.configs[n].Requires.MetBy(talos) || n.Machine.Staged.TooNewFor(talos))
	})
}

// holdUntilReadable keeps a config step back until its node has been upgraded, and
// refuses the plan if no earlier pass does that.
func (r *rollout) holdUntilReadable(n *node, step *Step) {
	needed := step.Config.Requires
	switch {
	case needed.MetBy(n.talos):
	case r.upgraded[n]:
		step.needs = queued(n.Name + " must be upgraded first")
	default:
		r.out.refuse("%s runs Talos %s, which cannot read %s, and this update would change its config before it is upgraded. Upgrade to Talos %s in one `pulumi up`, and change the config in the next.",
			n.Name, n.talos, needed.Setting, needed.Talos.Short())
	}
}

// checkFirstConfig refuses a blank machine that could not read its first config:
// the Talos that it has booted does so, and not the one that it installs.
func checkFirstConfig(s *state, out *findings, n *node) {
	if n.final == nil {
		return
	}
	if needed := n.final.On(n.Machine.Talos).Requires; !needed.MetBy(n.Machine.Talos) {
		out.refuse("%s: the blank machine at %s runs Talos %s, which cannot read the %s in its config. Boot it from a %s image.",
			n.Name, n.Machine.Address, n.Machine.Talos, needed.Setting, s.Spec.TalosOf(n.Name).Short())
	}
}
