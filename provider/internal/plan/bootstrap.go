package plan

import (
	"cmp"
	"fmt"
	"slices"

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

// markFounder chooses the one control plane that may be asked to bootstrap, and
// says so in its mark. A request that was accepted may run at any time, with an empty
// directory until then. So the choice stands whatever the program says later, and
// none is made while a control plane that may bear the mark is out of sight.
func markFounder(s *state) {
	if s.Bootstrapped {
		return
	}
	chosen := first(s.controlPlanes, markedFounder)
	unseen := func(n *node) bool { return !n.Blank() && n.Machine.Config == nil }
	if chosen == nil && !slices.ContainsFunc(s.controlPlanes, unseen) {
		chosen = s.founder()
	}
	if chosen != nil {
		chosen.mark.Founder = "true"
	}
}

func markedFounder(n *node) bool {
	return n.Machine.Config != nil && n.Machine.Config.Mark.Founder != ""
}

// founding reports whether a control plane has accepted this run's bootstrap and
// may still carry it out. A reboot forgets the request.
func (s *state) founding(n *node) bool {
	asked, ok := s.progress.Done[n.who()][Bootstrap]
	return ok && asked.Machine.BootID == n.Machine.BootID && !inventory.BootstrapFailed(n.Machine, s.Snapshot.Now.Sub(asked.At))
}

// founderIsOutdated reports whether the program has left behind the config with
// which etcd never started. The new one may be the cure, so it comes first.
func (s *state) founderIsOutdated(n *node) bool {
	return !s.bootstrapped && n.mark.Founder != "" && markedFounder(n) && !s.runsDesired(n)
}

// bootstrap starts etcd, once in a cluster's life. It stays in the plan until etcd's
// data is seen, but while a request is pending. Asking the same machine again does
// no harm: Talos refuses once it has data. changed holds the nodes that have a change.
func bootstrap(s *state, changed map[*node]bool) []task {
	if s.Bootstrapped || s.previewsAdoption() {
		return nil
	}
	founder := cmp.Or(first(s.controlPlanes, func(n *node) bool { return n.mark.Founder != "" }), s.founder())
	switch {
	case s.bootstrapped && s.Health.Level < cluster.LevelEtcd:
		return []task{waitFor(founder.step(Await, "wait for etcd on "+founder.Name), unhealthy(founder))}
	case s.bootstrapped:
		return nil
	}
	step, needs := founder.step(Bootstrap, "bootstrap etcd on "+founder.Name), s.bootstrapProof(founder)
	if s.progress.Offline {
		step.Text += ", unless the cluster turns out to exist"
	}
	asked, again := s.progress.Done[founder.who()][Bootstrap]
	switch etcd := founder.Machine.Services["etcd"]; {
	case founder.Spec.Paused && markedFounder(founder):
		needs = &Blocker{Fatal, "it is paused, and no other control plane may be asked, since it may have accepted a bootstrap", "Unpause it, or drop it from nodes."}
	case founder.Spec.Paused:
		step, needs = Step{Kind: Bootstrap, Text: "bootstrap etcd"}, &Blocker{Fatal, "every control plane is paused", "Unpause one."}
	case needs != nil:
	case changed[founder] && s.repairing(founder) && !s.reinstalls(founder):
		needs = queued("its change comes first")
	case again && asked.Machine.BootID == founder.Machine.BootID:
		needs = &Blocker{Fatal, "it accepted the request, and etcd failed to start (" + etcd.Detail + ")", "Remove the cause; the next update asks it again."}
	case etcd.Running():
		// Talos would stop this etcd, find the data that it is just writing, and leave it stopped.
		needs = &Blocker{HealthTimeout, "its etcd runs, and has written no data yet", "Read `talosctl logs etcd` on that node."}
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

// Founded reports whether some control plane has accepted a bootstrap in this run.
func (p Progress) Founded() bool {
	for who := range p.Done {
		if p.has(who, Bootstrap) {
			return true
		}
	}
	return false
}
