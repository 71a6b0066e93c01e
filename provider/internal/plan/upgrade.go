package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// talosPass brings every node to the declared Talos version and schematic.
func (r *rollout) talosPass() (result pass) {
	var held []string
	for _, n := range r.nodes {
		switch {
		case n.Spec.Paused || n.Predecessor != nil:
		case !r.needsUpgrade(n) && pendingInstall(n.Machine) != "":
			step := install(r.state, n)
			step.Text, step.Installed = step.Text+" again, so that it does not boot the upgrade that was taken back", ""
			result.changes = append(result.changes, change{node: n, step: step})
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
	have, want := "Talos "+n.Machine.Talos.String(), s.Spec.TalosVersion.String()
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

// pendingInstall is the mark of an install that the machine has yet to boot, if any.
func pendingInstall(machine *cluster.Machine) string {
	if config := machine.Config; config != nil && config.Mark.Install != "" && strings.HasPrefix(config.Mark.Install, cluster.Digest(machine.BootID)) {
		return config.Mark.Install
	}
	return ""
}

// sameMark overlooks the install of an earlier boot, which the next config drops.
func sameMark(have, want cluster.Mark) bool {
	have.Install = want.Install
	return have == want
}

func install(s *state, n *node) Step {
	step := n.step(Install, fmt.Sprintf("install Talos %s on %s", s.Spec.TalosVersion, n.Name))
	step.Image, step.Config, step.Mark = n.final.InstallerImage, n.Machine.Config, n.mark
	// The mark stands for the run of one installer in the machine's present boot.
	step.Mark.Install = cluster.Digest(n.Machine.BootID) + "/" + cluster.Digest(step.Image)
	step.Installed = step.Mark.Install + "/installed"
	return step
}
