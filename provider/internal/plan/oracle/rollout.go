package oracle

import (
	"cmp"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// A config that was applied without a reboot takes a moment to do its damage,
// if it does any. The first node of a role is watched for longer than the rest.
const (
	firstSettle = 10 * time.Second
	laterSettle = 2 * time.Second
)

// owing reports whether a node is less healthy than before it was last changed.
func (p *planner) owing(n *node) bool { return !n.spec.Paused && p.level(n) < n.rec.RequiredHealth }

// tookChange reports whether what a node last underwent was part of the present
// goal. After a kill the record does not say, but the cordon or the config does.
func (p *planner) tookChange(n *node) bool {
	switch have := n.machine.Config; {
	case n.kube.Cordon.State != "":
		// The drain for a repair is not the repair itself.
		onlyDrained := n.rec.ChangeID != "" && n.rec.ChangeID != n.aim && n.machine.Up() && (p.needsUpgrade(n) || have.Hash != p.renderAt(n, have.Components).Hash)
		return n.kube.Cordon.ChangeID == n.aim && !onlyDrained
	case n.rec.ChangeID != "" || have == nil:
		return n.rec.ChangeID == n.aim
	default:
		return have.Hash == p.renderAt(n, have.Components).Hash
	}
}

// repairing reports whether a node was hurt by a change that the program has
// since left behind. It is changed ahead of the others and whatever their
// health, so that a revert always works.
func (p *planner) repairing(n *node) bool {
	_, justConfigured := p.progress.did(n.who(), Configure)
	return p.owing(n) && !p.tookChange(n) && !justConfigured
}

// unavailable reports whether the rollout has a node in hand: it is being
// changed, is cordoned, or has not recovered. A node that is down for reasons
// of its own holds up nothing.
func (p *planner) unavailable(n *node) bool {
	step, running := p.progress.Running[n.who()]
	cordoned := n.kube.Cordon.State != "" && (n.machine.Up() || n.kube.Cordon.ChangeID == n.aim)
	return !n.spec.Paused && (running && (step.Rolls() || step.Kind == Drain) || cordoned || p.owing(n) && p.tookChange(n))
}

// sweep is the state of the rollout as the planner walks through it.
type sweep struct {
	// inHand lists the unavailable nodes, and those that get a step in this plan.
	inHand []*node
	// leaving counts the workers that are being removed.
	leaving int
	// later holds back every pass after the one under way.
	later *Blocker
}

// roll lists the steps of some passes.
func (p *planner) roll(passes []pass) {
	var s sweep
	for _, n := range p.nodes {
		if p.unavailable(n) {
			s.inHand = append(s.inHand, n)
		}
	}
	for _, l := range p.leavers {
		if !l.controlPlane() && p.inService(l) && (l.kube.Cordon.State != "" || p.started[l.who()] || p.progress.busy(l.who())) {
			s.leaving++
		}
	}
	if !slices.ContainsFunc(passes, func(pass pass) bool { return len(pass.changes) > 0 }) {
		return
	}
	p.rolling = true
	s.later = first(p.halted(), p.behind(func(step Step) bool {
		membership := step.Role == cluster.ControlPlane && slices.Contains([]Kind{Configure, LeaveEtcd, RemoveMember}, step.Kind)
		if passes[0].early {
			membership = membership && !p.awaitsEarlyPass(step)
		}
		return membership || step.Kind == Bootstrap || step.Kind == Claim || step.Rolls() && !p.progress.busy(step.Who)
	}))
	if s.later == nil {
		s.later = p.behindNewVoters()
	}
	for _, pass := range passes {
		p.rollPass(pass, &s)
	}
}

// awaitsEarlyPass reports whether a step configures the successor of a healthy leaver.
func (p *planner) awaitsEarlyPass(step Step) bool {
	return step.Kind == Configure && slices.ContainsFunc(p.nodes, func(n *node) bool { return n.who() == step.Who && p.waitsForHealthyLeaver(n) })
}

// halted stops the rollout once the run has given up on a node that it changed.
func (p *planner) halted() *Blocker {
	for _, n := range p.nodes {
		if step, failed := p.progress.Failed[n.who()]; failed && (step.Rolls() || step.Kind == Drain || p.owing(n) && p.tookChange(n)) {
			return queued("the rollout stopped at " + n.name)
		}
	}
	return nil
}

func (p *planner) rollPass(pass pass, s *sweep) {
	changes := slices.Clone(pass.changes)
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(p.turn(a.node), p.turn(b.node)) })
	// open is a change of this pass that has yet to be made, by role.
	open := map[cluster.Role]string{}
	if pass.missing != "" {
		open[cluster.ControlPlane] = pass.missing
	}
	for _, c := range changes {
		n := c.node
		firstForNode := !n.listed
		n.listed = true
		blocker := s.later
		switch {
		case !p.usable(n):
			blocker = queued(n.name + " must be up first")
		case firstForNode && (pass.mends || p.repairing(n)):
			blocker = p.behindRepairs(n)
		case blocker != nil:
		case p.joining(n):
			blocker = p.behindJoin(n)
		case !n.controlPlane() && open[cluster.ControlPlane] != "":
			blocker = queued("control planes go first")
		default:
			blocker = p.room(c, s)
		}
		// A worker gives its cordon up while control planes go first, since they wait for it.
		due := s.later == nil && (n.controlPlane() || open[cluster.ControlPlane] == "")
		if c.drains() && firstForNode && (due || pass.mends || p.repairing(n) || p.halted() != nil) {
			n.keepsCordon = true
		}
		p.add(blocker, p.stepsFor(c, blocker == nil)...)
		if blocker == nil && !slices.Contains(s.inHand, n) {
			s.inHand = append(s.inHand, n)
		}
		open[n.spec.Role] = cmp.Or(open[n.spec.Role], n.name)
	}
	if name := cmp.Or(open[cluster.ControlPlane], open[cluster.Worker]); name != "" && s.later == nil {
		s.later = queued(name + " comes first")
	}
}

