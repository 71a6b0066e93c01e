package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

// The ways to what cannot change in place.
const (
	byReinstall = "set reinstall to a new value, which wipes STATE and EPHEMERAL"
	byNewDisk   = "move Talos: name the new disk in installDisk, and set reinstall to a new value"
)

// settingsCase is a config for a node that runs have now, or nil if it starts from empty disks.
func (s *state) settingsCase(n *node, have, want *cluster.Config) settings.Case {
	c := settings.Case{Have: have, Want: want, Machine: n.Machine, Host: n.Spec.PeerHost(), Wipe: byReinstall, Move: byNewDisk}
	c.Restarted, _ = s.rebooted(n)
	if s.progress.Offline && have != nil {
		c.Recorded = n.Record.Seen.Deviation
	}
	return c
}

// checkSettings refuses a config that would stop its node or never be in force,
// and warns of the nodes that have one already.
func checkSettings(s *state, out *findings) {
	var refusals, standing, notices shared
	for _, n := range s.nodes {
		have := n.Machine.Config
		switch {
		case n.Spec.Paused, s.backUnrecorded(n):
			continue
		case n.Blank() || s.reinstalls(n):
			have = nil
		case !n.Machine.Up() && n.Recorded:
			continue // It is judged once it answers, before anything is sent to it.
		case !n.Machine.Up():
			have = nil
		}
		c := s.settingsCase(n, have, n.final)
		if s.reinstalls(n) && n.final.InstallDisk != "" {
			// The reinstall takes Talos to the disk that is named.
			c.Machine = new(*n.Machine)
			c.Machine.SystemDisk = ""
		}
		if n.Blank() && s.progress.has(n.who(), Wipe) {
			// Its links were judged before the wipe, with those that only a running node has.
			c.Machine = new(*n.Machine)
			c.Machine.Links = nil
		}
		verdict := settings.Judge(c)
		if s.progress.Offline && s.Spec.Adopt.Allowed() && !n.Recorded {
			// A machine that is adopted may have the fault already. The update will see.
			verdict.Refusals, verdict.Notices = nil, append(verdict.Refusals, verdict.Notices...)
		}
		refusals.add(n, verdict.Refusals)
		standing.add(n, verdict.Standing)
		notices.add(n, verdict.Notices)
	}
	out.refusals, out.standing = append(out.refusals, refusals.lines()...), standing.lines()
	out.warnings = slices.Concat(out.warnings, out.standing, notices.lines())
}

// shared holds the nodes of which each thing is said.
type shared struct {
	texts []string
	nodes map[string][]string
}

func (s *shared) add(n *node, texts []string) {
	for _, text := range texts {
		if s.nodes == nil {
			s.nodes = map[string][]string{}
		}
		if s.nodes[text] == nil {
			s.texts = append(s.texts, text)
		}
		if !slices.Contains(s.nodes[text], n.Name) {
			s.nodes[text] = append(s.nodes[text], n.Name)
		}
	}
}

func (s *shared) lines() (lines []string) {
	for _, text := range s.texts {
		lines = append(lines, health.List(s.nodes[text])+": "+text)
	}
	return lines
}

// checkChanges judges the steps that a rollout has laid out. A fault that a node
// has already lets it be updated, but not rebooted: it would not come back.
func checkChanges(r *rollout) {
	var refusals shared
	for _, t := range slices.Concat(r.repairs, r.early, r.passes, r.rotation) {
		if t.node == nil {
			continue
		}
		for _, step := range t.steps {
			if reason := r.objection(t.node, step); reason != "" {
				refusals.add(t.node, []string{reason})
			}
			if r.restartsOnlyAPIServer(t.node, step) {
				r.out.warn("A change of %s restarts the API server, and %s runs the only one. The Kubernetes API is down until it is back; running pods stay.",
					health.List(step.Change.APIServer), t.node.Name)
			}
		}
	}
	r.out.refusals = append(r.out.refusals, refusals.lines()...)
}

// restartsOnlyAPIServer leaves out what is announced anyway: a reboot, and a move of the endpoint.
func (r *rollout) restartsOnlyAPIServer(n *node, step Step) bool {
	if len(step.Change.APIServer) == 0 || step.Kind != Apply && step.Kind != Try || step.Config.Endpoint != n.Machine.Config.Endpoint {
		return false
	}
	return n.ControlPlane() && len(r.controlPlanes) == 1 && r.Snapshot.Kubernetes.Listed
}

