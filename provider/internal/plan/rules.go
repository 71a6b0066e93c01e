package plan

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/quorum"
)

// rule holds a task back, or lets it pass with nil. It reads what is running,
// what has yet to recover and what was listed before the task.
type rule struct {
	check func(*schedule, task) *Blocker
	binds func(task) bool
}

// turnRules say whose turn it is. The first blocker wins.
var turnRules = []rule{
	{nodeUp, changes},
	{noChangeInPlace, changes},
	{oneRepair, repairs},
	{stopOnFailure, plannedChanges},
	{dryRunsFirst, awaitsImages},
	{fewPulls, imagePulls},
	{imagesFirst, awaitsImages},
	{phaseOrder, allButRepairs},
	{removalsInTurn, removals},
	{handover, plannedWork},
	{votersFirst, defragments},
	{controlPlanesFirst, plannedChanges},
	{recoveredFirst, plannedChanges},
	{canary, plannedChanges},
	{budget, plannedChanges},
	{oneGroup, plannedChanges},
	{oneGroup, removals},
}

// safetyRules say whether a task whose turn has come can start now. A repair
// skips none of them, but for the user's checks.
var safetyRules = []rule{
	{nodeIdle, all},
	{taskReady, all},
	{oneControlPlane, allButTeardown},
	{oneEtcd, allButTeardown},
	{keepQuorum, allButTeardown},
	{canReturn, emptiesEtcd},
	{keepAPIServer, allButTeardown},
	{apiReady, allButTeardown},
	{etcdTakesWrites, allButTeardown},
	{schedulerRuns, allButTeardown},
	{staysReadable, all},
	{stepReady, all},
	{checksHold, allButTeardown},
}

// dueRules say whether a task is next but for the nodes of its own role and pass.
var dueRules = []rule{{phaseOrder, plannedChanges}, {controlPlanesFirst, plannedChanges}}

// The tasks that a rule can bind, and so the one table of exemptions.
var (
	all            = func(task) bool { return true }
	allButTeardown = func(t task) bool { return !phases[t.phase].teardown }
	allButRepairs  = func(t task) bool { return !t.repair }
	plannedWork    = func(t task) bool { return allButTeardown(t) && !t.repair }
	changes        = func(t task) bool { return phases[t.phase].rollout }
	plannedChanges = func(t task) bool { return changes(t) && !t.repair }
	repairs        = func(t task) bool { return t.repair }
	imagePulls     = func(t task) bool { return t.phase == phasePull }
	wipes          = func(t task) bool { return t.phase == phaseReinstall }
	emptiesEtcd    = func(t task) bool { return wipes(t) || allButTeardown(t) && t.goal().Kind == WipeEtcd }
	defragments    = func(t task) bool { return t.phase == phaseDefragment }
	removals       = func(t task) bool { return t.phase == phaseRemoveLive }
)

// nodeUp gives no turn to a node that cannot be changed now. With a limit of 1, a
// dead worker would otherwise hold up all the rest. Its Await has the deadline.
func nodeUp(c *schedule, t task) *Blocker {
	return queuedIf(!c.usable(t.node), t.node.Name+" must be up first")
}

// oneRepair repairs one control plane at a time, even without a reboot: the new
// config may be no better, and 2 of 3 must not get it at once.
func oneRepair(c *schedule, t task) *Blocker {
	for _, step := range c.active {
		if t.node.ControlPlane() && step.Who != t.node.who() && step.Who.Former.IsZero() {
			return queued(step.Who.Name + " comes first")
		}
	}
	return nil
}

// stopOnFailure starts no change once the run has given up on a node that it
// changed. What broke 1 node would break the next.
func stopOnFailure(c *schedule, _ task) *Blocker { return c.stopped }

// phaseOrder waits for the steps that the task's phase names, and for its earlier
// passes: all 3 API servers are upgraded before any controller manager.
func phaseOrder(c *schedule, _ task) *Blocker { return c.ahead }

