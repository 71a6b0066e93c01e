package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// This file says which CAs and tokens each node's configs are rendered with. They are
// read from the node, so a run needs no memory of how far a rotation got, and no
// other change moves a node into another pass.

// held gives what a node has: as read now, else as last seen. It is zero for a machine that has no config.
func (s *state) held(n *node) cluster.Credentials {
	switch {
	case n.Machine.Config != nil:
		return n.Machine.Config.Credentials
	case n.Record.MachineID == "" || n.Machine.Presence == cluster.Blank:
		return cluster.Credentials{}
	}
	return cmp.Or(n.Record.Seen.Credentials, s.goal.Lineage.Settled())
}

// live keeps of some credentials what the cluster still uses, and fills in the rest from others.
func (s *state) live(have, others cluster.Credentials) cluster.Credentials {
	trust := func(cas cluster.Succession, have, other cluster.Trust) cluster.Trust {
		if !slices.Contains(cas.Live, have.Issuer) {
			return other
		}
		return cluster.NewTrust(have.Issuer, slices.DeleteFunc(have.All(), func(ca string) bool { return !slices.Contains(cas.Live, ca) })...)
	}
	lineage := s.goal.Lineage
	have.Talos, have.Kubernetes = trust(lineage.Talos, have.Talos, others.Talos), trust(lineage.Kubernetes, have.Kubernetes, others.Kubernetes)
	if !slices.Contains(lineage.Tokens.Live, have.Tokens) {
		have.Tokens = others.Tokens
	}
	return have
}

// chooseCredentials leaves each node its CAs. A new one gets those of a control plane:
// the passes keep any two nodes at most one apart, so it gets on with all of them.
func (s *state) chooseCredentials() {
	newest := s.goal.Lineage.Newest()
	if !s.goal.Lineage.Rotating() {
		for _, n := range s.nodes {
			n.credentials = newest
		}
		return
	}
	common := newest
	read := func(n *node) bool { return n.Machine.Config != nil }
	if n := cmp.Or(first(s.nodes, read), first(s.nodes, func(n *node) bool { return s.held(n) != cluster.Credentials{} })); n != nil {
		common = s.live(s.held(n), s.goal.Lineage.Settled())
	}
	// Once begun, the tokens are seen through: until then a worker's reboot costs it its Talos API.
	begun := false
	for _, n := range s.nodes {
		n.credentials = s.live(s.held(n), common)
		begun = begun || read(n) && (n.credentials.Tokens == newest.Tokens || n.credentials.Tokens != common.Tokens)
	}
	// trustd knows one token. A node that misses the change could never be reached again.
	if begun || !slices.ContainsFunc(s.nodes, s.outOfReach) {
		for _, n := range s.nodes {
			n.credentials.Tokens = newest.Tokens
		}
	}
}

// outOfReach reports whether a node may need a pass of the rotation, and cannot be given it now.
func (s *state) outOfReach(n *node) bool {
	if !n.Spec.Paused {
		return !n.Machine.Up() && !n.Blank()
	}
	held := s.held(n)
	return held != cluster.Credentials{} && s.live(held, s.goal.Lineage.Settled()) != s.goal.Lineage.Newest()
}

// lacksTokens reports whether a node that is to stay as it is has yet to take the new tokens.
func (s *state) lacksTokens(n *node) bool {
	return s.goal.Lineage.Tokens.Rotating() && s.usable(n) && !s.reinstalls(n) && s.held(n).Tokens != s.goal.Lineage.Newest().Tokens
}

// tokensAreDue reports whether configs must go out ahead of every other reboot.
func (s *state) tokensAreDue() bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool { return s.lacksTokens(n) && n.credentials.Tokens == s.goal.Lineage.Newest().Tokens })
}

// awaitTokens keeps a new worker back while the control planes change their token, or it would not be let in.
func (s *state) awaitTokens(n *node) *Blocker {
	return queuedIf(!n.ControlPlane() && slices.ContainsFunc(s.controlPlanes, s.lacksTokens), "the control planes must take the new tokens first")
}

