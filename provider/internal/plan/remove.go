package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

const (
	// deadAfter is how long a node that is to go must have given no sign of life.
	// A kubelet renews its lease every 10 seconds.
	deadAfter = 15 * time.Second
	// blankAfter is how long a reset machine is waited for. It may come back at
	// an address that nobody knows, so after that the run goes on with a warning.
	blankAfter = 3 * time.Minute
)

// removeDead removes the leavers that do no work. They go first, since a dead
// member only makes quorum harder to keep.
func removeDead(s *state) (tasks []task) {
	for _, l := range s.Leavers {
		if !s.InService(l) {
			tasks = append(tasks, remove(s, l, phaseRemoveDead))
		}
	}
	return tasks
}

// removeLive removes the leavers that still work, and configures their successors.
func removeLive(s *state) (tasks []task) {
	for _, l := range s.liveLeavers(s.Leavers) {
		tasks = append(tasks, remove(s, l, phaseRemoveLive))
		if l.Successor != nil && l.Successor.Blank() {
			n := s.nodes[slices.Index(s.Nodes, l.Successor)]
			tasks = append(tasks, n.task(phaseJoin, configure(s, n)))
		}
	}
	return tasks
}

// liveLeavers picks those that still work, in the order in which they go: one
// whose drain has begun, then those that a successor waits for.
func (s *state) liveLeavers(leavers []*inventory.Leaver) []*inventory.Leaver {
	rank := func(l *inventory.Leaver) int {
		return slices.Index([]bool{l.Kube.Cordon.State != "", l.Successor != nil, true}, true)
	}
	leavers = slices.DeleteFunc(slices.Clone(leavers), func(l *inventory.Leaver) bool { return !s.InService(l) })
	slices.SortStableFunc(leavers, func(a, b *inventory.Leaver) int { return cmp.Compare(rank(a), rank(b)) })
	return leavers
}

// remove lists what is left to do for one leaver.
func remove(s *state, l *inventory.Leaver, phase phase) task {
	t := task{phase: phase, leaver: l}
	if machine := s.cameBack(l); machine != nil {
		t.steps = []Step{reclaim(s, l, machine), forget(s, l, true)}
		return t
	}
	live := l.Machine != nil && l.Machine.Up() && !s.resetting(l)
	if !live {
		t.needs = s.confirmGone(l)
	} else if s.returned(l) {
		t.needs = s.awaitSecondJoin(l)
	}
	// A member that does not work goes before the drain, which may need the API
	// that its removal brings back.
	if l.Member != nil && !s.Voter(l.Machine) {
		step := leaverStep(l, RemoveMember, "remove the etcd member of "+l.Title())
		step.Machine, step.MemberID = s.ServingPeer(l.Machine), l.Member.ID
		t.steps = append(t.steps, step)
	}
	mayHavePods := s.bootstrapped && (l.Kube.Name != "" || !s.Snapshot.Kubernetes.Listed)
	if live && mayHavePods && !s.drained(l.Machine, l.Kube) {
		t.steps = append(t.steps, s.evicting(leaverStep(l, Drain, "drain "+l.Title()), false))
	}
	if s.Voter(l.Machine) {
		step := leaverStep(l, LeaveEtcd, "take "+l.Title()+" out of etcd")
		step.MemberID = l.Machine.Etcd.MemberID
		t.steps = append(t.steps, step)
	}
	if live {
		step := reset(l, l.Title())
		if s.returned(l) {
			step = powerOff(l)
		}
		step.Graceful = l.Kube.Cordon.State == cluster.Drained && (!l.ControlPlane() || l.Machine.Etcd.HasData == cluster.No)
		t.steps = append(t.steps, step)
	}
	if l.Kube.Name != "" {
		// Until the machine is seen blank, our cordon is all that tells a later run of the reset.
		step := leaverStep(l, DeleteNode, "delete the Node of "+l.Title())
		step.needs = s.awaitBlank(l)
		t.steps = append(t.steps, step)
	}
	t.steps = append(t.steps, forget(s, l, live))
	return t
}

func reset(l *inventory.Leaver, title string) Step {
	return leaverStep(l, Reset, fmt.Sprintf("reset %s at %s", title, l.Machine.Address))
}

// resetting reports whether a leaver still shows the boot in which it was told to reset.
func (s *state) resetting(l *inventory.Leaver) bool {
	done, ok := s.progress.Done[leaverWho(l)][Reset]
	return ok && l.Machine != nil && l.Machine.BootID == done.Machine.BootID
}

var stillUp = &Blocker{BootTimeout, "it was told to reset and has not gone down", inventory.AtConsole}