// removalsInTurn takes working nodes out within the same limits as changes. A
// control plane waits for every other to be out of etcd, and for a move of the
// endpoint. With a limit of 1, no worker leaves while another is rebooted; but a
// removal that has begun is seen through.
func removalsInTurn(c *schedule, t task) *Blocker {
	who, limit := leaverWho(t.leaver), c.Spec.Rollout.MaxUnavailableWorkers
	if t.leaver.ControlPlane() {
		return c.behind(func(step Step) bool {
			return step.Rolls() || step.Who != who && (step.Kind == LeaveEtcd || step.Kind == RemoveMember)
		})
	}
	if c.inLine >= limit {
		return queued("other workers are leaving")
	}
	changing := slices.DeleteFunc(slices.Clone(c.taken), (*node).ControlPlane)
	return queuedIf(!c.leaving[who] && c.inLine+len(changing) >= limit, "other workers are being changed")
}

// handover orders joins and removals. A dead member leaves before a join: with 2
// of 3 alive, a fourth voter would raise quorum to 3. So does a node whose name or
// address the newcomer takes, since Talos evicts a member of its own hostname. A
// working node leaves after the join, so the count of its role never dips. No
// control plane joins until the last votes, and no node is changed until it has joined.
func handover(c *schedule, t task) *Blocker {
	admits := t.effect() == adds && c.bootstrapped
	if kind := t.goal().Kind; kinds[kind].etcd == adds {
		for _, l := range c.Leavers {
			dead := l.ControlPlane() && !c.InService(l) && (l.Member != nil || l.Machine != nil)
			if kind == Configure && displaces(t.node, l) || admits && dead {
				return queued(l.Title() + " must be out first")
			}
		}
	}
	switch {
	case t.phase == phaseRemoveLive:
		return c.behindJoin(c.firstToJoin(t.leaver.Role))
	case phases[t.phase].rollout && c.joining(t.node):
		return c.behindJoin(t.node)
	case admits:
		return c.behindJoin(c.newVoter())
	}
	return nil
}

// controlPlanesFirst keeps a pass off the workers until its last control plane
// has it. No kubelet may be newer than any API server.
func controlPlanesFirst(c *schedule, t task) *Blocker {
	return queuedIf(!t.node.ControlPlane() && c.opener.node.ControlPlane(), "control planes go first")
}

// recoveredFirst puts no second change on a node that the first has left unwell,
// or a revert would have 2 to tell apart. Under our cordon it is still the same one,
// and a wipe leaves nothing of the first.
func recoveredFirst(c *schedule, t task) *Blocker {
	return queuedIf(c.recovering(t.node) && !t.node.cordoned() && !wipes(t), t.node.Name+" must recover from its last change first")
}

// canary sends each control plane alone, and the first worker that takes a
// config. With a limit of 10, a bad patch then costs 1 worker and not 10.
func canary(c *schedule, t task) *Blocker {
	others := c.exclusive
	if t.node.ControlPlane() || t.goal().First {
		others = c.taken
	}
	other := first(others, func(n *node) bool { return n != t.node })
	if other == nil || t.drainHasBegun() {
		return nil
	}
	return queued(other.Name + " comes first")
}

// budget counts the workers that are being changed, have yet to recover or are
// leaving against one limit: at 2, with 1 leaving, 1 is changed. What restarts
// nothing is free.
func budget(c *schedule, t task) *Blocker {
	if goal := t.goal(); t.node.ControlPlane() || goal.Change.Harmless || goal.Kind == Stage || t.drainHasBegun() {
		return nil
	}
	others := len(c.taken) + len(c.leaving)
	if c.isTaken[t.node] {
		others--
	}
	return queuedIf(others >= c.Spec.Rollout.MaxUnavailableWorkers, "rollout.maxUnavailableWorkers other workers are out of service")
}

// drainHasBegun lets a drained node finish whatever the limits. If 2 are found
// cordoned under a limit of 1, each would otherwise wait for the other.
func (t task) drainHasBegun() bool { return (drains(*t.goal()) || wipes(t)) && t.node.cordoned() }

// nodeIdle gives a node 1 step at a time, and none once the run has given up on it.
func nodeIdle(c *schedule, t task) *Blocker {
	switch who := t.steps[0].Who; {
	case c.progress.failed(who):
		return queued("the run has given up on it")
	case c.progress.busy(who) || c.started[who]:
		return earlierStep
	}
	return nil
}

// taskReady waits for what the builder found the node to lack.
func taskReady(_ *schedule, t task) *Blocker { return t.needs }

