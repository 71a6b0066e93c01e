package plan

import (
	"cmp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// task is what one node needs in one phase. It says nothing of when.
type task struct {
	phase phase
	// pass orders the tasks of a phase: each pass ends before the next begins.
	pass int
	// steps run in turn, so only the first can start. A task with none holds its
	// pass open for a control plane that is out of reach.
	steps []Step
	// node or leaver is whom the task is for. The cluster's own have neither.
	node   *node
	leaver *inventory.Leaver
	// needs is what the node itself must show before any step, if anything.
	needs *Blocker
	// repair is set if the task undoes a change that hurt its node.
	repair bool
	// cordons is set if the node's next change needs it drained.
	cordons bool
}

func (n *node) task(phase phase, steps ...Step) task {
	return task{phase: phase, steps: steps, node: n}
}

// waitFor is a task that only waits.
func waitFor(step Step, blocker *Blocker) task {
	return task{phase: phaseAwait, steps: []Step{step}, needs: blocker}
}

// goal is the step that the others prepare.
func (t task) goal() *Step {
	i := 0
	for i < len(t.steps)-1 && kinds[t.steps[i].Kind].etcd == prepares {
		i++
	}
	return &t.steps[i]
}

// effect is what starting the task leads to for etcd.
func (t task) effect() effect {
	if goal := t.goal(); goal.Role == cluster.ControlPlane && kinds[goal.Kind].etcd != prepares {
		return kinds[goal.Kind].etcd
	}
	return keeps
}

// schedule lists tasks in order, and keeps the counts that the rules read, so
// that a plan takes time in proportion to its nodes.
type schedule struct {
	*state
	steps []Step
	// started holds the nodes that have a ready step, and awaited those with an Await.
	started, awaited map[Who]bool
	// active holds the steps of control planes that are running or ready, pulls aside.
	active []Step

	// opener is the first task of the present pass, and ahead what that pass waits for.
	opener task
	ahead  *Blocker
	// stopped is set once a node's failure has stopped the rollout.
	stopped *Blocker

	// taken holds the nodes that are unavailable or whose turn has come, in order.
	// exclusive holds those of them beside which no other node is changed.
	taken, exclusive []*node
	isTaken          map[*node]bool
	// leaving holds the working workers whose removal has begun, and inLine
	// counts those that have been listed.
	leaving map[Who]bool
	inLine  int
	// cordoned holds the nodes whose drain is due, so that our cordon stays.
	cordoned map[*node]bool
	pulls    pulls
	// dryRun is set while one is left.
	dryRun *Blocker
	checks checkGate
}

func newSchedule(s *state) *schedule {
	c := &schedule{
		state: s, started: map[Who]bool{}, awaited: map[Who]bool{}, isTaken: map[*node]bool{}, leaving: map[Who]bool{}, cordoned: map[*node]bool{},
		pulls: pulls{listed: map[Who]bool{}},
	}
	for _, step := range s.progress.Running {
		c.note(step)
	}
	// A destroy has rendered nothing, and changes no node.
	if s.goal.Destroy {
		return c
	}
	c.checks = s.watchChecks()
	for _, n := range s.nodes {
		if s.unavailable(n) {
			c.take(n)
		}
		failed, ok := s.progress.Failed[n.who()]
		if ok && c.stopped == nil && (failed.Rolls() || failed.Kind == Drain || s.onTrial(n) || s.Wiped(n.Node)) {
			c.stopped = queued("the rollout stopped at " + n.Name)
		}
	}
	for _, l := range s.Leavers {
		if !l.ControlPlane() && s.InService(l) && (l.Kube.Cordon.State != "" || s.progress.busy(leaverWho(l))) {
			c.leaving[leaverWho(l)] = true
		}
	}
	return c
}

// add lists tasks, which must come in the order of their phases.
func (c *schedule) add(lists ...[]task) *schedule {
	tasks, count := slices.Concat(lists...), 1
	for _, t := range tasks {
		count += len(t.steps)
	}
	c.steps = slices.Grow(c.steps, count)
	for _, t := range tasks {
		if c.enter(t); len(t.steps) > 0 {
			c.place(t)
		}
	}
	return c
}

// enter works out, once for each pass, what that waits for.
func (c *schedule) enter(t task) {
	row := phases[t.phase]
	if t.phase == c.opener.phase && t.pass == c.opener.pass {
		return
	}
	switch {
	case t.phase == c.opener.phase && row.rollout:
		c.ahead = cmp.Or(c.ahead, queued(c.opener.node.Name+" comes first"))
	case row.waitsFor != nil:
		c.ahead = c.behind(func(step Step) bool { return row.waitsFor(c.state, step) })
	default:
		c.ahead = nil
	}
	// A rollout also waits for each new member to vote, which is no step of ours.
	if c.opener = t; row.rollout && c.ahead == nil && c.stopped == nil {
		c.ahead = c.behindJoin(c.newVoter())
	}
}

// place holds a task to the rules, and lists its steps.
func (c *schedule) place(t task) {
	blocker := c.check(turnRules, t)
	// The node keeps its turn while it waits, or the next would be drained too.
	if blocker == nil && phases[t.phase].rollout {
		c.take(t.node)
	}
	if blocker == nil {
		blocker = c.check(safetyRules, t)
	}
	// A cordon whose reboot is not due is lifted, since others may wait for it.
	// After a failure nobody does, and it stays for the update that goes on.
	if t.cordons && (c.stopped != nil || c.check(dueRules, t) == nil) && !c.bystander(t) {
		c.cordoned[t.node] = true
	}
	c.list(c.noteChecks(t, blocker))
	c.notePull(t)
	c.noteDryRun(t)
}

// list adds a task's steps to the plan. The first is ready if nothing blocks it.
func (c *schedule) list(t task, blocker *Blocker) {
	liveWorker := t.phase == phaseRemoveLive && !t.leaver.ControlPlane()
	if liveWorker {
		c.inLine++
	}
	for _, step := range t.steps {
		if step.ready = blocker == nil; step.ready {
			c.started[step.Who] = true
			c.note(step)
		} else {
			step.Blocked = *blocker
		}
		if step.ready && liveWorker {
			c.leaving[step.Who] = true
		}
		if step.Kind == Await {
			c.awaited[step.Who] = true
		}
		c.steps, blocker = append(c.steps, step), earlierStep
	}
}

var earlierStep = queued("an earlier step comes first")

// check gives the blocker of the first rule that binds the task and does not pass.
func (c *schedule) check(rules []rule, t task) *Blocker {
	for _, rule := range rules {
		if !rule.binds(t) {
			continue
		}
		if blocker := rule.check(c, t); blocker != nil {
			return blocker
		}
	}
	return nil
}

func (c *schedule) note(step Step) {
	if step.Kind == Pull {
		c.pulls.underWay++
	} else if step.Role == cluster.ControlPlane {
		c.active = append(c.active, step)
	}
}

func (c *schedule) take(n *node) {
	if c.isTaken[n] {
		return
	}
	c.isTaken[n], c.taken = true, append(c.taken, n)
	if n.ControlPlane() || c.wentFirst(n) {
		c.exclusive = append(c.exclusive, n)
	}
}

// behind queues a step behind the first that matches, of those listed so far or running.
func (c *schedule) behind(match func(Step) bool) *Blocker {
	if i := slices.IndexFunc(c.steps, match); i >= 0 {
		return queued("first: " + c.steps[i].Text)
	}
	for _, step := range c.progress.Running {
		if match(step) {
			return queued("first: " + step.Text)
		}
	}
	return nil
}

// behindJoin queues a step behind a node that is joining, if there is one. It lists
// the wait for that node, so that the queue ends in a deadline.
func (c *schedule) behindJoin(n *node) *Blocker {
	if n == nil {
		return nil
	}
	if n.Machine.Up() && !c.awaited[n.who()] {
		bootstrap := c.behind(func(step Step) bool { return step.Kind == Bootstrap })
		wait := waitFor(n.step(Await, "wait for "+n.Name+" to join"), cmp.Or(bootstrap, c.unrecovered(n)))
		c.list(wait, c.check(safetyRules, wait))
	}
	return queued(n.Name + " must join first")
}

// snapshotFirst is the last rule: it puts a snapshot ahead of the first step of
// each occasion, and starts it only once that step waits for nothing else, so
// that the snapshot is fresh. A run that resumes an upgrade takes another.
func (c *schedule) snapshotFirst() {
	if c.Spec.Backup == nil || !c.bootstrapped {
		return
	}
	taken := c.progress.Done[etcdBackup][Backup]
	var steps []Step
	listed := map[string]int{}
	for i, step := range c.steps {
		occasion := occasionOf(c.steps[i:])
		if occasion == "" || occasion == taken.Occasion {
			steps = append(steps, step)
			continue
		}
		if _, ok := listed[occasion]; !ok {
			listed[occasion], steps = len(steps), append(steps, backUp(c.state, occasion))
		}
		if snapshot := &steps[listed[occasion]]; step.ready {
			step.ready, step.Blocked = false, *queued("a snapshot comes first")
			blocker := c.check(safetyRules, task{steps: []Step{*snapshot}})
			if snapshot.ready = snapshot.ready || blocker == nil; !snapshot.ready {
				snapshot.Blocked = *blocker
			}
			c.started[etcdBackup] = c.started[etcdBackup] || snapshot.ready
		}
		steps = append(steps, step)
	}
	c.steps = steps
}
