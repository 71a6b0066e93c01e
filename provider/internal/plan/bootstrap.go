package plan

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

// bootstrap starts etcd, once in a cluster's life. The same control plane is
// chosen every time, so repeating a call whose reply was lost does no harm.
func (p *planner) bootstrap() {
	if p.bootstrapped {
		return
	}
	var founder *node
	var blocker *Blocker
	for _, n := range p.nodes {
		if !n.controlPlane() || n.spec.Paused && n.blank() {
			continue
		}
		if founder == nil && !n.spec.Paused {
			founder = n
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
	if founder == nil {
		p.add(&Blocker{Stuck, "every control plane is paused", "Unpause one."}, Step{Kind: Bootstrap, Text: "bootstrap etcd"})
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
