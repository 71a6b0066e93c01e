package plan

import (
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// founder is where etcd starts: at the endpoint, if that is one control plane,
// since the others look for the cluster there. It is paused only if all are.
func (s *state) founder() *node {
	founder := s.nodes[0]
	for _, n := range s.controlPlanes {
		if !n.Spec.Paused && (founder.Spec.Paused || n.Spec.PeerHost() == cluster.EndpointHost(s.pins.Endpoint)) {
			founder = n
		}
	}
	return founder
}

// bootstrap starts etcd, once in a cluster's life. The same control plane is
// chosen every time, so repeating a call whose reply was lost does no harm.
func bootstrap(s *state) []task {
	if s.bootstrapped {
		return nil
	}
	founder := s.founder()
	step, needs := founder.step(Bootstrap, "bootstrap etcd on "+founder.Name), s.bootstrapProof(founder)
	step.Finish = func(r *cluster.Record) { r.Bootstrapped = true }
	if s.progress.Offline {
		step.Text += ", unless the cluster turns out to exist"
	}
	if founder.Spec.Paused {
		step, needs = Step{Kind: Bootstrap, Text: "bootstrap etcd"}, &Blocker{Fatal, "every control plane is paused", "Unpause one."}
	}
	return []task{{phase: phaseBootstrap, steps: []Step{step}, needs: needs}}
}

// bootstrapProof waits until every control plane is ours, at rest and empty. If 1
// of 3 holds data that nobody saw, a bootstrap on another makes a second cluster.
func (s *state) bootstrapProof(founder *node) *Blocker {
	for _, n := range s.controlPlanes {
		switch reason := inventory.BootstrapBlocker(n.Machine); {
		case n.Spec.Paused && n.Blank():
		case reason != "" && s.usable(n) && n.Report.Lacks.Lasting && s.runsDesired(n):
			return &Blocker{Fatal, n.Report.Lacks.String(), n.Report.Lacks.Remedy()}
		case reason != "" && (n.Machine.Up() || n.Spec.Paused):
			return &Blocker{BootTimeout, fmt.Sprintf("%s is no proof that etcd is new: %s", n.Name, reason), "Every control plane must answer before the first bootstrap."}
		case reason != "", n.Predecessor != nil, s.needsClaim(n), s.rebooting(n), n != founder && s.progress.busy(n.who()):
			return queued(n.Name + " must be up first")
		}
	}
	if leaving := s.LeavingControlPlanes(); len(leaving) > 0 {
		return queued(leaving[0].Title() + " must be out first")
	}
	return nil
}
