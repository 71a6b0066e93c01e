package plan

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Other tools generate a config with other defaults than ours. An adoption pins
// those, so that it needs only the user's own patches. It writes nothing of them
// to the machine: the config that it leaves there gives the same pins to a run
// whose state was lost.

// keepsDefaults reports whether a machine was set up by another tool, and is adopted as it is.
func (s *state) keepsDefaults(n *node) bool {
	have := n.Machine.Config
	if have == nil || s.Spec.Adopt == cluster.AdoptOverwrite {
		return false
	}
	return have.Mark.Adopted != "" || have.Mark.Owner == "" && s.Unadopted(n.Node)
}

// inherits reports whether those defaults are still to be read from a node's machine.
func (s *state) inherits(n *node) bool {
	unknown := n.Record.MachineID == "" && !n.Record.Wiped
	return (unknown || n.Predecessor != nil) && s.keepsDefaults(n)
}

// inherited is what a node's config keeps from before its adoption. A new machine keeps nothing.
func (s *state) inherited(n *node) cluster.Inherited {
	switch {
	case s.inherits(n):
		kept, _ := s.closest(n, s.pins)
		return kept
	case n.Blank() || n.Predecessor != nil:
		return cluster.Inherited{}
	}
	return n.Record.Inherited
}

// closest gives the defaults with which the program comes nearest to a machine's
// config, and the number of settings that still differ.
func (s *state) closest(n *node, pins cluster.Pins) (cluster.Inherited, int) {
	have := n.Machine.Config
	best := &node{Node: n.Node, talos: n.talos, disk: pinnedDisk(n), installer: s.installer(n)}
	best.inherited = cluster.Inherited{AutoHostname: have.Hostname == "", UnusedDisk: have.UnusedDisk}
	fewest := math.MaxInt
	// try keeps a change unless the config is then further off, or invalid, as it is
	// with a patch that deletes the names which we no longer add.
	try := func(change func(*cluster.Inherited)) {
		trial := *best
		change(&trial.inherited)
		var err error
		if trial.final, err = s.render(&trial, pins, have.Components); err != nil {
			return
		}
		if differences := len(s.goal.Configs.Diff(have, trial.final).Lines); differences <= fewest {
			best, fewest = &trial, differences
		}
	}
	try(func(*cluster.Inherited) {})
	// The issuer is the first endpoint, and so the one that the machine was adopted with.
	hosts := strings.Fields(n.Spec.Address.Host + " " + n.Spec.PrivateAddress.Host + " " + cluster.EndpointHost(pins.Issuer))
	try(func(kept *cluster.Inherited) { kept.Unlisted = strings.Join(hosts, " ") })
	if best.final == nil {
		return best.inherited, fewest
	}
	for _, key := range slices.Sorted(maps.Keys(best.final.Extras.Labels)) {
		try(func(kept *cluster.Inherited) { kept.Labels = strings.TrimSpace(kept.Labels + " " + key) })
	}
	for _, taint := range best.final.Extras.Taints {
		try(func(kept *cluster.Inherited) { kept.Taints = strings.TrimSpace(kept.Taints + " " + taint.Key) })
	}
	if s.keepsInstaller(best) {
		try(func(kept *cluster.Inherited) {
			kept.Installer, kept.InstallerFor = have.InstallerImage, cluster.Digest(best.final.InstallerImage)
		})
	}
	return best.inherited, fewest
}

// keepsInstaller reports whether the image in a machine's config is merely out of
// date: the machine already runs what ours installs. A custom image is a difference
// all the same, since the next upgrade would lose what it adds.
func (s *state) keepsInstaller(n *node) bool {
	theirs, ours := n.Machine.Config.InstallerImage, n.final.InstallerImage
	repository := cluster.ParseImage(theirs).Repository
	stock := theirs == "" || repository == retiredInstaller || cluster.SchematicOf(theirs) != ""
	return theirs != ours && !s.needsUpgrade(n) && (stock || repository == cluster.ParseImage(ours).Repository)
}

// fitPins chooses the contract and the issuer under which the program comes nearest
// to the config of a control plane that is being adopted: a cluster keeps the
// defaults of the Talos that it was born with, and a patch may name another issuer.
func (s *state) fitPins(pins cluster.Pins) cluster.Pins {
	n := first(s.controlPlanes, func(n *node) bool { return n.Machine.Config != nil })
	if n == nil || !s.keepsDefaults(n) {
		return pins
	}
	have, best, fewest := n.Machine.Config, pins, math.MaxInt
	for _, contract := range s.contractsFrom(pins.Contract, have.Mark.Contract != "") {
		for _, issuer := range slices.Compact([]string{pins.Issuer, have.Endpoint}) {
			trial := pins
			trial.Contract, trial.Issuer = contract, issuer
			if _, differences := s.closest(n, trial); differences < fewest {
				best, fewest = trial, differences
			}
			if fewest == 0 {
				return best
			}
		}
	}
	return best
}

// contractsFrom lists a contract and, unless it was given or is marked, every older one.
func (s *state) contractsFrom(newest cluster.Version, marked bool) []cluster.Version {
	contracts := []cluster.Version{newest}
	for minor := newest.Minor - 1; minor >= 0 && !marked && s.Spec.Contract.IsZero(); minor-- {
		contracts = append(contracts, cluster.Version{Major: 1, Minor: minor})
	}
	return contracts
}

// previewsAdoption reports whether this is the preview of a first update that may
// find the cluster running. What is read from its machines is not known yet.
func (s *state) previewsAdoption() bool {
	return s.progress.Offline && s.Spec.Adopt.Allowed() && len(s.Record.Nodes) == 0
}

// likelyContract is the newest contract with which the patches are valid. A preview
// must not refuse those that were written for an older one, which the update finds.
func (s *state) likelyContract(pins cluster.Pins) cluster.Version {
	newest := pins.Contract
	for _, pins.Contract = range s.contractsFrom(newest, false) {
		if !slices.ContainsFunc(s.nodes, func(n *node) bool {
			_, err := s.render(&node{Node: n.Node, installer: s.installer(n)}, pins, cluster.AllAt(s.Spec.KubernetesVersion))
			return err != nil
		}) {
			return pins.Contract
		}
	}
	return newest
}
