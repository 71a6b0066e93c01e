package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// A defragmentation leaves no mark on the cluster, since it is safe to repeat. The
// trigger is spent only once all of it is done, and until then each run starts
// over: between two runs the user may have made room.

// etcdAlarm is whom the clearing of an alarm is for, which is no one node's.
var etcdAlarm = Who{Name: "(etcd's alarm)"}

const defragmentText = "defragment etcd on "

func (s *state) raised(alarm string) bool { return slices.Contains(s.Etcd.Alarms, alarm) }

// defragment lists each member that this run has yet to defragment, and then the alarm.
func defragment(s *state, out *findings) (tasks []task) {
	if !s.Record.OwesDefragment(s.Spec) {
		return nil
	}
	if s.raised(cluster.Corrupt) {
		// Talos clears all alarms or none, and only this one keeps wrong data from being served.
		return []task{{phase: phaseDefragment, steps: []Step{{Kind: Disarm, Who: etcdAlarm, Text: "defragment etcd"}}, needs: &Blocker{
			Fatal, "it has raised the alarm CORRUPT, so its members do not hold the same data",
			"Remove the member that `talosctl etcd alarm list` names, then run `talosctl etcd alarm disarm`. The provider never clears CORRUPT.",
		}}}
	}
	if count := len(s.controlPlanes); count <= 2 {
		out.warn("defragment: etcd and the Kubernetes API pause while a member is defragmented, since the cluster has only %s.", health.Count(count, "control plane"))
	}
	tasks = slices.DeleteFunc(memberTasks(s, out), func(t task) bool { return s.progress.has(t.steps[0].Who, Defragment) })
	slices.SortStableFunc(tasks, func(a, b task) int { return cmp.Compare(s.defragmentRank(a), s.defragmentRank(b)) })
	for i, t := range tasks {
		tasks[i].steps = append(compaction(s, t), t.steps...)
	}
	// Without a quorum no alarm can be read, so there may be one.
	if s.raised(cluster.NoSpace) || s.progress.Offline || !s.Etcd.HasQuorum() {
		tasks = append(tasks, disarm(s))
	}
	for i := range tasks {
		tasks[i].pass = i
	}
	return tasks
}

func memberTasks(s *state, out *findings) (tasks []task) {
	for _, n := range s.controlPlanes {
		t := n.task(phaseDefragment, n.step(Defragment, defragmentText+n.Name))
		switch {
		case n.Spec.Paused:
			out.warn("defragment: %s is paused, and is left out. Give defragment a new value once it is unpaused.", n.Name)
			continue
		case n.Blank(), n.Predecessor != nil, n.Member == nil && s.Etcd.HasQuorum(), s.reinstalls(n) && !s.Voter(n.Machine):
			// It has no database, or is about to lose it. A new member copies the leader's.
			continue
		case !s.usable(n):
			t.needs = queued(n.Name + " must be up first")
		case !s.Voter(n.Machine):
			t.needs = unhealthy(n)
		}
		tasks = append(tasks, t)
	}
	// A member that is to leave would raise the alarm again, and its drain needs writes.
	for _, l := range s.LeavingControlPlanes() {
		if s.raised(cluster.NoSpace) && s.InService(l) {
			tasks = append(tasks, task{phase: phaseDefragment, leaver: l, steps: []Step{leaverStep(l, Defragment, defragmentText+l.Title())}})
		}
	}
	return tasks
}

// compaction comes first where a defragmentation alone would free too little. What
// was deleted stays in etcd's history, and Kubernetes cannot compact under the alarm,
// as it begins with a write. No object is lost: a watch that is behind lists again.
func compaction(s *state, t task) []Step {
	step := t.steps[0]
	// A machine that is reached through another has no port that we could dial.
	if !s.raised(cluster.NoSpace) || t.needs != nil || relayed(step.Machine) || s.progress.has(step.Who, Compact) || !step.Machine.Database().HalfInUse() {
		return nil
	}
	step.Kind, step.Text = Compact, "try to compact etcd's history on "+strings.TrimPrefix(step.Text, defragmentText)
	return []Step{step}
}