// turn orders a pass: control planes first; within a role the node that is in
// hand, then the unhealthy, which have least to lose, and etcd's leader last.
func (p *planner) turn(n *node) int {
	turn := 2
	switch {
	case p.unavailable(n), pendingInstall(n.machine) != "":
		turn = 0
	case n.controlPlane() && !p.voter(n.machine), p.owing(n):
		turn = 1
	case n.controlPlane() && n.machine.Etcd.MemberID == p.etcd.Leader && !p.progress.Offline:
		turn = 3
	}
	if !n.controlPlane() {
		turn += 4
	}
	return turn
}

// behindRepairs keeps repairs to one control plane at a time.
func (p *planner) behindRepairs(n *node) *Blocker {
	if !n.controlPlane() {
		return nil
	}
	for _, other := range p.nodes {
		if other != n && other.controlPlane() && (p.started[other.who()] || p.progress.busy(other.who())) {
			return queued(other.name + " comes first")
		}
	}
	return nil
}

// room says whether one more node may be taken in hand.
func (p *planner) room(c change, s *sweep) *Blocker {
	n := c.node
	if p.owing(n) && n.kube.Cordon.State == "" {
		return queued(n.name + " must recover from its last change first")
	}
	// A drain that was begun is seen through.
	if c.drains() && n.kube.Cordon.State != "" {
		return nil
	}
	limit := p.spec.Rollout.MaxUnavailableWorkers - s.leaving
	if n.controlPlane() || c.step.Change.Harmless || c.step.Kind == Stage {
		limit = len(p.nodes)
	}
	if n.controlPlane() || p.goesFirst(c) {
		limit = min(limit, 1)
	}
	taken := 0
	for _, other := range s.inHand {
		if other == n {
			continue
		}
		// Workers wait for a control plane and for the first of their own, whatever the limit.
		if taken++; other.controlPlane() || taken >= limit || p.wentFirst(other) {
			return queued(other.name + " comes first")
		}
	}
	if limit < 1 {
		return queued("other workers are leaving")
	}
	return nil
}

// goesFirst reports whether a config change would be the first of its kind on
// its role in this run. That node goes alone, and is watched for longer. For a
// Talos upgrade the control planes have been that trial.
func (p *planner) goesFirst(c change) bool {
	return c.step.Kind != Upgrade && c.step.Kind != Install && p.triedOn(c.node.spec.Role, c.step) == ""
}

// wentFirst reports whether a node is still on trial as the first of its role.
func (p *planner) wentFirst(n *node) bool {
	if step, running := p.progress.Running[n.who()]; running {
		return step.First
	}
	for _, done := range p.progress.Done[n.who()] {
		if done.First {
			return true
		}
	}
	return false
}

// triedOn names a node of the role that has taken the like of step in this run.
func (p *planner) triedOn(role cluster.Role, step Step) string {
	if p.tried == nil {
		p.tried = map[trial]string{}
		for who, kinds := range p.progress.Done {
			for _, done := range kinds {
				if done.Rolls() && done.Config != nil {
					p.tried[trialOf(done.Role, done.Step)] = who.Name
				}
			}
		}
	}
	return p.tried[trialOf(role, step)]
}

// trial is a kind of config change, as far as the trust in it goes.
type trial struct {
	role       cluster.Role
	kind       Kind
	harmless   bool
	components cluster.Components
}

func trialOf(role cluster.Role, step Step) trial {
	return trial{role, step.Kind, step.Change.Harmless, step.Config.Components}
}

