package oracle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// retiredInstaller is not published for Talos 1.14 and later.
const retiredInstaller = "ghcr.io/siderolabs/installer"

// desired is what a declared node should come to.
type desired struct {
	disk      string
	installer cluster.Installer
	mark      cluster.Mark
	// final is its config once every upgrade is done.
	final *cluster.Config
	// aim tells this goal from any other, so that a later run can see whether a
	// node that is down was changed for the goal that still stands.
	aim string

	// ends is the config that it will run when the plan is done.
	ends *cluster.Config
	// listed is set once the plan has a change for it, and keepsCordon if that
	// is a reboot which is due, so that our cordon is still needed.
	listed, keepsCordon bool
}

// renderAll renders and validates every node's config before any is touched,
// with placeholders for what is read from a machine that has not answered yet.
func (p *planner) renderAll() {
	var errs []error
	for _, n := range p.nodes {
		n.disk, n.installer = p.pinnedDisk(n), p.installer(n)
		n.mark = p.markFor(n, p.plan.Pins)
		var err error
		if n.final, err = p.render(n, cluster.AllAt(p.spec.KubernetesVersion)); err != nil {
			errs = append(errs, err)
			continue
		}
		if n.blank() && !n.spec.Paused && !p.progress.Offline {
			p.chooseDisk(n)
		}
		n.aim = cluster.Digest(n.final.Hash, p.spec.TalosVersion.String())
	}
	const most = 20
	faults := p.goal.Configs.Faults(errors.Join(errs...))
	if len(faults) > most {
		faults = append(faults[:most], fmt.Sprintf("and %d more faults", len(faults)-most))
	}
	p.refusals = append(p.refusals, faults...)
}

func (s *survey) markFor(n *node, pins cluster.Pins) cluster.Mark {
	mark := cluster.Mark{
		Owner: s.record.Owner, IntentToken: s.record.IntentToken, NodesToken: s.record.NodesToken,
		Node: n.name, Contract: pins.Contract.String(), Restore: restoreMark(n.machine), Install: pendingInstall(n.machine),
	}
	if n.controlPlane() {
		mark.KubeconfigEndpoint = s.spec.KubeconfigEndpoint
	}
	// A create that retakes a finished cluster must not make it look unfinished.
	if s.goal.Creating && n.controlPlane() && n.machine != nil && (n.machine.Config == nil || n.machine.Config.Mark.Creating != "") {
		mark.Creating = "true"
	}
	if n.machine != nil && n.machine.Config != nil && (s.stranger(n) || n.machine.Config.Mark.Adopted != "") {
		mark.Adopted = "true"
	}
	return mark
}

func (s *survey) rendering(n *node, pins cluster.Pins, components cluster.Components) cluster.Rendering {
	if !n.controlPlane() {
		components = cluster.Components{cluster.Kubelet: components[cluster.Kubelet]}
	}
	return cluster.Rendering{
		Node: n.name, ClusterName: pins.ClusterName, Contract: pins.Contract, Endpoint: pins.Endpoint, Issuer: pins.Issuer,
		Components: components, InstallDisk: n.disk, InstallerImage: n.installer.Image(s.spec.FactoryHost, s.spec.TalosVersion),
	}
}

func (p *planner) render(n *node, components cluster.Components) (*cluster.Config, error) {
	return p.goal.Configs.Render(p.rendering(n, p.plan.Pins, components))
}

// renderAt gives the config that a node needs now. Its final one is valid, and a
// fault that shows only at these versions refuses the plan.
func (p *planner) renderAt(n *node, components cluster.Components) *cluster.Config {
	config, err := p.goal.Configs.Render(p.rendering(n, p.pinsFor(n), components))
	if err != nil {
		p.refuse("%v", err)
		return n.final
	}
	return config
}

func (s *survey) pinnedDisk(n *node) string {
	if n.machine.Config != nil && n.machine.Presence == cluster.Ours {
		return cmp.Or(n.rec.InstallDisk, n.machine.Config.InstallDisk, n.machine.SystemDisk)
	}
	if n.blank() {
		return ""
	}
	return n.rec.InstallDisk
}

// chooseDisk picks the disk of a blank machine, or checks the user's. It never
// puts another in the place of one that is missing.
func (p *planner) chooseDisk(n *node) {
	var listing, eligible []string
	found := n.final.InstallDisk == ""
	for _, disk := range n.machine.Disks {
		found = found || disk.Path == n.final.InstallDisk || slices.Contains(disk.Links, n.final.InstallDisk)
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
		p.refuse("%s: the machine at %s has no disk %s. %s. Set installDisk to one of its disks.", n.name, n.machine.Address, n.final.InstallDisk, disks)
	case !n.final.NeedsDisk:
		n.disk = n.final.InstallDisk
	case n.machine.SystemDisk != "":
		n.disk = n.machine.SystemDisk
	case len(eligible) == 1:
		n.disk = eligible[0]
	default:
		p.refuse("%s: it is not clear which disk of the machine at %s Talos should be installed on. %s. Set installDisk; that disk is overwritten.", n.name, n.machine.Address, disks)
	}
	if final, err := p.render(n, cluster.AllAt(p.spec.KubernetesVersion)); err != nil {
		p.refuse("%v", err)
	} else {
		n.final = final
	}
}

// installer is the node's own choice over the cluster's, over what the machine
// ran at first contact.
func (s *survey) installer(n *node) cluster.Installer {
	pin := n.rec.Installer
	if pin == (cluster.Installer{}) || n.blank() {
		pin = s.runningInstaller(n.machine)
	}
	if pin.Repository == retiredInstaller && s.spec.TalosVersion.Series().Compare(cluster.Version{Major: 1, Minor: 14}) >= 0 {
		pin.Repository = ""
	}
	return n.spec.Installer.Over(s.spec.Installer.Over(pin))
}

// runningInstaller keeps the repository that a machine's config names, as long
// as that is the image which the machine really runs.
func (s *survey) runningInstaller(machine *cluster.Machine) cluster.Installer {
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
	if taggedOnly && image != running.Image(s.spec.FactoryHost, version) && (named == "" || named == running.Schematic) {
		running.Repository = repository
	}
	return running
}
