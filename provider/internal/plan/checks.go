package plan

import (
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// CheckWatch is what a run has seen of rollout.checks. Each plan gives the next.
//
// None of it needs saving. A run cannot tell how lately a killed one brought a node
// back, so each begins as if that was just now.
type CheckWatch struct {
	// Wanted is set if the next look must read the checks.
	Wanted bool
	// Since is when a node was last seen out of service, or else when the run began.
	Since time.Time
	// HeldSince is the first of the looks in a row, all after Since, at which every
	// check held. It is zero if they do not hold now.
	HeldSince time.Time
}

// checkGate is the watch, and what the rule has found while one plan was made.
type checkGate struct {
	CheckWatch
	// away is a node that is out of service by our doing, if there is one.
	away string
	// holdsUp is set if some task has to pass the checks, and urgent if one that
	// repairs the cluster is exempt.
	holdsUp, urgent bool
}

func (s *state) watchChecks() checkGate {
	if len(s.Spec.Rollout.Checks) == 0 || s.progress.Offline {
		return checkGate{}
	}
	now := s.Snapshot.Now
	gate := checkGate{CheckWatch: s.progress.Checks, away: s.away()}
	if gate.Since.IsZero() || gate.away != "" {
		gate.Since = now
	}
	// Pods that belong on a node can come only once its cordon is lifted, or it has joined.
	for who, done := range s.progress.Done {
		back := done[Uncordon].At
		if joined := s.progress.Recovered[who.Name]; done[Configure].Kind == Configure && joined.After(back) {
			back = joined
		}
		if back.After(gate.Since) {
			gate.Since = back
		}
	}
	failing := func(result cluster.CheckResult) bool { return !result.Holds() }
	switch results := s.Snapshot.Checks; {
	case len(results) == 0 || gate.away != "" || slices.ContainsFunc(results, failing):
		gate.HeldSince = time.Time{}
	case gate.HeldSince.Before(gate.Since):
		gate.HeldSince = now
	}
	return gate
}

// away names a node that this run is taking down, or that has yet to come back.
func (s *state) away() string {
	for _, n := range s.nodes {
		running := s.progress.Running[n.who()].Kind
		switch {
		case !s.unavailable(n):
		case running == Drain, running == Uncordon, s.rebooting(n), s.Wiped(n.Node), !n.Machine.Up(), n.Kube.Ready != cluster.Yes:
			return n.Name
		case n.cordoned() && (s.progress.Admitted[n.who()] || s.recovering(n)):
			return n.Name
		}
	}
	for _, l := range s.Leavers {
		if who := leaverWho(l); s.progress.Admitted[who] && !s.progress.has(who, Forget) {
			return l.Title()
		}
	}
	return ""
}

// takesDown reports whether a task is about to drain, reboot or remove its node.
// The steps that precede its drain are harmless, and those after it come under our cordon.
func (t task) takesDown() bool {
	next := t.steps[0]
	if next.Kind == Drain {
		return true
	}
	return next.KubeNode.Cordon.State != "" && slices.ContainsFunc(t.steps, func(step Step) bool { return drains(step) || step.Kind == Reset })
}

// isDown reports whether a task is for a node that does no work as it is. Its
// absence may be the very reason why a check fails, and the task the cure.
func (s *state) isDown(t task) bool {
	switch {
	case t.repair:
		return true
	case t.leaver != nil:
		return !s.InService(t.leaver) || notReady(t.leaver.Kube) && !s.progress.WasReady[leaverWho(t.leaver)]
	case t.node == nil:
		return false
	}
	n := t.node
	switch {
	case n.cordoned() && s.recovering(n), s.kubeletIsDead(n):
		return true
	case n.ControlPlane() && !n.Machine.Services["etcd"].Running():
		// A member that runs and fails one health check may only be slow.
		return true
	}
	// One that was Ready earlier in this run may be buckling under the very recovery
	// that a check waits for.
	return notReady(n.Kube) && s.progress.Peak[n.Name] < cluster.LevelReady
}

// notReady includes Unknown, which is what Kubernetes says of a Node whose kubelet has fallen silent.
func notReady(node cluster.KubeNode) bool { return node.Name != "" && node.Ready != cluster.Yes }

// kubeletIsDead needs both Talos and the lease to say so: every lease has run out
// after an outage of the API.
func (s *state) kubeletIsDead(n *node) bool {
	return s.Snapshot.Kubernetes.Listed && !n.Kube.LeaseFresh && !n.Machine.Services["kubelet"].Healthy
}

// beingCreated reports whether the cluster has yet to finish its first update, in
// which case nothing that a check asks for can be there. An adopted one is not new.
func (s *state) beingCreated() bool {
	return !s.bootstrapped || s.Record.Creating && !s.Record.Adopted
}

// liftCordon is the blocker of a task whose node must go back into service first.
var liftCordon = queued("its cordon must be lifted, so that rollout.checks can hold")

// checksHold lets a working node go down, or take a new Kubernetes version, only once
// every check has held for a while with all nodes back. Node Ready says nothing of
// the data: with 3 replicas and 1 still catching up, the next reboot leaves 1.
//
// So workers that may go together go as a batch, and a node is not asked again once
// its drain has begun, since the drain itself may fail a check.
func checksHold(c *schedule, t task) *Blocker {
	if c.progress.Offline || !c.subjectToChecks(t) {
		return nil
	}
	step, gate, now := &t.steps[0], c.checks, c.Snapshot.Now
	switch {
	case gate.away != "":
		return queued(gate.away + " must be back first, for rollout.checks")
	case !gate.HeldSince.IsZero() && now.Sub(gate.HeldSince) >= cluster.ChecksSettle:
		step.admits = t.takesDown()
		return nil
	case !gate.HeldSince.IsZero():
		return delay("rollout.checks hold, and have to go on holding for %s", cluster.ChecksSettle)
	case !c.Snapshot.Kubernetes.Listed:
		return &Blocker{HealthTimeout, "rollout.checks cannot be read: the Kubernetes API is not ready (" + c.Snapshot.Kubernetes.Problem + ")", "Bring the API back."}
	case len(c.Snapshot.Checks) == 0:
		return &Blocker{HealthTimeout, "rollout.checks have yet to be read", ""}
	case step.KubeNode.Cordon.State != "" && t.takesDown():
		// An earlier run drained it, which may or may not be why a check fails. The delay
		// lets a reboot show that was asked for just before that run was killed.
		if now.Sub(gate.Since) < cluster.ChecksSettle {
			return delay("an earlier update drained it, and rollout.checks do not hold")
		}
		return liftCordon
	}
	// Of the checks that fail, the one with the least time to do so sets the deadline.
	var blocker *Blocker
	for i, result := range c.Snapshot.Checks {
		check := c.Spec.Rollout.Checks[i]
		limit := Limit{Input: check.Path + ".timeout", Length: check.Timeout}
		if check.Timeout == 0 {
			limit = Limit{Input: "timeouts.health", Length: c.Spec.Timeouts.Health}
		}
		if !result.Holds() && (blocker == nil || limit.Length < step.Limit.Length) {
			step.Limit = limit
			blocker = &Blocker{HealthTimeout, result.Problem, "Repair what the check is about, or give it a longer timeout. To go on regardless, take it out of rollout.checks."}
		}
	}
	return blocker
}

func (c *schedule) subjectToChecks(t task) bool {
	next := t.steps[0]
	switch {
	case len(c.Spec.Rollout.Checks) == 0 || phases[t.phase].teardown:
		return false
	case !t.takesDown() && (!changes(t) || !movesKubernetes(next)):
		return false
	case next.KubeNode.Cordon.State != "" && c.progress.Admitted[next.Who]:
		return false
	}
	return !c.isDown(t) && !c.beingCreated()
}

// noteChecks sees every task, whether or not its turn has come. If all that stands
// in a task's way is a cordon of an earlier run, it puts the lifting of that in front.
func (c *schedule) noteChecks(t task, blocker *Blocker) (task, *Blocker) {
	if len(c.Spec.Rollout.Checks) > 0 {
		c.checks.holdsUp = c.checks.holdsUp || c.subjectToChecks(t)
		c.checks.urgent = c.checks.urgent || (changes(t) || t.leaver != nil || t.takesDown()) && c.isDown(t)
	}
	if blocker != liftCordon {
		return t, blocker
	}
	next := t.steps[0]
	lift := Step{
		Kind: Uncordon, Who: next.Who, Role: next.Role, Machine: next.Machine, KubeNode: next.KubeNode, ChangeID: next.ChangeID,
		Text: "uncordon " + next.Who.Name + " until rollout.checks hold",
	}
	t.steps = append([]Step{lift}, t.steps...)
	return t, nil
}

// concludeChecks refuses a check that can never hold, before anything is changed. It
// only warns if no step waits for the check, since what defines its kind may be
// installed later in the same update; or if a repair is due, which nothing may hold up.
func (c *schedule) concludeChecks(out *findings) {
	out.checks = c.checks.CheckWatch
	out.checks.Wanted = c.checks.holdsUp && c.checks.away == ""
	begun := len(c.progress.Done)+len(c.progress.Running) > 0
	for _, result := range c.Snapshot.Checks {
		switch {
		case !result.Faulty || begun || c.beingCreated():
		case c.checks.holdsUp && !c.checks.urgent:
			out.refuse("%s.", result.Problem)
		default:
			out.warn("%s. No working node can be rebooted, upgraded or removed until the check holds.", result.Problem)
		}
	}
}

// Limit is a timeout of a wait's own, and the input that sets it.
type Limit struct {
	Input  string
	Length time.Duration
}