// stepsFor adds what a change needs around it: the drain, the gate, and the
// note of the health that the node must come back to.
func (p *planner) stepsFor(c change, due bool) []Step {
	n, step := c.node, c.step
	if step.Kind != Upgrade {
		if step.First = p.goesFirst(c); !step.Change.Harmless && (step.Kind == Apply || step.Kind == Try) {
			step.Settle = laterSettle
		}
		if step.First && (step.Settle > 0 || step.Kind == Reboot) {
			step.Settle = firstSettle
		}
	}
	var gate *Blocker
	if n.controlPlane() && disruptive(step.Kind) && (due || p.progress.Offline) {
		gate, step.Warning = p.gate(n)
		if step.Kind == Try {
			step.Warning = ""
		}
	}
	step.Blocked = first(step.Blocked, gate)

	owes, from := max(n.rec.RequiredHealth, p.level(n), p.progress.Peak[n.name]), p.current
	upgrades := step.Config != nil && step.Config.Components != n.machine.Config.Components
	step.Begin = func(r *cluster.Record) {
		rec := r.Nodes[n.name]
		rec.RequiredHealth, rec.ChangeID = owes, n.aim
		r.Nodes[n.name] = rec
		if upgrades && r.UpgradingFrom.IsZero() {
			r.UpgradingFrom = from
		}
	}
	if !c.drains() || step.Blocked != nil && step.Blocked.Timeout == Fatal {
		return []Step{step}
	}
	var steps []Step
	if !p.drained(n.machine, n.kube) && p.drainable(n) {
		drain := n.step(Drain, "drain "+n.name)
		drain.Image, drain.Blocked = step.Image, first(gate, p.needAPI())
		steps = append(steps, p.evict(drain, p.repairing(n)))
	}
	if step.Kind == Upgrade && cluster.HasLifecycleAPI(n.machine.Talos) {
		if install := p.install(n); pendingInstall(n.machine) != install.Installed {
			install.Blocked = gate
			steps = append(steps, install)
		}
	}
	return append(steps, step)
}

// drainable reports whether a reboot has to wait for a drain. Without an API
// there can be none, and the reboot goes ahead only where it may be the cure.
func (p *planner) drainable(n *node) bool {
	if p.snapshot.Kubernetes.Listed {
		return n.kube.Name != ""
	}
	if n.controlPlane() {
		return p.voter(n.machine) && n.machine.StaticPods[cluster.APIServer].Ready && !p.repairing(n)
	}
	return p.bootstrapped && n.machine.Services["kubelet"].Healthy || p.bootstrapped && p.snapshot.Now.Sub(p.progress.KubeletDown[n.name]) < deadAfter
}

// drained reports whether a drain is over. One that was given up for a dead
// kubelet is not, once that works again.
func (p *planner) drained(machine *cluster.Machine, node cluster.KubeNode) bool {
	if node.Cordon.State != cluster.Abandoned {
		return node.Cordon.State == cluster.Drained
	}
	return p.spec.Rollout.ProceedOnDrainTimeout || !machine.Services["kubelet"].Healthy || !node.LeaseFresh
}

// evict decides whether a drain evicts.
func (p *planner) evict(drain Step, repair bool) Step {
	healthy, node := drain.Machine.Services["kubelet"].Healthy, drain.KubeNode
	drain.Evict = node.LeaseFresh || healthy && !repair
	if !healthy && node.LeaseFresh && p.snapshot.Now.Sub(node.LastBeat) >= deadAfter {
		drain.Blocked = first(drain.Blocked, &Blocker{HealthTimeout, "its kubelet is not healthy, and its lease has yet to show whether it is alive", "Read `talosctl logs kubelet` on that node."})
	}
	return drain
}

// settle waits for the changed nodes to be as healthy as they were, and then
// lifts our cordons.
func (p *planner) settle() {
	for _, n := range p.nodes {
		if !p.usable(n) {
			continue
		}
		// With no node left to protect, waitFor alone says how long to wait.
		owes := n.rec.RequiredHealth
		if !p.rolling {
			owes = min(owes, p.health.Level)
		}
		var blocker *Blocker
		_, failed := p.progress.Failed[n.who()]
		aboutToReboot := n.keepsCordon && n.kube.Cordon.State != "" && !failed
		if p.level(n) < owes && p.tookChange(n) && !aboutToReboot {
			p.add(&Blocker{HealthTimeout, n.report.Lacks.Message, n.report.Lacks.Remedy()}, n.step(Await, "wait for "+n.name+" to recover"))
			blocker = queued(n.name + " must recover first")
		} else if reboot, ok := p.progress.did(n.who(), Reboot); ok && reboot.Settle > 0 && p.rolling && p.snapshot.Now.Sub(p.progress.Recovered[n.name]) < reboot.Settle {
			blocker = &Blocker{Timeout: Delay, Reason: "it went first, and has to stay healthy for a moment"}
		}
		if n.kube.Cordon.State != "" && !n.keepsCordon {
			p.add(blocker, n.step(Uncordon, "uncordon "+n.name))
		}
	}
}
