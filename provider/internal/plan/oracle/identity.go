package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Mismatch says why a config of the given role must not be sent to the machine
// that answered, or is empty if nothing speaks against it. mac may be empty.
func Mismatch(role cluster.Role, mac string, machine *cluster.Machine) string {
	switch {
	case machine.Presence == cluster.Foreign:
		return fmt.Sprintf("%s belongs to %s. Correct the address, or reset that machine if it is the one you mean", machine.Address, machine.Problem)
	case machine.Presence == cluster.Blank && mac != "" && !slices.Contains(machine.MACs, mac):
		return fmt.Sprintf("the blank machine at %s has the MAC address %s, not %s. Correct the address or macAddress",
			machine.Address, cmp.Or(strings.Join(machine.MACs, " and "), "of no interface"), mac)
	case machine.Config != nil && machine.Config.Role != role:
		return fmt.Sprintf("the machine at %s is the %s %s, and would be sent a %s's config. Correct the address; to change a node's role, drop it in one `pulumi up` and add it in the next",
			machine.Address, machine.Config.Role.Noun(), cmp.Or(machine.Config.Mark.Node, machine.Hostname), role.Noun())
	}
	return ""
}

// checkIdentities refuses to write to any machine but the one that is meant.
func (p *planner) checkIdentities() {
	claimed := map[string]*node{}
	for _, n := range p.nodes {
		machine := n.machine
		if n.spec.Paused && p.otherName(n) == "" {
			continue
		}
		if reason := Mismatch(n.spec.Role, n.spec.MAC, machine); reason != "" {
			p.refuse("%s: %s.", n.name, reason)
			continue
		}
		if other := p.otherName(n); other != "" {
			p.refuse("%s: the machine at %s is the node %s. Correct the address; to rename a node, drop it in one `pulumi up` and add it in the next.", n.name, machine.Address, other)
			continue
		}
		if proof := cmp.Or(machine.ID, machine.Certificate); proof != "" {
			if twin := claimed[proof]; twin != nil {
				p.refuse("%s at %s and %s at %s are the same machine. Give each node a machine of its own.", twin.name, twin.machine.Address, n.name, machine.Address)
			}
			claimed[proof] = n
		}
		if n.predecessor != nil {
			p.checkReplacement(n, n.predecessor)
		}
	}
}

// otherName is the name that the machine in a node's place really has, if that
// is another.
func (p *planner) otherName(n *node) string {
	if n.machine.Config == nil {
		return ""
	}
	mark := n.machine.Config.Mark
	name := p.recordedAs[n.machine.ID]
	if name == "" && mark.Owner == p.record.Owner {
		if name = mark.Node; mark.Pool != "" {
			name = n.machine.Hostname + " of the autoscaled pool " + mark.Pool
		}
	}
	if name == n.name {
		return ""
	}
	return name
}

func (p *planner) checkReplacement(n *node, old *leaver) {
	controlPlanes := 0
	for _, rec := range p.record.Nodes {
		if rec.Role == cluster.ControlPlane && rec.MachineID != "" {
			controlPlanes++
		}
	}
	switch {
	case old.controlPlane() && p.bootstrapped && controlPlanes == 1 && len(p.etcd.Members) <= 1:
		p.refuse("%s is the only control plane, so it cannot leave before the new machine at %s joins. "+
			"If the old machine still runs, declare the new one under a new name. If it is lost, %s.", n.name, n.machine.Address, p.wayBack())
	case old.machine != nil && p.inService(old) && !n.newInstance:
		p.refuse("%s: another machine answers at %s, but the one on record is healthy at %s. "+
			"Correct the address; to replace the machine, change instanceId or declare the new one under a new name.", n.name, n.machine.Address, old.machine.Address)
	}
}

// checkAdoption decides about machines that have our secrets but not our mark.
func (p *planner) checkAdoption() {
	for _, n := range p.nodes {
		if !p.stranger(n) {
			continue
		}
		have := n.machine.Config
		whose := "bears no mark of this resource"
		if have.Mark.Owner != "" {
			whose = "belongs to another Cluster resource"
		}
		switch {
		case !p.spec.Adopt.Allowed():
			p.refuse("%s: the machine %s at %s has this cluster's secrets but %s. To take it over, set adopt to if-unchanged or overwrite.",
				n.name, n.machine.Hostname, n.machine.Address, whose)
		case p.spec.Adopt == cluster.AdoptIfUnchanged && have.Hash != n.final.Hash:
			p.refuse("%s: its config differs from the one that this program gives it. Add this to its patches, or set adopt to overwrite:\n%s",
				n.name, indent(p.goal.Configs.AsPatch(have, n.final), "    "))
		case n.final.Hostname != "" && n.final.Hostname != n.machine.Hostname && have.Hostname != n.final.Hostname:
			p.warn("The machine %s is renamed to %s, and gets a new Node. To keep a machine's name, set its hostname.", n.machine.Hostname, n.final.Hostname)
		}
	}
}

// stranger reports whether writing to the node would be an adoption. A recorded
// machine that has merely lost its mark has drifted, and is no stranger.
func (s *survey) stranger(n *node) bool {
	if n.machine.Config == nil || n.spec.Paused {
		return false
	}
	mark := n.machine.Config.Mark
	return !s.record.Owns(mark) && (mark.Owner != "" || n.rec.MachineID == "" || n.rec.MachineID != n.machine.ID)
}

// claim puts the current mark on the nodes that lack it, before anything else
// is done to them. It also commits a config that a killed run left on trial:
// the node answers, so the trial has succeeded.
func (p *planner) claim() {
	for _, n := range p.nodes {
		if !p.usable(n) || sameMark(n.machine.Config.Mark, n.mark) {
			continue
		}
		step := n.step(Claim, "mark "+n.name+" as this resource's")
		step.Config, step.Mark = n.machine.Config, n.mark
		if p.stranger(n) {
			step.Text = "adopt " + n.name
			step.Begin = func(r *cluster.Record) { r.Adopted, r.Adopting = true, true }
		}
		p.add(nil, step)
	}
}

func indent(text, margin string) string {
	return margin + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+margin)
}
