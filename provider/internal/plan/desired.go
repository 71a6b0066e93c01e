package plan

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// retiredInstaller is not published for Talos 1.14 and later.
const retiredInstaller = "ghcr.io/siderolabs/installer"

// renderAll renders and validates every node's config before any is touched,
// with placeholders for what is read from a machine that has not answered yet.
func renderAll(s *state, out *findings) {
	renderings := make([]cluster.Rendering, len(s.nodes))
	for i, n := range s.nodes {
		n.disk, n.installer, n.inherited = pinnedDisk(n), s.installer(n), s.inherited(n)
		n.mark = s.markFor(n, s.pins)
		renderings[i] = s.rendering(n, s.pins, cluster.AllAt(s.Spec.KubernetesVersion))
	}
	configs, errs := s.goal.Configs.RenderAll(renderings)
	for i, n := range s.nodes {
		if n.final = configs[i]; errs[i] != nil {
			continue
		}
		if n.Blank() && !n.Spec.Paused && !s.progress.Offline {
			chooseDisk(s, out, n)
		}
		// The goal is the same in every pass of a rotation.
		goal := n.final
		if newest := s.goal.Lineage.Newest(); n.credentials != newest {
			goal = s.renderAt(n.with(newest), s.pins, cluster.AllAt(s.Spec.KubernetesVersion), out)
		}
		n.changeID = cluster.Digest(goal.Hash, s.Spec.TalosOf(n.Name).String()+n.Spec.Size)
	}
	const most = 20
	faults := s.goal.Configs.Faults(errors.Join(errs...))
	if len(faults) > most {
		faults = append(faults[:most], fmt.Sprintf("and %d more faults", len(faults)-most))
	}
	out.refusals = append(out.refusals, faults...)
}

func (s *state) markFor(n *node, pins cluster.Pins) cluster.Mark {
	mark := cluster.Mark{
		Owner: s.Record.Owner, IntentToken: s.Record.IntentToken, NodesToken: s.Record.NodesToken,
		Node: n.Name, Contract: pins.Contract.String(), Restore: inventory.RestoreMark(n.Machine), Install: pendingInstall(n.Machine),
		Reinstalled: s.reinstalled(n), Reboot: owedReboot(n.Machine),
	}
	if n.ControlPlane() {
		mark.KubeconfigEndpoint, mark.RestoreFrom = s.Spec.KubeconfigEndpoint, markedChoice(n)
	}
	// A create that retakes a finished cluster must not make it look unfinished.
	if s.goal.Creating && n.ControlPlane() && (n.Machine.Config == nil || n.Machine.Config.Mark.Creating != "") {
		mark.Creating = "true"
	}
	if n.Machine.Config != nil && (s.Unadopted(n.Node) || n.Machine.Config.Mark.Adopted != "") || n.Record.Wiped && s.Record.Adopted {
		mark.Adopted = "true"
	}
	return mark
}

// sameMark overlooks the install and the owed reboot of an earlier boot, and who
// founded etcd. The next config drops them.
func sameMark(have, want cluster.Mark) bool {
	have.Install, have.Reboot, have.Founder = want.Install, want.Reboot, want.Founder
	return have == want
}

func (s *state) render(n *node, pins cluster.Pins, components cluster.Components) (*cluster.Config, error) {
	return s.goal.Configs.Render(s.rendering(n, pins, components))
}

func (s *state) rendering(n *node, pins cluster.Pins, components cluster.Components) cluster.Rendering {
	if !n.ControlPlane() {
		components = cluster.Components{cluster.Kubelet: components[cluster.Kubelet]}
	}
	return cluster.Rendering{
		Node: n.Name, ClusterName: pins.ClusterName, Contract: pins.Contract, Endpoint: pins.Endpoint, Issuer: pins.Issuer,
		Components: components, InstallDisk: n.disk, InstallerImage: n.installer.Image(s.Spec.FactoryHost, s.Spec.TalosOf(n.Name)),
		Inherited: n.inherited, Credentials: n.credentials,
	}
}

