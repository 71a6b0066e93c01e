package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// kubeletSkew is how many minor versions a kubelet may be behind the API server.
const kubeletSkew = 3

func lower(a, b cluster.Version) cluster.Version {
	if a.IsZero() || !b.IsZero() && b.Compare(a) < 0 {
		return b
	}
	return a
}

// lowestKubernetes is the oldest Kubernetes component on some nodes. It is zero
// in a new cluster.
func (s *state) lowestKubernetes(nodes []*node) (lowest cluster.Version) {
	for _, n := range nodes {
		lowest = lower(lowest, n.kubernetes.Lowest())
	}
	// A control plane that leaves serves until it has gone.
	for _, l := range s.Leavers {
		if l.ControlPlane() && l.Machine != nil {
			lowest = lower(lowest, l.Machine.Config.Components.Lowest())
		}
	}
	return lowest
}

// checkVersions refuses a version that cannot be reached along a supported path.
// Kubernetes goes back a minor version only to where an unfinished upgrade began.
func checkVersions(s *state, out *findings) {
	talos, target := s.Spec.TalosVersion, s.Spec.KubernetesVersion
	if err := cluster.CheckPair(talos, target); err != nil {
		out.refuse("kubernetesVersion: %v.", err)
		return
	}
	controlPlanes, all := s.lowestKubernetes(s.controlPlanes), s.lowestKubernetes(s.nodes)
	switch {
	case controlPlanes.IsZero():
	case target.Minor > controlPlanes.Minor+1:
		out.refuse("kubernetesVersion: cannot go from %s to %s; Kubernetes upgrades one minor version at a time. Set a 1.%d release, run `pulumi up`, then go on.",
			controlPlanes, target, controlPlanes.Minor+1)
	case target.Minor < all.Minor && target.Series() != s.Record.UpgradingFrom.Series():
		out.refuse("kubernetesVersion: the cluster runs %s, and Kubernetes cannot go back to %s. Set a %s release.", all, target, all.Short())
	}
	// One node speaks for all. A blank one would only echo a refusal from above.
	before := len(out.refusals)
	for _, n := range s.nodes {
		if len(out.refusals) == before && (before == 0 || !n.Blank()) {
			checkNodeVersions(s, out, n)
		}
	}
}

func checkNodeVersions(s *state, out *findings, n *node) {
	talos, target := s.Spec.TalosOf(n.Name), s.Spec.KubernetesVersion
	running, lowest := n.talos, n.kubernetes.Lowest()
	skewed := n.ControlPlane() && lowest.Minor != target.Minor || target.Minor-lowest.Minor > kubeletSkew
	switch {
	case n.Spec.Paused && !lowest.IsZero() && skewed:
		out.refuse("kubernetesVersion: %s is paused at %s, too far from %s. Unpause it or drop it from nodes.", n.Name, lowest, target)
	case n.Spec.Paused:
	case n.Blank():
		checkJoiningVersion(s, out, n)
	case running.IsZero():
	case n.final != nil && s.reinstalls(n) && !n.final.On(running).Requires.MetBy(running):
		out.refuse("%s would come back from its reinstall on Talos %s, which cannot read %s. Upgrade it in one `pulumi up`, and reinstall it in the next.", n.Name, running, n.final.On(running).Requires.Setting)
	case talos.Minor > running.Minor+1:
		out.refuse("talosVersion: %s runs %s and cannot go to %s; Talos upgrades one minor version at a time. Set a 1.%d release, run `pulumi up`, then go on.",
			n.Name, running, talos, running.Minor+1)
	case talos.Minor < running.Minor-1:
		out.refuse("talosVersion: %s runs %s and cannot go back to %s. Set a 1.%d release or a later one.", n.Name, running, talos, running.Minor-1)
	case talos.Minor < running.Minor && n.ControlPlane():
		out.warn("talosVersion goes back from %s to %s. The older etcd may not open the newer one's data: take a snapshot first.", running.Short(), talos.Short())
	}
}

func checkJoiningVersion(s *state, out *findings, n *node) {
	running, talos := n.Machine.Talos, s.Spec.TalosOf(n.Name)
	if running.IsZero() {
		return
	}
	_, _, err := cluster.KubernetesRange(running)
	// A machine that runs from a disk installs nothing, and has to be upgraded.
	talosTooFar := n.Machine.SystemDisk != "" && max(talos.Minor-running.Minor, running.Minor-talos.Minor) > 1
	kubernetesTooFar := s.Spec.KubernetesVersion.Minor-s.joinVersions(n).Lowest().Minor > 1
	if err != nil || talosTooFar || kubernetesTooFar {
		out.refuse("%s: the blank machine at %s runs Talos %s, too far from %s to be brought there. Boot it from a %s image.", n.Name, n.Machine.Address, running, talos, talos.Short())
		return
	}
	checkFirstConfig(s, out, n)
}

// joinVersions is the Kubernetes version at which a node joins: that of the
// cluster as it is, or the newest that the machine's Talos accepts. It is then
// upgraded like any other node.
func (s *state) joinVersions(n *node) cluster.Components {
	current := s.lowestKubernetes(s.controlPlanes)
	version := lower(s.Spec.KubernetesVersion, current)
	accepts := func(machine *cluster.Machine) {
		if _, newest, err := cluster.KubernetesRange(machine.Talos); err == nil && version.Minor > newest.Minor {
			version = newest
		}
	}
	accepts(n.Machine)
	// No kubelet may be newer than an API server.
	for _, other := range s.controlPlanes {
		if other.Blank() && current.IsZero() {
			accepts(other.Machine)
		}
	}
	if oldest, _, err := cluster.KubernetesRange(n.Machine.Talos); err == nil && version.Minor < oldest.Minor {
		version = s.Spec.KubernetesVersion
	}
	return cluster.AllAt(version)
}

// runsKubernetes reports whether any component of a node that is not paused has such a version.
func (s *state) runsKubernetes(such func(cluster.Version) bool) bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool {
		return !n.Spec.Paused && slices.ContainsFunc(n.kubernetes[:], func(v cluster.Version) bool { return !v.IsZero() && such(v) })
	})
}

// kubernetesOutsideTalos reports whether some declared Talos version does not run
// a Kubernetes version that is in the cluster now.
func (s *state) kubernetesOutsideTalos() bool {
	declared := map[cluster.Version]bool{}
	for _, n := range s.nodes {
		declared[s.Spec.TalosOf(n.Name)] = true
	}
	for talos := range declared {
		if s.runsKubernetes(func(v cluster.Version) bool { return cluster.CheckPair(talos, v) != nil }) {
			return true
		}
	}
	return false
}

// needsUpgrade reports whether a node runs another Talos version or schematic
// than its installer image holds.
func (s *state) needsUpgrade(n *node) bool {
	if n.talos.IsZero() {
		return false
	}
	have := cmp.Or(n.Record.Seen.Schematic, n.Record.Installer.Schematic)
	if n.Machine.Presence == cluster.Ours {
		have = n.Machine.Installer.Schematic
	}
	known := have != "" || n.installer.Schematic != ""
	return n.talos != s.Spec.TalosOf(n.Name) || known && newSchematic(n.final.InstallerImage, have) != ""
}

// newSchematic is the schematic of an image, unless that is the one given.
func newSchematic(image, have string) string {
	// Parsing the image of every node would take a fifth of a plan's time.
	if strings.Contains(image, "/"+have+":") || cluster.SchematicOf(image) == have {
		return ""
	}
	return cluster.SchematicOf(image)
}
