package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const (
	// deadAfter is how long a node that is to go must have given no sign of life.
	// A kubelet renews its lease every 10 seconds.
	deadAfter = 15 * time.Second
	// blankAfter is how long a reset machine is waited for. It may come back at
	// an address that nobody knows, so after that the run goes on with a warning.
	blankAfter = 3 * time.Minute
)

// checkRemovals refuses the removals that the program itself forbids.
func (p *planner) checkRemovals() {
	for _, input := range [][2]string{{"kubernetesEndpoint", p.spec.KubernetesEndpoint}, {"kubeconfigEndpoint", p.spec.KubeconfigEndpoint}} {
		if l := p.leavingHost(input[1]); l != nil {
			p.refuse("cannot remove %s: %s (%s) names it. Point %[2]s at a control plane that stays, in this update or an earlier one.", l.title(), input[0], input[1])
		}
	}
	// Nodes that join during the run are recorded, and would change the numbers.
	if !p.spec.DeletionProtection || !p.progress.untouched() {
		return
	}
	workers, keptWorkers := 0, 0
	for name, rec := range p.record.Nodes {
		if rec.Role == cluster.Worker {
			if workers++; p.spec.Nodes[name].Role == cluster.Worker {
				keptWorkers++
			}
		}
	}
	before, after := cluster.Size{Nodes: len(p.record.Nodes), Workers: workers}, cluster.Size{Nodes: len(p.spec.Nodes), Workers: keptWorkers}
	if objection := cluster.ShrinkObjection(before, after); objection != "" {
		p.refuse("%s", objection)
	}
}

// awaitFormer waits for the nodes that were dropped before state knew of them.
// One that a killed run configured would otherwise join once this run is over.
func (p *planner) awaitFormer() {
	for _, former := range p.goal.Former {
		l := &leaver{Stray: former}
		_, forgotten := p.progress.did(l.who(), Forget)
		_, wasReset := p.progress.did(l.who(), Reset)
		known := slices.ContainsFunc(p.leavers, func(other *leaver) bool { return other.Name == l.Name }) ||
			slices.ContainsFunc(p.nodes, func(n *node) bool { return n.name == l.Name || n.spec.Address == l.Address })
		if former.DroppedIn <= p.record.Swept || forgotten || wasReset || known || p.progress.Offline {
			continue
		}
		step := l.step(Await, "wait for "+l.Name)
		switch there := p.snapshot.At(l.Address); {
		case there.Presence == cluster.Ours && there.ID == "":
			p.add(&Blocker{BootTimeout, "it is " + cmp.Or(there.Stage, "starting"), "Look at its console."}, step)
		case there.Presence == cluster.Silent && p.snapshot.Now.Sub(there.SilentSince) < min(installAfter, p.spec.Timeouts.Reach):
			p.add(&Blocker{Timeout: Delay, Reason: fmt.Sprintf("an earlier update may have configured it, and Talos does not answer at %s yet", l.Address)}, step)
		}
	}
}

// retireBroken removes the leavers that do no work. They go first, since a dead
// member only makes quorum harder to keep.
func (p *planner) retireBroken() {
	for _, l := range p.leavers {
		if !p.inService(l) {
			p.retire(l, nil)
		}
	}
}

func replacedFirst(a, b *leaver) int {
	rank := func(l *leaver) int {
		switch {
		case l.kube.Cordon.State != "":
			return 0
		case l.successor != nil:
			return 1
		}
		return 2
	}
	return cmp.Compare(rank(a), rank(b))
}

// retireHealthy removes the leavers that still work, after the nodes of their
// role that are joining.
func (p *planner) retireHealthy() {
	leavers := slices.DeleteFunc(slices.Clone(p.leavers), func(l *leaver) bool { return !p.inService(l) })
	slices.SortStableFunc(leavers, replacedFirst)
	ahead, changing := map[cluster.Role]int{}, 0
	for _, n := range p.nodes {
		if !n.controlPlane() && (p.unavailable(n) || p.started[n.who()] && n.listed) {
			changing++
		}
	}
	for _, l := range leavers {
		var blocker *Blocker
		if l.controlPlane() {
			blocker = p.behind(func(s Step) bool {
				return s.Role == cluster.ControlPlane && s.Who != l.who() && (s.Kind == LeaveEtcd || s.Kind == RemoveMember) || s.Rolls()
			})
		} else if ahead[l.Role] >= p.spec.Rollout.MaxUnavailableWorkers {
			blocker = queued("other workers are leaving")
		} else if begun := l.kube.Cordon.State != "" || p.progress.busy(l.who()); !begun && ahead[l.Role]+changing >= p.spec.Rollout.MaxUnavailableWorkers {
			blocker = queued("other workers are being changed")
		}
		ahead[l.Role]++
		for _, n := range p.nodes {
			if blocker == nil && n.spec.Role == l.Role && p.joining(n) && !p.waitsForHealthyLeaver(n) {
				blocker = p.behindJoin(n)
			}
		}
		p.retire(l, blocker)
		if n := l.successor; n != nil && n.blank() {
			p.add(queued(l.title()+" must be out first"), p.configure(n))
		}
	}
}

func (p *planner) waitsForHealthyLeaver(n *node) bool {
	return slices.ContainsFunc(p.leavers, func(l *leaver) bool { return p.inService(l) && p.displaces(n, l) })
}