// renderAt gives another config of a node whose final one is valid. A fault that
// shows only in this one refuses the plan.
func (s *state) renderAt(n *node, pins cluster.Pins, components cluster.Components, out *findings) *cluster.Config {
	config, err := s.render(n, pins, components)
	if err != nil {
		out.refuse("%v", err)
		return n.final
	}
	return config
}

func pinnedDisk(n *node) string {
	if n.Machine.Config != nil && n.Machine.Presence == cluster.Ours {
		return cmp.Or(n.Record.InstallDisk, n.Machine.Config.InstallDisk, n.Machine.SystemDisk)
	}
	if n.Blank() {
		return ""
	}
	return n.Record.InstallDisk
}

// chooseDisk picks the disk of a blank machine, or checks the user's. It never
// puts another in the place of one that is missing.
func chooseDisk(s *state, out *findings, n *node) {
	var listing, eligible []string
	found := n.final.InstallDisk == ""
	for _, disk := range n.Machine.Disks {
		found = found || goesBy(disk, n.final.InstallDisk)
		if disk.Installable {
			eligible = append(eligible, disk.Path)
		}
		if !strings.HasPrefix(disk.Path, "/dev/loop") {
			listing = append(listing, fmt.Sprintf("%s (%s)", disk.Path, disk.Summary))
		}
	}
	disks := "It has " + cmp.Or(health.List(listing), "no disks")
	switch {
	case !n.final.NeedsDisk && !found:
		out.refuse("%s: the machine at %s has no disk %s. %s. Set installDisk to one of its disks.", n.Name, n.Machine.Address, n.final.InstallDisk, disks)
	case !n.final.NeedsDisk:
		n.disk = n.final.InstallDisk
	case n.Machine.SystemDisk != "":
		n.disk = n.Machine.SystemDisk
	case len(eligible) == 1:
		n.disk = eligible[0]
	default:
		out.refuse("%s: it is not clear which disk of the machine at %s Talos should be installed on. %s. Set installDisk; that disk is overwritten.", n.Name, n.Machine.Address, disks)
	}
	n.final = s.renderAt(n, s.pins, cluster.AllAt(s.Spec.KubernetesVersion), out)
}

// installer is the node's own choice over the cluster's, over what the machine
// ran at first contact.
func (s *state) installer(n *node) cluster.Installer {
	pin := n.Record.Installer
	if pin == (cluster.Installer{}) || n.Blank() && !n.Record.Wiped {
		pin = s.runningInstaller(n.Machine)
	}
	if pin.Repository == retiredInstaller && s.Spec.TalosOf(n.Name).Series().Compare(cluster.Version{Major: 1, Minor: 14}) >= 0 {
		pin.Repository = ""
	}
	return n.Spec.Installer.Over(s.Spec.Installer.Over(pin))
}

// runningInstaller keeps the repository that a machine's config names, as long
// as that is the image which the machine really runs.
func (s *state) runningInstaller(machine *cluster.Machine) cluster.Installer {
	running := machine.Installer
	if machine.Config == nil {
		return running
	}
	image := machine.Config.InstallerImage
	parsed := cluster.ParseImage(image)
	repository, version := parsed.Repository, parsed.Version()
	taggedOnly := !version.IsZero() && parsed.Digest == ""
	named := cluster.SchematicOf(image)
	if repository == retiredInstaller {
		named = cluster.PlainSchematic
	}
	if taggedOnly && image != running.Image(s.Spec.FactoryHost, version) && (named == "" || named == running.Schematic) {
		running.Repository = repository
	}
	return running
}

// renderRecorded gives the config that the inputs make for a node as state has it.
func (s *state) renderRecorded(n *node, components cluster.Components) (*cluster.Config, error) {
	recorded := &node{Node: n.Node, disk: n.Record.InstallDisk, installer: s.installer(n), inherited: n.Record.Inherited}
	recorded.credentials = s.live(s.held(n), s.goal.Lineage.Settled())
	return s.render(recorded, s.Record.Pins, components)
}