// oneControlPlane lets 1 control plane at a time stop, join or leave. Each of 2
// would pass keepQuorum by counting on the other, and leave 1 of 3. A new cluster
// has no member yet, so all are configured together.
func oneControlPlane(c *schedule, t task) *Blocker {
	who := t.steps[0].Who
	if t.effect() == keeps || t.effect() == adds && !c.bootstrapped {
		return nil
	}
	for _, step := range c.active {
		if step.Who != who && kinds[step.Kind].etcd != keeps {
			return queued("first: " + step.Text)
		}
	}
	if n := first(c.controlPlanes, func(n *node) bool { return n.who() != who && c.rebooting(n) }); n != nil {
		return queued(n.Name + " must reboot first")
	}
	return nil
}

// oneEtcd disrupts no node, not even a worker, while there are 2 etcd clusters.
// Each has its own Nodes and pods, so a drain may find nothing to evict.
func oneEtcd(c *schedule, t task) *Blocker {
	if !c.Etcd.Split || kinds[t.steps[0].Kind].etcd == keeps {
		return nil
	}
	condition := c.Etcd.QuorumCondition(0)
	return &Blocker{HealthTimeout, condition.Message, health.Finding{Condition: condition}.Remedy()}
}

// keepQuorum is the quorum gate: etcd must allow what the task does to it, on
// this very look. The numbers are in package quorum.
func keepQuorum(c *schedule, t task) *Blocker {
	if t.effect() == keeps || !c.bootstrapped {
		return nil
	}
	var verdict quorum.Verdict
	var remedy string
	switch step := &t.steps[0]; t.effect() {
	case stops:
		verdict = c.etcd().CanStop(quorum.Stop{
			Name: step.Who.Name, ID: step.Machine.Etcd.MemberID, Stopped: !step.Machine.Services["etcd"].Running(),
			Repair: t.node != nil && c.repairing(t.node),
		})
		remedy = "Restore or replace the control planes that are down, then run `pulumi up` again."
		if step.Kind.Reboots() {
			step.Warning = verdict.Warning
		}
	case removes:
		_, verdict = c.etcd().CanRemove(t.goal().MemberID)
		remedy = "Bring back the control planes that are down, or drop them too."
	case adds:
		_, verdict = c.etcd().CanAdd()
		remedy = "Bring back the control planes that are down, or drop them from nodes."
	}
	if verdict.Allowed {
		return nil
	}
	return &Blocker{HealthTimeout, verdict.Reason, remedy}
}

// keepAPIServer never removes the 1 API server that works. The removal itself
// needs the API, to delete the Node.
func keepAPIServer(c *schedule, t task) *Blocker {
	if t.effect() != removes || t.goal().Kind == RemoveMember {
		return nil
	}
	works := func(m *cluster.Machine) health.Status {
		if !c.Voter(m) {
			return health.False
		}
		return health.PodWorks(c.Snapshot, m, cluster.APIServer)
	}
	// The one that leaves may work unless it is seen not to. One that stays must be
	// seen to work, while there is an API through which to see it.
	if works(t.goal().Machine) == health.False {
		return nil
	}
	for id, machine := range c.Ours {
		if status := works(machine); id != t.goal().Machine.ID && (status == health.True || status == health.Unknown && !c.Snapshot.Kubernetes.Listed) {
			return nil
		}
	}
	return &Blocker{HealthTimeout, "it runs the only API server that works", "Repair the API server of a control plane that stays; if a config change broke it, revert that change."}
}

// apiReady waits for the Kubernetes API, if the step needs it and there can be one.
func apiReady(c *schedule, t task) *Blocker {
	if api := c.Snapshot.Kubernetes; kinds[t.steps[0].Kind].needsAPI && c.bootstrapped && !api.Listed {
		return &Blocker{HealthTimeout, "the Kubernetes API is not ready (" + api.Problem + ")", "Bring the API back; if a config change broke it, revert that change."}
	}
	return nil
}

// stepReady waits for what the step itself needs. It never passes a step that
// only waits, or one of which the table does not say what it does to etcd.
func stepReady(_ *schedule, t task) *Blocker {
	step := t.steps[0]
	if kinds[step.Kind].etcd == 0 || kinds[step.Kind].waits {
		return &Blocker{Timeout: Fatal, Reason: "the provider has no rule for this step; please report this"}
	}
	return step.needs
}

func queuedIf(holds bool, reason string) *Blocker {
	if !holds {
		return nil
	}
	return queued(reason)
}
