package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

// pass is one sweep over the nodes, which ends before the next begins.
type pass struct {
	changes []change
	// missing is a control plane that needs a new version and is out of reach. The
	// pass cannot end without it.
	missing *node
}

// change is what one pass does to one node.
type change struct {
	node  *node
	step  Step
	needs *Blocker
}

// configPasses is one pass or, for a Kubernetes upgrade, one for each component
// in upstream's order. Going back runs them in reverse, so that nothing is ever
// newer than the API server.
func (r *rollout) configPasses() (passes []pass) {
	order := []cluster.Component{cluster.APIServer, cluster.ControllerManager, cluster.Scheduler, cluster.Proxy, cluster.Kubelet}
	target := r.Spec.KubernetesVersion
	if !r.runsKubernetes(func(v cluster.Version) bool { return v != target }) {
		return []pass{r.configPass(nil)}
	}
	if r.runsKubernetes(func(v cluster.Version) bool { return v.Compare(target) > 0 }) {
		slices.Reverse(order)
	}
	for i := range order {
		passes = append(passes, r.configPass(order[:i+1]))
	}
	return passes
}

// configPass brings every config to what the program says, with the given
// components at their new version and the others as they are.
func (r *rollout) configPass(moved []cluster.Component) (result pass) {
	var pending []string
	for _, n := range r.nodes {
		have := r.configs[n]
		if have == nil {
			behind := len(moved) > 0 && !n.kubernetes.Lowest().IsZero() && n.kubernetes[moved[len(moved)-1]] != r.Spec.KubernetesVersion
			if behind && n.ControlPlane() && !n.Spec.Paused {
				result.missing = n
			}
			continue
		}
		components := have.Components
		for i := range components {
			if components[i].IsZero() || slices.Contains(moved, cluster.Component(i)) {
				components[i] = r.Spec.KubernetesVersion
			}
		}
		want := r.renderAt(n, r.pinsFor(n), components, r.out).On(r.talosBy(n))
		// A staged config that nobody wants any more would take effect at the next boot.
		staleStaged := have == n.Machine.Config && n.Machine.StagedHash != ""
		if have.Hash == want.Hash && !staleStaged && !owesReboot(n, have) {
			continue
		}
		step := r.reconfigure(n, have, want)
		r.holdUntilReadable(n, &step)
		if step.Kind == Stage {
			pending = append(pending, n.Name)
			if len(moved) > 0 {
				r.out.refuse("%s: Kubernetes cannot be upgraded while a config change waits for a reboot. Set rollout.allowReboot to true, or make one change at a time.", n.Name)
			}
			// The update would end with the old tokens in force on this node.
			if r.lacksTokens(n) {
				r.out.refuse("%s: the tokens cannot be rotated while a config change waits for a reboot. Set rollout.allowReboot to true.", n.Name)
			}
			if cmp.Or(n.Machine.StagedHash, have.Hash) == want.Hash {
				continue
			}
		} else {
			r.configs[n] = want
		}
		result.changes = append(result.changes, change{node: n, step: step})
	}
	if len(pending) > 0 {
		r.out.warn("The config of %s is staged and pending: it takes effect at the next reboot, and rollout.allowReboot is false.", health.List(pending))
	}
	return result
}

func (s *state) reconfigure(n *node, have, want *cluster.Config) Step {
	step := n.step(Apply, "")
	step.Config, step.Mark = want, n.mark
	verb, what := "change", "the config of "+n.Name
	switch drift := n.Record.Seen.Drift; {
	case have.Hash == want.Hash && !owesReboot(n, have):
		step.Change.Harmless = true
		step.Text = "drop the config that is staged on " + n.Name
		return step
	case have.Data == nil && drift != nil && drift.From == want.Hash:
		step.Change = cluster.Change{Lines: drift.Paths, Reboot: drift.Reboot, Network: drift.Network}
		verb, what = "restore", what+" ("+s.whoseChange()+")"
	case have.Data == nil:
		step.Text = "restore the config of " + n.Name + ", which was " + s.whoseChange() + "; that may need a reboot"
		return step
	default:
		if step.Change = s.goal.Configs.Diff(have, want); have.Pending {
			step.Change.Reboot = append([]string{"what is staged"}, step.Change.Reboot...)
		}
	}
	step.Change = inForceAtOnce(settings.Reboots(s.settingsCase(n, have, want), step.Change), n.talos)
	for i, version := range want.Components {
		if from := have.Components[i]; from != version && !from.IsZero() {
			what = fmt.Sprintf("%s on %s from %s to %s", cluster.Component(i), n.Name, from, version)
		}
	}
	switch reboot := health.List(step.Change.Reboot); {
	case reboot != "" && s.Spec.Rollout.AllowReboot:
		step.Kind, step.Text = Reboot, fmt.Sprintf("%s %s, with a reboot for %s", verb, what, reboot)
	case reboot != "":
		step.Kind, step.Text = Stage, fmt.Sprintf("stage %s, pending a reboot for %s", what, reboot)
	case step.Change.Network:
		step.Kind, step.Text = Try, fmt.Sprintf("%s %s without a reboot, keeping it only if the node answers again", verb, what)
	case have.Data != nil && len(step.Change.Lines) == 1 && have.InstallerImage != want.InstallerImage:
		step.Text = "name the new installer in " + what
	default:
		step.Text = fmt.Sprintf("%s %s without a reboot", verb, what)
	}
	if step.Renames = renames(n.Machine, have, want); step.Renames {
		step.Text += "; its hostname changes, so its Node is deleted and registered anew"
	}
	return step
}

// whoseChange words a config that neither the saved inputs nor the present ones
// give. An update that failed or was killed leaves such a one: Pulumi drops its inputs.
func (s *state) whoseChange() string {
	if s.Record.Unfinished || s.goal.AfterKill {
		return "changed since the last update that finished"
	}
	return "changed outside this program"
}