// retire lists what is left to do for one leaver.
func (p *planner) retire(l *leaver, blocker *Blocker) {
	reset, wasReset := p.progress.did(l.who(), Reset)
	live := l.machine != nil && l.machine.Up() && (!wasReset || l.machine.BootID != reset.Machine.BootID)
	if !live {
		blocker = first(blocker, p.confirmGone(l, wasReset))
	}
	var steps []Step
	push := func(step Step, needs ...*Blocker) {
		step.Blocked = first(needs...)
		steps = append(steps, step)
	}
	var gate, api *Blocker
	if l.controlPlane() && (live || l.member != nil || !p.etcd.HasQuorum()) {
		gate = p.removalGate(l)
	}
	if p.bootstrapped {
		api = p.needAPI()
	}

	// A member that does not work goes before the drain, which may need the API
	// that its removal brings back.
	if l.member != nil && !p.voter(l.machine) {
		step := l.step(RemoveMember, "remove the etcd member of "+l.title())
		step.Machine, step.MemberID = p.servingPeer(l.machine), l.member.ID
		push(step, gate)
	}
	if live && p.bootstrapped && !p.drained(l.machine, l.kube) && (l.kube.Name != "" || api != nil) {
		step := p.evict(l.step(Drain, "drain "+l.title()), false)
		push(step, gate, api, step.Blocked)
	}
	if p.voter(l.machine) {
		push(l.step(LeaveEtcd, "take "+l.title()+" out of etcd"), gate)
	}
	if live {
		step := l.step(Reset, fmt.Sprintf("reset %s at %s", l.title(), l.machine.Address))
		step.Graceful = l.kube.Cordon.State == cluster.Drained && (!l.controlPlane() || l.machine.Etcd.HasData == cluster.No)
		push(step, gate)
	}
	if l.kube.Name != "" {
		push(l.step(DeleteNode, "delete the Node of "+l.title()))
	}
	push(p.forget(l, live), api, p.awaitBlank(l))
	p.add(blocker, steps...)
}

// confirmGone holds the clean-up back until a leaver has stopped: its kubelet
// would register the Node again.
func (p *planner) confirmGone(l *leaver, wasReset bool) *Blocker {
	there := p.snapshot.At(l.Address)
	switch {
	case l.machine != nil && wasReset:
		return &Blocker{BootTimeout, "it was told to reset and has not gone down", "Look at its console."}
	case l.machine != nil || there.Presence == cluster.Ours && there.ID == "":
		return &Blocker{BootTimeout, "it is " + cmp.Or(there.Stage, "starting"), "Look at its console."}
	case there.Presence != cluster.Silent || wasReset || p.progress.Offline:
		return nil
	case p.snapshot.Now.Sub(l.kube.LastBeat) < deadAfter:
		return &Blocker{ReachTimeout, fmt.Sprintf("Talos does not answer at %s (%s), but its kubelet was alive a moment ago", l.Address, there.Problem),
			"Power the machine off, or make its Talos API reachable so that it can be reset."}
	case p.snapshot.Now.Sub(there.SilentSince) < deadAfter:
		return &Blocker{Timeout: Delay, Reason: fmt.Sprintf("making sure that it is gone: Talos does not answer at %s (%s)", l.Address, there.Problem)}
	}
	return nil
}

func (p *planner) backInMaintenance(stray cluster.Stray) bool {
	return p.snapshot.At(stray.Address).Presence == cluster.Blank || p.snapshot.At(stray.MaintenanceAddress).Presence == cluster.Blank
}

// awaitBlank waits for the proof that a reset ran. A reset that fails reboots
// the machine with nothing wiped.
func (p *planner) awaitBlank(l *leaver) *Blocker {
	reset, wasReset := p.progress.did(l.who(), Reset)
	if !wasReset || !reset.Machine.Via.IsZero() || p.backInMaintenance(l.Stray) || p.snapshot.Now.Sub(reset.At) > min(blankAfter, p.spec.Timeouts.Boot) {
		return nil
	}
	return &Blocker{Timeout: Delay, Reason: "it was reset and is not back in maintenance mode yet"}
}

func (p *planner) forget(l *leaver, live bool) Step {
	step := l.step(Forget, "forget "+l.title())
	_, wasReset := p.progress.did(l.who(), Reset)
	switch there := p.snapshot.At(l.Address); {
	case live || p.backInMaintenance(l.Stray) && (wasReset || there.Presence == cluster.Blank):
	case wasReset:
		step.Warning = fmt.Sprintf("%s was reset, but has not been seen in maintenance mode at %s. Check that it was wiped.", l.title(), l.Address)
	case there.Presence == cluster.Ours && there.Config != nil && there.Config.Mark.Node == l.Name && !l.recorded:
		// Only the Node of an earlier hostname was left.
	default:
		step.Warning = fmt.Sprintf("%s did not answer at %s and was not reset. If the machine still exists, it holds the cluster's secrets "+
			"and rejoins when it boots: wipe its disk.", l.title(), l.Address)
	}
	step.Finish = func(r *cluster.Record) {
		if l.recorded {
			delete(r.Nodes, l.Name)
		}
		r.Strays = slices.DeleteFunc(r.Strays, func(s cluster.Stray) bool { return s.Name == l.Name && s.Address == l.Address })
	}
	return step
}