func (r *rollout) objection(n *node, step Step) string {
	have := n.Machine.Config
	switch {
	case n.final.Settings == nil:
		return ""
	case step.Kind == Upgrade && n.final.Settings.KernelArgs != "" && cluster.HasLifecycleAPI(n.Machine.Talos):
		return "the upgrade would drop machine.install.extraKernelArgs. " + settings.UseSchematic
	case have == nil || have.Settings == nil || r.reinstalls(n) || r.backUnrecorded(n):
		return ""
	}
	c := r.settingsCase(n, have, n.final)
	var cause string
	switch step.Kind {
	case Stage:
		cause = settings.Locked(c)
	case Reboot:
		cause = settings.Unbootable(c, n.final)
	case Upgrade:
		// The upgrade comes before the new config as a rule, so the node has to boot both.
		if cause = settings.Unbootable(c, n.final); cause == "" && settings.Unbootable(c, have) != "" {
			cause = "the upgrade would boot its present config, and not the mended one. Mend the config in an update of its own, then upgrade."
		}
	}
	if cause == "" {
		return ""
	}
	return "this update needs a reboot, but " + cause
}

// wouldNotBoot says why a node would not come back from a Rejoin or a WipeEtcd, or is empty.
func (s *state) wouldNotBoot(n *node, step Step) string {
	have := n.Machine.Config
	if have.Settings == nil {
		return ""
	}
	next := cmp.Or(step.Config, n.Machine.Staged, have)
	return settings.BootObstacle(s.settingsCase(n, have, next), step.Kind == WipeEtcd)
}

// configFirst is the pass that has to come before a Talos upgrade, if any. The
// installer reads the running config to learn whether GRUB takes the kernel
// arguments of the new image, so a schematic's would otherwise be lost.
func (r *rollout) configFirst() []pass {
	if !slices.ContainsFunc(r.nodes, func(n *node) bool {
		have := r.configs[n]
		return have != nil && have.Settings != nil && !have.Settings.ImageCmdline && have.Settings.KernelArgs != "" && n.final.Settings.ImageCmdline && r.needsUpgrade(n)
	}) {
		return nil
	}
	return []pass{r.configPass(nil)}
}

// trialFirst is the trial of a network change that also needs a reboot, if Talos
// takes all of it at once. A staged config would cut the node off for good. The
// mark then says that the reboot is owed, should the run be killed in between.
func trialFirst(step Step) []Step {
	if step.Kind != Reboot || !step.Change.Network || len(step.Change.Deferred) < len(step.Change.Reboot) {
		return nil
	}
	step.Kind, step.Text, step.Change.Lines = Try, "try the new config on "+step.Who.Name+", keeping it only if the node answers again", nil
	step.Mark.Reboot, step.Settle = cluster.Digest(step.Machine.BootID), cmp.Or(step.Settle, laterSettle)
	return []Step{step}
}

// owesReboot reports whether a node has taken a config on trial, and has yet to boot it.
func owesReboot(n *node, have *cluster.Config) bool {
	return have == n.Machine.Config && n.Machine.OwesReboot()
}

// owedReboot is the part of the mark that lasts until the machine's next boot.
func owedReboot(machine *cluster.Machine) string {
	if !machine.OwesReboot() {
		return ""
	}
	return machine.Config.Mark.Reboot
}

// recall gives a machine of a preview what the record has kept of its disks.
func recall(machine *cluster.Machine, rec cluster.NodeRecord) {
	machine.SystemDisk = cmp.Or(rec.Seen.Deviation.SystemDisk, rec.InstallDisk)
	machine.Partitions[cluster.Ephemeral].Size = rec.EphemeralSize
	if machine.Config != nil && rec.Seen.Deviation.OwesReboot {
		machine.Config.Mark.Reboot = cluster.Digest(machine.BootID)
	}
}

// Standing words the faults of the declared configs that the nodes have already.
func Standing(goal Goal, record cluster.Record, snapshot cluster.Snapshot) []string {
	return judgeSettings(newState(goal, record, snapshot, Progress{})).standing
}

// ForecastSettings is the part of Forecast that refuses settings. It serves while
// some nodes are not known in full, so that no machine is paid for in vain. Those
// that are recorded may be new machines or old, and are left out.
func ForecastSettings(goal Goal, previous *Goal, record cluster.Record, unknown func(node string) bool) []string {
	goal.Spec.Nodes = maps.Clone(goal.Spec.Nodes)
	for name, node := range goal.Spec.Nodes {
		if rec, recorded := record.Nodes[name]; recorded && unknown(name) {
			node.Paused, node.Address = true, rec.Address
			goal.Spec.Nodes[name] = node
		}
	}
	return judgeSettings(newState(goal, atRest(record), newRecordedWorld(goal, previous, record).snapshot, Progress{Offline: true})).refusals
}

// judgeSettings runs checkSettings alone. What the checks before it find is for a whole plan to say.
func judgeSettings(s *state) (out findings) {
	for _, check := range []func(*state, *findings){choosePins, renderAll} {
		if check(s, &out); len(out.refusals) > 0 {
			return findings{}
		}
	}
	checkSettings(s, &out)
	return out
}
