package oracle

import (
	"cmp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// kubeletSkew is how many minor versions a kubelet may be behind the API server.
const kubeletSkew = 3

// versions is what a node runs: as read now, else as last seen, else zero.
func (s *survey) versions(n *node) (talos cluster.Version, components cluster.Components) {
	if n.machine.Presence == cluster.Ours && n.machine.Config != nil {
		return n.machine.Talos, n.machine.Config.Components
	}
	if n.blank() && !n.spec.Paused {
		return cluster.Version{}, cluster.Components{}
	}
	return n.rec.Seen.Talos, n.rec.Seen.Components
}

func lower(a, b cluster.Version) cluster.Version {
	if a.IsZero() || !b.IsZero() && b.Compare(a) < 0 {
		return b
	}
	return a
}

// lowestKubernetes is the oldest Kubernetes component on the control planes,
// and on all nodes. They are zero in a new cluster.
func (s *survey) lowestKubernetes() (controlPlanes, all cluster.Version) {
	for _, n := range s.nodes {
		_, components := s.versions(n)
		if all = lower(all, components.Lowest()); n.controlPlane() {
			controlPlanes = lower(controlPlanes, components.Lowest())
		}
	}
	for _, l := range s.leavers {
		if l.controlPlane() && l.machine != nil {
			controlPlanes = lower(controlPlanes, l.machine.Config.Components.Lowest())
		}
	}
	return controlPlanes, lower(all, controlPlanes)
}

// checkVersions refuses a version that cannot be reached along a supported path.
func (p *planner) checkVersions() {
	talos, target := p.spec.TalosVersion, p.spec.KubernetesVersion
	if err := cluster.CheckPair(talos, target); err != nil {
		p.refuse("kubernetesVersion: %v.", err)
		return
	}
	controlPlanes, all := p.lowestKubernetes()
	p.current = controlPlanes
	switch {
	case controlPlanes.IsZero():
	case target.Minor > controlPlanes.Minor+1:
		p.refuse("kubernetesVersion: cannot go from %s to %s; Kubernetes upgrades one minor version at a time. Set a 1.%d release, run `pulumi up`, then go on.",
			controlPlanes, target, controlPlanes.Minor+1)
	case target.Minor < all.Minor && target.Series() != p.record.UpgradingFrom.Series():
		p.refuse("kubernetesVersion: the cluster runs %s, and Kubernetes cannot go back to %s. Set a %s release.", all, target, all.Short())
	}
	// One node speaks for all. A blank one would only echo a refusal from above.
	before := len(p.refusals)
	for _, n := range p.nodes {
		if len(p.refusals) == before && (before == 0 || !n.blank()) {
			p.checkNodeVersions(n)
		}
	}
}

func (p *planner) checkNodeVersions(n *node) {
	talos, target := p.spec.TalosVersion, p.spec.KubernetesVersion
	running, components := p.versions(n)
	lowest := components.Lowest()
	switch {
	case n.spec.Paused && !lowest.IsZero() && (n.controlPlane() && lowest.Minor != target.Minor || target.Minor-lowest.Minor > kubeletSkew):
		p.refuse("kubernetesVersion: %s is paused at %s, too far from %s. Unpause it or drop it from nodes.", n.name, lowest, target)
	case n.spec.Paused:
	case n.blank():
		p.checkJoiningVersion(n)
	case running.IsZero():
	case talos.Minor > running.Minor+1:
		p.refuse("talosVersion: %s runs %s and cannot go to %s; Talos upgrades one minor version at a time. Set a 1.%d release, run `pulumi up`, then go on.",
			n.name, running, talos, running.Minor+1)
	case talos.Minor < running.Minor-1:
		p.refuse("talosVersion: %s runs %s and cannot go back to %s. Set a 1.%d release or a later one.", n.name, running, talos, running.Minor-1)
	case talos.Minor < running.Minor && n.controlPlane():
		p.warn("talosVersion goes back from %s to %s. The older etcd may not open the newer one's data: take a snapshot first.", running.Short(), talos.Short())
	}
}

func (p *planner) checkJoiningVersion(n *node) {
	running, talos := n.machine.Talos, p.spec.TalosVersion
	if running.IsZero() {
		return
	}
	_, _, err := cluster.KubernetesRange(running)
	if installed := n.machine.SystemDisk != ""; err != nil || installed && max(talos.Minor-running.Minor, running.Minor-talos.Minor) > 1 ||
		p.spec.KubernetesVersion.Minor-p.joinVersions(n).Lowest().Minor > 1 {
		p.refuse("%s: the blank machine at %s runs Talos %s, too far from %s to be brought there. Boot it from a %s image.", n.name, n.machine.Address, running, talos, talos.Short())
	}
}

// joinVersions is the Kubernetes version at which a node joins: that of the
// cluster as it is, or the newest that the machine's Talos accepts. It is then
// upgraded like any other node.
func (p *planner) joinVersions(n *node) cluster.Components {
	version := lower(p.spec.KubernetesVersion, p.current)
	accepts := func(machine *cluster.Machine) {
		if _, newest, err := cluster.KubernetesRange(machine.Talos); err == nil && version.Minor > newest.Minor {
			version = newest
		}
	}
	accepts(n.machine)
	// No kubelet may be newer than an API server.
	for _, other := range p.nodes {
		if other.controlPlane() && other.blank() && p.current.IsZero() {
			accepts(other.machine)
		}
	}
	if oldest, _, err := cluster.KubernetesRange(n.machine.Talos); err == nil && version.Minor < oldest.Minor {
		version = p.spec.KubernetesVersion
	}
	return cluster.AllAt(version)
}

// talosFirst reports whether the new Talos runs every Kubernetes version that
// is in the cluster now. If not, Kubernetes has to move first.
func (p *planner) talosFirst() bool {
	return !slices.ContainsFunc(p.nodes, func(n *node) bool {
		_, components := p.versions(n)
		return !n.spec.Paused && slices.ContainsFunc(components[:], func(v cluster.Version) bool {
			return !v.IsZero() && cluster.CheckPair(p.spec.TalosVersion, v) != nil
		})
	})
}

// componentOrder is upstream's order of a Kubernetes upgrade. Going back runs
// it in reverse, so that nothing is ever newer than the API server.
func (p *planner) componentOrder() (order []cluster.Component, moving bool) {
	order = []cluster.Component{cluster.APIServer, cluster.ControllerManager, cluster.Scheduler, cluster.Proxy, cluster.Kubelet}
	back := false
	for _, n := range p.nodes {
		_, components := p.versions(n)
		for _, version := range components {
			if !n.spec.Paused && !version.IsZero() && version != p.spec.KubernetesVersion {
				moving, back = true, back || version.Compare(p.spec.KubernetesVersion) > 0
			}
		}
	}
	if back {
		slices.Reverse(order)
	}
	return order, moving
}

// needsUpgrade reports whether a node runs another Talos version or schematic
// than its installer image holds.
func (p *planner) needsUpgrade(n *node) bool {
	running, _ := p.versions(n)
	if running.IsZero() {
		return false
	}
	have := cmp.Or(n.rec.Seen.Schematic, n.rec.Installer.Schematic)
	if n.machine.Presence == cluster.Ours {
		have = n.machine.Installer.Schematic
	}
	want := cluster.SchematicOf(n.final.InstallerImage)
	return running != p.spec.TalosVersion || want != "" && want != have && (have != "" || n.installer.Schematic != "")
}