// renames reports whether a config gives the machine another Node name: its
// hostname in lower case, with or without the domain.
func renames(machine *cluster.Machine, have, want *cluster.Config) bool {
	if have.Hostname == want.Hostname || machine.NodeName == "" {
		return false
	}
	name := strings.ToLower(want.Hostname)
	short, _, _ := strings.Cut(name, ".")
	return machine.NodeName != name && machine.NodeName != short
}

// repairAPIServers gives its new config to each control plane whose API server the
// old one may have broken. It comes before all else: joins, drains and upgrades
// need the API, and would wait in vain.
func (r *rollout) repairAPIServers() (result pass) {
	for _, n := range r.controlPlanes {
		if r.configs[n] == nil || r.reinstalls(n) || !r.apiNeedsRepair(n) {
			continue
		}
		components := r.configs[n].Components
		if r.apiMayMove(n) {
			components[cluster.APIServer] = r.Spec.KubernetesVersion
		}
		want := r.renderAt(n, r.pinsFor(n), components, r.out).On(n.talos)
		if !want.Requires.MetBy(n.talos) {
			continue
		}
		step := r.reconfigure(n, r.configs[n], want)
		// Only for a node that we hurt is a disruption worth holding all else up.
		if !step.Change.Harmless && (step.Kind == Apply || step.Kind != Stage && r.recovering(n)) {
			r.configs[n] = want
			result.changes = append(result.changes, change{node: n, step: step})
		}
	}
	return result
}

// apiNeedsRepair reports whether an API server is down though its etcd and kubelet
// work. One that is only starting looks the same, so either an earlier goal must
// have hurt the node, or the cluster has no other, or is about to lose one.
func (s *state) apiNeedsRepair(n *node) bool {
	pod, exists := n.Machine.StaticPods[cluster.APIServer]
	if !exists || pod.Ready || pod.Unread || !s.usable(n) || !s.Voter(n.Machine) || !n.Machine.Services["kubelet"].Healthy {
		return false
	}
	// A Talos upgrade that is being taken back is the likelier cause, and goes first.
	if n.Machine.Talos.Compare(s.Spec.TalosOf(n.Name)) > 0 {
		return false
	}
	// The new config may be no better than the old, so one node at a time tries it.
	if slices.ContainsFunc(s.controlPlanes, s.onTrial) {
		return false
	}
	// The removal of the API servers that work would wait for this one in vain.
	othersLeave := !s.joining(n) && slices.ContainsFunc(s.LeavingControlPlanes(), s.InService)
	return s.repairing(n) || (!s.Snapshot.Kubernetes.Listed || othersLeave) && !s.tookChange(n)
}

// apiMayMove reports whether a node's API server can go to the declared version
// ahead of its turn: its Talos must run that, and no other component be newer.
func (s *state) apiMayMove(n *node) bool {
	target := s.Spec.KubernetesVersion
	return cluster.CheckPair(n.Machine.Talos, target) == nil && !slices.ContainsFunc(s.nodes, func(other *node) bool {
		components := other.kubernetes
		components[cluster.APIServer] = cluster.Version{}
		return slices.ContainsFunc(components[:], func(v cluster.Version) bool { return v.Minor > target.Minor })
	})
}

// talosPass brings every node to the declared Talos version and schematic.
func (r *rollout) talosPass() (result pass) {
	var held []string
	for _, n := range r.nodes {
		switch {
		case n.Spec.Paused || n.Predecessor != nil:
		case !r.needsUpgrade(n) && pendingInstall(n.Machine) != "":
			result.changes = append(result.changes, change{node: n, step: takeBack(r.state, n)})
		case !r.needsUpgrade(n):
		case !r.Spec.Rollout.AllowReboot:
			held = append(held, n.Name)
		case n.Machine.Presence != cluster.Ours || n.Machine.Config == nil:
			if n.ControlPlane() {
				result.missing = n
			}
		case losesExtensions(n):
			r.out.refuse("%s runs extensions that came from no Image Factory schematic, and an upgrade would lose them. Set schematic or installerImage.", n.Name)
		default:
			r.upgraded[n] = true
			result.changes = append(result.changes, upgrade(r.state, n))
		}
	}
	if len(held) > 0 {
		r.out.warn("The Talos upgrade of %s is pending: it needs a reboot, and rollout.allowReboot is false.", health.List(held))
	}
	return result
}

// losesExtensions reports whether a custom image would give way to the plain one unasked.
func losesExtensions(n *node) bool {
	asked := n.installer.Schematic != "" || n.installer.Repository != ""
	return !asked && n.Machine.Installer.Schematic == "" && cluster.SchematicOf(n.final.InstallerImage) == cluster.PlainSchematic
}

func upgrade(s *state, n *node) change {
	have, want := "Talos "+n.Machine.Talos.String(), s.Spec.TalosOf(n.Name).String()
	from := n.Machine.Installer.Schematic
	if to := newSchematic(n.final.InstallerImage, from); to != "" {
		have, want = fmt.Sprintf("%s with schematic %.12s", have, cmp.Or(from, "none")), fmt.Sprintf("%s with schematic %.12s", want, to)
	}
	c := change{node: n, step: n.step(Upgrade, fmt.Sprintf("upgrade %s from %s to %s, with a reboot", n.Name, have, want))}
	c.step.Image = n.final.InstallerImage
	if s.progress.has(n.who(), Upgrade) && s.usable(n) {
		c.needs = &Blocker{Fatal, fmt.Sprintf("it came back on %s, not %s, so Talos rolled the upgrade back", have, want),
			"Look at its console or `talosctl dmesg` for the cause."}
	}
	return c
}