// inForceAtOnce leaves out of a change's reasons for a reboot the token, which Talos 1.14 no longer needs one for.
func inForceAtOnce(change cluster.Change, talos cluster.Version) cluster.Change {
	if cluster.ReadsNewer(talos) {
		change.Reboot = slices.DeleteFunc(slices.Clone(change.Reboot), func(path string) bool { return path == "machine.token" })
	}
	return change
}

// takeOver is the way on from a rotation that was done by other means.
const takeOver = "set secretsYaml to the output of `talosctl get machineconfig v1alpha1 -o yaml` for a control plane"

// checkRotatedElsewhere refuses to put back a CA or tokens that somebody has replaced,
// perhaps because they had leaked. It comes before the check of identities, to which
// a machine under a new Talos CA is just another cluster's.
func checkRotatedElsewhere(s *state, out *findings) {
	lineage := s.goal.Lineage
	if len(lineage.Talos.Live) == 0 {
		return
	}
	var found shared
	for _, n := range s.controlPlanes {
		stranger := n.Machine.Stranger
		if n.Machine.Presence == cluster.Foreign && !n.Spec.Paused && n.Record.MachineID != "" && n.Record.Address == n.Machine.Address && namesNode(stranger.Name, n.Record.Seen.NodeName) {
			found.add(n, []string{"its certificate bears its name, but is from a Talos CA that this stack does not know. If that was rotated, as with `talosctl rotate-ca`, " +
				takeOver + ". Otherwise the machine belongs to another cluster: correct the address, or reset it."})
		}
		if n.Machine.Config == nil || n.Spec.Paused {
			continue
		}
		var unknown []string
		note := func(what string, of cluster.Succession, id string) {
			if id != "" && !of.Knows(id) {
				unknown = append(unknown, what)
			}
		}
		have := n.Machine.Config.Credentials
		note("a Talos CA", lineage.Talos, have.Talos.Issuer)
		note("a Kubernetes CA", lineage.Kubernetes, have.Kubernetes.Issuer)
		note("tokens", lineage.Tokens, have.Tokens)
		if len(unknown) > 0 {
			found.add(n, []string{fmt.Sprintf("its config has %s that this stack does not know, as after `talosctl rotate-ca`. To go on with the new secrets, %s. "+
				"To go back, do so with talosctl, and run `pulumi refresh`.", health.List(unknown), takeOver)})
		}
	}
	out.refusals = append(out.refusals, found.lines()...)
}

// namesNode reports whether a certificate's name is that of a Node, with or without a domain.
func namesNode(name, node string) bool {
	short, _, _ := strings.Cut(strings.ToLower(name), ".")
	return node != "" && (node == short || strings.EqualFold(node, name))
}

// checkTokens refuses, before any control plane has the new tokens, what would leave them half changed.
func checkTokens(s *state, out *findings) {
	if !s.goal.Lineage.Tokens.Rotating() {
		return
	}
	var rebooted []string
	for _, n := range s.nodes {
		if s.lacksTokens(n) && !cluster.ReadsNewer(n.talos) {
			rebooted = append(rebooted, n.Name)
		}
	}
	if len(rebooted) > 0 && !s.Spec.Rollout.AllowReboot {
		out.refuse("rotate.tokens: before Talos 1.14 a new machine.token takes a reboot, which %s would need, and rollout.allowReboot is false. Set that to true.", health.List(rebooted))
	}
	stays := func(n *node) bool { return !s.reinstalls(n) }
	if !slices.ContainsFunc(s.controlPlanes, stays) && slices.ContainsFunc(s.nodes, s.lacksTokens) {
		out.refuse("rotate.tokens: the workers would take the new tokens before any control plane, since all of those are to be reinstalled. Set reinstall in a later update.")
	}
}