// confirmGone holds the clean-up back until a leaver has stopped: its kubelet
// would register the Node again.
func (s *state) confirmGone(l *inventory.Leaver) *Blocker {
	there, wasReset := s.Snapshot.At(l.Address), s.progress.has(leaverWho(l), Reset)
	switch {
	case l.Machine != nil && wasReset:
		return stillUp
	case l.Machine != nil || there.Presence == cluster.Ours && there.ID == "":
		return busy(there)
	// Machines and Nodes are not read at one instant. A machine that a killed run configured
	// may have booted in between, and its kubelet registers the Node only once.
	case there.Presence == cluster.Blank && !l.Recorded && !wasReset && l.Kube.LeaseFresh && l.Kube.Cordon.State == "":
		return &Blocker{BootTimeout, fmt.Sprintf("the machine at %s is blank, but the Node's kubelet was alive a moment ago", l.Address),
			"If another machine runs that kubelet, power it off."}
	case s.mayBeSuccessors(l):
		return delay("making sure that the machine is still blank")
	case there.Presence != cluster.Silent || wasReset || s.progress.Offline:
		return nil
	case s.Snapshot.Now.Sub(l.Kube.LastBeat) < deadAfter:
		return &Blocker{ReachTimeout, fmt.Sprintf("Talos does not answer at %s (%s), but its kubelet was alive a moment ago", l.Address, there.Problem),
			"Power the machine off, or make its Talos API reachable so that it can be reset."}
	case s.Snapshot.Now.Sub(there.SilentSince) < deadAfter:
		return delay("making sure that it is gone: Talos does not answer at %s (%s)", l.Address, there.Problem)
	}
	return nil
}

func (s *state) backInMaintenance(stray cluster.Stray) bool {
	return s.Snapshot.At(stray.Address).Presence == cluster.Blank || s.Snapshot.At(stray.MaintenanceAddress).Presence == cluster.Blank
}

// awaitBlank waits for the proof that a reset ran. A reset that fails reboots
// the machine with nothing wiped, and one that works may end in another config.
func (s *state) awaitBlank(l *inventory.Leaver) *Blocker {
	done, wasReset := s.progress.Done[leaverWho(l)][Reset]
	limit, there := min(blankAfter, s.Spec.Timeouts.Boot), s.Snapshot.At(l.Address)
	switch {
	case s.backInMaintenance(l.Stray):
	case wasReset && !done.PowerOff && !relayed(done.Machine) && s.Snapshot.Now.Sub(done.At) <= limit:
		return delay("it was reset and is not back in maintenance mode yet")
	case !wasReset && drainedToLeave(l.Kube) && l.Kube.Mark.Returned == "" && !l.Indirect && there.Presence == cluster.Silent && s.Snapshot.Now.Sub(there.SilentSince) <= limit:
		return delay("an earlier update may have reset it, and it is not back in maintenance mode yet")
	}
	return nil
}

func forget(s *state, l *inventory.Leaver, live bool) Step {
	step := leaverStep(l, Forget, "forget "+l.Title())
	step.needs = s.awaitBlank(l)
	wasReset := s.progress.has(step.Who, Reset)
	wiped := l.Successor != nil && s.Wiped(l.Successor)
	switch there := s.Snapshot.At(l.Address); {
	case wiped && (there.Presence != cluster.Silent || s.backInMaintenance(l.Stray)):
	case live || s.backInMaintenance(l.Stray) && (wasReset || there.Presence == cluster.Blank):
	case s.progress.Done[step.Who][Reset].PowerOff:
	case wasReset:
		step.Warning = fmt.Sprintf("%s was reset, but has not been seen in maintenance mode at %s. Check that it was wiped.", l.Title(), l.Address)
	case there.Presence == cluster.Ours && there.Config != nil && there.Config.Mark.Node == l.Name && !l.Recorded:
		// Only the Node of an earlier hostname was left.
	default:
		step.Warning = fmt.Sprintf("%s did not answer at %s and was not reset. If the machine still exists, it holds the cluster's secrets "+
			"and rejoins when it boots: wipe its disk.", l.Title(), l.Address)
	}
	step.Finish = func(r *cluster.Record) {
		if l.Recorded {
			delete(r.Nodes, l.Name)
		}
		if wiped {
			r.Nodes[l.Name] = s.wipedRecord(l.Successor)
		}
		r.Strays = slices.DeleteFunc(r.Strays, func(stray cluster.Stray) bool { return stray.Name == l.Name && stray.Address == l.Address })
	}
	return step
}
