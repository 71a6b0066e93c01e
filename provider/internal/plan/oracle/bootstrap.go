package oracle

import (
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// BootstrapBlocker says why a machine is no proof that the cluster has never
// been bootstrapped, or is empty if it is. Talos guards only against data on
// the one machine that is bootstrapped, so every control plane must pass.
func BootstrapBlocker(machine *cluster.Machine) string {
	switch {
	case machine.Presence == cluster.Silent:
		return fmt.Sprintf("it does not answer at %s (%s), and may hold etcd data", machine.Address, machine.Problem)
	case machine.Presence == cluster.Blank:
		return "it is not configured yet"
	case !machine.Up():
		return "it has not finished booting"
	case machine.Etcd.HasData == cluster.Yes:
		return "it holds etcd data"
	case machine.Etcd.HasData == cluster.Unknown:
		return "its etcd directory cannot be read yet"
	}
	return ""
}

// founder is where etcd starts: at the endpoint, if that is one control plane,
// since the others look for the cluster there. It is paused only if all are.
func (p *planner) founder() *node {
	founder := p.nodes[0]
	for _, n := range p.controlPlanes() {
		if !n.spec.Paused && (founder.spec.Paused || n.spec.PeerHost() == cluster.EndpointHost(p.plan.Pins.Endpoint)) {
			founder = n
		}
	}
	return founder
}

// bootstrap starts etcd, once in a cluster's life. The same control plane is
// chosen every time, so repeating a call whose reply was lost does no harm.
func (p *planner) bootstrap() {
	if p.bootstrapped {
		return
	}
	founder := p.founder()
	var blocker *Blocker
	for _, n := range p.nodes {
		if !n.controlPlane() || n.spec.Paused && n.blank() {
			continue
		}
		reason := BootstrapBlocker(n.machine)
		switch {
		case blocker != nil:
		case reason != "" && (n.machine.Up() || n.spec.Paused):
			blocker = &Blocker{BootTimeout, fmt.Sprintf("%s is no proof that etcd is new: %s", n.name, reason), "Every control plane must answer before the first bootstrap."}
		case reason != "" || n.predecessor != nil || p.started[n.who()] || p.progress.busy(n.who()) && n != founder || p.rebooting(n):
			blocker = queued(n.name + " must be up first")
		}
	}
	if founder.spec.Paused {
		p.add(&Blocker{Fatal, "every control plane is paused", "Unpause one."}, Step{Kind: Bootstrap, Text: "bootstrap etcd"})
		return
	}
	for _, l := range p.leavers {
		if l.controlPlane() {
			blocker = first(blocker, queued(l.title()+" must be out first"))
		}
	}
	step := founder.step(Bootstrap, "bootstrap etcd on "+founder.name+", unless the cluster turns out to exist")
	if !p.progress.Offline {
		step.Text = "bootstrap etcd on " + founder.name
	}
	step.Finish = func(r *cluster.Record) { r.Bootstrapped = true }
	p.add(blocker, step)
}
