package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// pass is one sweep over the nodes, which ends before the next begins.
type pass struct {
	changes []change
	// mends is set for the pass that waits for no other step.
	mends bool
	// early is set for a pass that must run before healthy control planes leave.
	early bool
	// versioned is set if the pass moves versions. It then cannot end while a
	// control plane is out of reach.
	versioned bool
	// missing names such a control plane.
	missing string
}

// change is what one pass does to one node.
type change struct {
	node *node
	step Step
}

func (c change) drains() bool {
	return c.step.Kind == Reboot || c.step.Kind == Upgrade || c.step.Renames && c.step.Kind != Stage
}

// passes lays out the rollout. At least one pass follows the mending.
func (p *planner) passes() (mending pass, passes []pass) {
	// configs follows each node's config through the passes.
	configs := map[*node]*cluster.Config{}
	for _, n := range p.nodes {
		if n.machine.Presence == cluster.Ours && n.machine.Config != nil && n.predecessor == nil && !n.spec.Paused {
			configs[n] = n.machine.Config
		}
	}
	mending = p.mendingPass(configs)
	if p.endpointMustMove() {
		early := p.configPass(configs, nil)
		early.early = true
		passes = append(passes, early)
	}
	talosFirst := p.talosFirst()
	if talosFirst {
		passes = append(passes, p.talosPass())
	}
	if order, moving := p.componentOrder(); moving {
		for i := range order {
			passes = append(passes, p.configPass(configs, order[:i+1]))
		}
	} else {
		passes = append(passes, p.configPass(configs, nil))
	}
	if !talosFirst {
		passes = append(passes, p.talosPass())
	}
	for n, config := range configs {
		n.ends = config
	}
	return mending, passes
}

// endpointMustMove reports whether nodes still reach the API through a control
// plane that is about to leave.
func (p *planner) endpointMustMove() bool {
	return slices.ContainsFunc(p.leavers, func(l *leaver) bool {
		return l.controlPlane() && p.inService(l) && slices.ContainsFunc(p.nodes, func(n *node) bool {
			have := n.machine.Config
			return p.usable(n) && have.Endpoint != p.plan.Pins.Endpoint && slices.Contains(l.hosts(), cluster.EndpointHost(have.Endpoint))
		})
	})
}

func (p *planner) talosPass() pass {
	result := pass{versioned: true}
	var held []string
	for _, n := range p.nodes {
		switch {
		case n.spec.Paused || n.predecessor != nil:
		case !p.needsUpgrade(n) && pendingInstall(n.machine) != "":
			step := p.install(n)
			step.Text, step.Installed = step.Text+" again, so that it does not boot the upgrade that was taken back", ""
			result.changes = append(result.changes, change{n, step})
		case !p.needsUpgrade(n):
		case !p.spec.Rollout.AllowReboot:
			held = append(held, n.name)
		case n.machine.Presence != cluster.Ours || n.machine.Config == nil:
			if n.controlPlane() {
				result.missing = n.name
			}
		case n.machine.Installer.Schematic == "" && n.installer.Schematic == "" && n.installer.Repository == "" && cluster.SchematicOf(n.final.InstallerImage) == cluster.PlainSchematic:
			p.refuse("%s runs extensions that came from no Image Factory schematic, and an upgrade would lose them. Set schematic or installerImage.", n.name)
		default:
			result.changes = append(result.changes, change{n, p.upgrade(n)})
		}
	}
	if len(held) > 0 {
		p.warn("The Talos upgrade of %s is pending: it needs a reboot, and rollout.allowReboot is false.", health.List(held))
	}
	return result
}

func (p *planner) upgrade(n *node) Step {
	have, want := "Talos "+n.machine.Talos.String(), p.spec.TalosVersion.String()
	if from, to := n.machine.Installer.Schematic, cluster.SchematicOf(n.final.InstallerImage); to != "" && from != to {
		have, want = fmt.Sprintf("%s with schematic %.12s", have, cmp.Or(from, "none")), fmt.Sprintf("%s with schematic %.12s", want, to)
	}
	step := n.step(Upgrade, fmt.Sprintf("upgrade %s from %s to %s, with a reboot", n.name, have, want))
	step.Image = n.final.InstallerImage
	if _, tried := p.progress.did(n.who(), Upgrade); tried && p.usable(n) {
		step.Blocked = &Blocker{Fatal, fmt.Sprintf("it came back on %s, not %s, so Talos rolled the upgrade back", have, want),
			"Look at its console or `talosctl dmesg` for the cause."}
	}
	return step
}

// configPass brings every config to what the program says, with the given
// components at their new version and the others as they are.
func (p *planner) configPass(configs map[*node]*cluster.Config, moved []cluster.Component) pass {
	result := pass{versioned: len(moved) > 0}
	var pending []string
	for _, n := range p.nodes {
		have := configs[n]
		if have == nil {
			if _, components := p.versions(n); result.versioned && n.controlPlane() && !n.spec.Paused && !components.Lowest().IsZero() &&
				components[moved[len(moved)-1]] != p.spec.KubernetesVersion {
				result.missing = n.name
			}
			continue
		}
		components := have.Components
		for i := range components {
			if components[i].IsZero() || slices.Contains(moved, cluster.Component(i)) {
				components[i] = p.spec.KubernetesVersion
			}
		}
		want := p.renderAt(n, components)
		// A staged config that nobody wants any more would take effect at the next boot.
		staleStaged := have == n.machine.Config && n.machine.StagedHash != ""
		if have.Hash == want.Hash && !staleStaged {
			continue
		}
		step := p.reconfigure(n, have, want)
		if step.Kind == Stage {
			pending = append(pending, n.name)
			if result.versioned {
				p.refuse("%s: Kubernetes cannot be upgraded while a config change waits for a reboot. Set rollout.allowReboot to true, or make one change at a time.", n.name)
			}
			if n.machine.StagedHash == want.Hash {
				continue
			}
		} else {
			configs[n] = want
		}
		result.changes = append(result.changes, change{n, step})
	}
	if len(pending) > 0 {
		p.warn("The config of %s is staged and pending: it takes effect at the next reboot, and rollout.allowReboot is false.", health.List(pending))
	}
	return result
}

func (p *planner) reconfigure(n *node, have, want *cluster.Config) Step {
	step := n.step(Apply, "")
	step.Config, step.Mark = want, n.mark
	verb, what := "change", "the config of "+n.name
	switch drift := n.rec.Seen.Drift; {
	case have.Hash == want.Hash:
		step.Change.Harmless = true
		step.Text = "drop the config that is staged on " + n.name
		return step
	case have.Data == nil && drift != nil && drift.From == want.Hash:
		step.Change = cluster.Change{Lines: drift.Paths, Reboot: drift.Reboot, Network: drift.Network}
		verb, what = "restore", what+" (changed outside this program)"
	case have.Data == nil:
		step.Text = "restore the config of " + n.name + ", which was changed outside this program; that may need a reboot"
		return step
	default:
		if step.Change = p.goal.Configs.Diff(have, want); have.Pending {
			step.Change.Reboot = append([]string{"what is staged"}, step.Change.Reboot...)
		}
	}
	for i, version := range want.Components {
		if from := have.Components[i]; from != version && !from.IsZero() {
			what = fmt.Sprintf("%s on %s from %s to %s", cluster.Component(i), n.name, from, version)
		}
	}
	switch reboot := health.List(step.Change.Reboot); {
	case reboot != "" && p.spec.Rollout.AllowReboot:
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
	if step.Renames = renames(n.machine, have, want); step.Renames {
		step.Text += "; its hostname changes, so its Node is deleted and registered anew"
	}
	return step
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
