package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// This file is about what only Talos 1.14 reads of a config: Config.Newer. A node
// gets that after its upgrade, loses it before a downgrade, and validates it for us.

// checkNewer refuses what cannot wait until a node runs Talos 1.14, and a change that
// would lose the keys of the cluster's Secrets.
func checkNewer(s *state, out *findings) {
	var refusals shared
	for _, n := range s.nodes {
		early := n.final.NewerAtFirstBoot()
		have := n.Machine.Config
		switch {
		case n.Spec.Paused:
		case len(early) > 0 && n.Blank() && n.final.TooNewFor(n.Machine.Talos):
			refusals.add(n, []string{fmt.Sprintf("%s must be in a machine's first config, and Talos %s cannot read that. Boot the machine from a %s image.",
				health.List(early), n.Machine.Talos.Short(), s.Spec.TalosOf(n.Name).Short())})
		case len(early) > 0 && s.reinstalls(n) && n.final.TooNewFor(n.talos):
			refusals.add(n, []string{fmt.Sprintf("%s must be in a machine's first config, and a reinstall would come back on Talos %s, which cannot read that. "+
				"Upgrade in an update of its own, then add it and set reinstall.", health.List(early), n.talos.Short())})
		case have != nil && slices.Contains(have.Newer, "KubeEtcdEncryptionConfig") && slices.ContainsFunc(s.goal.Configs.Diff(have, n.final).Lines, changesEncryption):
			refusals.add(n, []string{"its KubeEtcdEncryptionConfig is not the one key of secretsYaml, so the program's config could not read the cluster's Secrets. " +
				"Give that key as the secretboxencryptionsecret; with several keys, manage the machines with MachineConfigApply."})
		}
	}
	out.refusals = append(out.refusals, refusals.lines()...)
	noteContract(s, out)
}

func changesEncryption(line string) bool {
	return strings.Contains(line, "KubeEtcdEncryptionConfig.config") || strings.Contains(line, "EncryptionSecret")
}

// noteContract speaks in the one update that brings the cluster a Talos whose defaults we cannot generate.
func noteContract(s *state, out *findings) {
	beyond := func(talos cluster.Version) bool { return talos.Series().Compare(cluster.NewestContract) > 0 }
	for _, rec := range s.Record.Nodes {
		if beyond(rec.Seen.Talos) {
			return
		}
	}
	if n := first(s.nodes, func(n *node) bool { return beyond(s.Spec.TalosOf(n.Name)) }); n != nil {
		out.warn("talosVersion: configs for Talos %s are generated with the defaults of %s. To have its own, such as SecurityProfileConfig and FilesystemTrimConfig, add them as patches.",
			s.Spec.TalosOf(n.Name).Short(), s.pins.Contract.Short())
	}
}

// talosBy is the version that a node runs after the passes laid out so far.
func (r *rollout) talosBy(n *node) cluster.Version {
	if r.upgraded[n] {
		return r.Spec.TalosOf(n.Name)
	}
	return n.talos
}

// afterUpgrade is the pass that adds what had to wait for Talos, if the other passes came before that.
func (r *rollout) afterUpgrade() []pass {
	if !slices.ContainsFunc(r.nodes, func(n *node) bool { return n.final.TooNewFor(n.talos) }) {
		return nil
	}
	order := []cluster.Component{cluster.APIServer, cluster.ControllerManager, cluster.Scheduler, cluster.Proxy, cluster.Kubelet}
	return []pass{r.configPass(order)}
}

// warnOfHeldBack names what waits for an upgrade that this update does not make.
func (r *rollout) warnOfHeldBack() {
	var held shared
	for _, n := range r.nodes {
		if r.configs[n] != nil && n.final.TooNewFor(r.talosBy(n)) {
			held.add(n, []string{"what only Talos 1.14 reads is pending until the upgrade: " + health.List(n.final.Newer) + "."})
		}
	}
	r.out.warnings = append(r.out.warnings, held.lines()...)
}

// staysReadable takes no node back to a Talos that cannot read its config. Talos does
// not check that, and the machine would boot with no API through which to mend it.
func staysReadable(c *schedule, t task) *Blocker {
	step := t.goal()
	talos := c.Spec.TalosOf(step.Who.Name)
	if step.Kind != Upgrade || !step.Machine.Config.TooNewFor(talos) && !step.Machine.Staged.TooNewFor(talos) {
		return nil
	}
	return &Blocker{Fatal, fmt.Sprintf("its config still has what Talos %s cannot read", talos.Short()),
		"Take the documents of Talos 1.14 out of its config, then go back in another update."}
}

// dryRunFirst has each node validate the config that it is to get, if we cannot. A
// node that has yet to be upgraded does so as soon as it runs Talos 1.14.
func dryRunFirst(r *rollout, joins []task) (tasks []task) {
	wanted := map[*node]*cluster.Config{}
	for _, t := range slices.Concat(joins, r.early, r.wipes, r.passes) {
		if len(t.steps) == 0 || wanted[t.node] != nil {
			continue
		}
		config, have := t.goal().Config, t.node.Machine.Config
		// Talos judges new partitions against those that the wipe has yet to remove.
		if wipes(t) && have.Settings != nil && maps.EqualFunc(have.Settings.Parts, t.node.final.Settings.Parts, func(_, _ cluster.Volume) bool { return true }) {
			config = r.configs[t.node]
		}
		if config != nil && len(config.Newer) > 0 && !t.repair {
			wanted[t.node] = config
		}
	}
	for _, n := range r.nodes {
		config := wanted[n]
		done, ran := r.progress.Done[n.who()][DryRun]
		switch {
		case config == nil || !cluster.ReadsNewer(n.Machine.Talos) || ran && done.Machine.ID == n.Machine.ID:
		// A failure would leave our cordon on a node that is still coming back, and any call ends a trial.
		case !n.Blank() && (!r.usable(n) || n.cordoned() || r.recovering(n) || n.Machine.Config.Mark.Trial != ""):
		default:
			step := n.step(DryRun, "check the config of "+n.Name+" with a dry run")
			step.Config, step.Mark = config, n.mark
			tasks = append(tasks, n.task(phaseDryRun, step))
		}
	}
	return tasks
}

// dryRunsFirst changes no node until every dry run has passed. A config that only
// the last of 20 nodes refuses would otherwise leave 19 changed. As with images,
// what is half done goes on.
func dryRunsFirst(c *schedule, t task) *Blocker {
	if t.phase == phaseDryRun || t.steps[0].KubeNode.Cordon.State != "" && (t.leaver != nil || drains(*t.goal())) {
		return nil
	}
	return c.dryRun
}

// noteDryRun notes a listed task. One whose node has failed in some other way says nothing of the config.
func (c *schedule) noteDryRun(t task) {
	if t.phase != phaseDryRun || c.dryRun != nil {
		return
	}
	if failure := c.progress.Failed[t.node.who()].Kind; failure == "" || failure == DryRun {
		c.dryRun = queued("first: " + t.steps[0].Text)
	}
}

// describeNewer says what the steps send that we have not validated, or is empty.
func describeNewer(work []Step) string {
	var names []string
	for _, step := range work {
		if step.Config != nil && (step.Rolls() || step.Kind == Configure || step.Kind == DryRun) {
			names = append(names, step.Config.Newer...)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Only Talos 1.14 can validate %s. Each node that runs it does so in a dry run before any node is changed, and the others once they are upgraded.\n",
		health.List(slices.Compact(slices.Sorted(slices.Values(names)))))
}