// defragmentRank puts first a member that does not answer, so that the others wait
// for it: it may still be at the work of a run that was killed. The leader goes
// last, since its pause holds up every write, and it may lose the leadership over it.
func (s *state) defragmentRank(t task) int {
	switch {
	case t.needs != nil:
		return 0
	case t.steps[0].Machine.Etcd.MemberID == s.Etcd.Leader:
		return 2
	}
	return 1
}

// disarm clears NOSPACE, unless some member would raise it again at the next write.
func disarm(s *state) task {
	step := Step{Kind: Disarm, Who: etcdAlarm, Machine: s.ServingPeer(nil), Text: "clear etcd's NOSPACE alarm"}
	if !s.raised(cluster.NoSpace) {
		step.Text += ", if it is raised"
	}
	t := task{phase: phaseDefragment, steps: []Step{step}}
	var full []string
	for _, id := range slices.Sorted(maps.Keys(s.Ours)) {
		if machine := s.Ours[id]; machine.Database().Full() {
			full = append(full, fmt.Sprintf("%s (%s)", machine.Hostname, health.Mebibytes(machine.Etcd.Size)))
		}
	}
	slices.Sort(full)
	switch {
	case step.Machine == nil:
		t.needs = &Blocker{HealthTimeout, "no healthy member of etcd answers", "Bring back a majority of the control planes."}
	case len(full) > 0 && s.justDefragmented():
		t.needs = delay("the database is still as large as its quota on %s", health.List(full))
	case len(full) > 0:
		t.needs = &Blocker{Fatal, "the database is still as large as its quota on " + health.List(full),
			"Delete what filled it, which helps only if etcd answers on port 2379 of a control plane's address, since its history must be compacted. " +
				"Or else raise quota-backend-bytes with rollout.allowReboot set to false, and reboot the control planes one at a time."}
	}
	return t
}

// justDefragmented holds while a size may still date from before the defragmentation.
func (s *state) justDefragmented() bool {
	for _, done := range s.progress.Done {
		if last, ok := done[Defragment]; ok && s.Snapshot.Now.Sub(last.At) < SecondLook {
			return true
		}
	}
	return false
}

// defragmented is the digest of the last value of the trigger that has nothing left to ask for.
func (s *state) defragmented() string {
	if s.Spec.Defragment == "" || len(defragment(s, &findings{})) > 0 {
		return s.Record.Defragmented
	}
	return cluster.Digest(s.Spec.Defragment)
}

// precedesDefragment picks the members that come earlier, and the changes of
// membership without which the quorum gate might not open. None of those writes to
// Kubernetes, so they do not wait for the alarm in turn.
func precedesDefragment(s *state, step Step) bool {
	membership := step.Kind == Configure || step.Kind == RemoveMember
	return step.Kind == Compact || step.Kind == Defragment || membership && precedesRemovals(s, step)
}

// votersFirst defragments nothing while a control plane joins. It copies the
// leader's database, free pages and all, and so has to be defragmented too.
func votersFirst(c *schedule, _ task) *Blocker { return c.behindJoin(c.newVoter()) }

// etcdTakesWrites holds back a step that writes to Kubernetes while etcd refuses
// that. It still takes deletions.
func etcdTakesWrites(c *schedule, t task) *Blocker {
	kind := t.steps[0].Kind
	if !c.raised(cluster.NoSpace) || !kinds[kind].needsAPI || kind == DeleteNode || kind == Forget {
		return nil
	}
	return cmp.Or(
		c.behind(func(step Step) bool { return step.Kind == Defragment || step.Kind == Disarm }),
		&Blocker{HealthTimeout, "etcd has raised the alarm NOSPACE, so Kubernetes refuses writes", "Set defragment to a new value."},
	)
}
