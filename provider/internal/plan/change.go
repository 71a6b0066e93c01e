package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// A config that was applied without a reboot takes a moment to do its damage,
// if it does any. The first node of a role is watched for longer than the rest.
const (
	firstSettle = 10 * time.Second
	laterSettle = 2 * time.Second
)

// rollout is every change to the working nodes, by phase.
type rollout struct {
	*state
	out                           *findings
	repairs, early, wipes, passes []task
	rotation                      []task
	// configs holds the config that each node runs after the passes laid out so far.
	configs map[*node]*cluster.Config
	// listed holds the nodes that have a change in one of those passes.
	listed map[*node]bool
	tried  map[trial]bool
	// upgraded holds the nodes that one of those passes brings to their declared Talos.
	upgraded map[*node]bool
	// releases holds the Talos versions that some node runs.
	releases map[cluster.Version]bool
	// from is the Kubernetes version at which an upgrade would begin.
	from cluster.Version
}

// rollOut lays out the passes, and makes a task of each change.
func rollOut(s *state, out *findings) *rollout {
	r := &rollout{
		state: s, out: out, configs: map[*node]*cluster.Config{}, listed: map[*node]bool{}, upgraded: map[*node]bool{},
		tried: s.tried(), releases: map[cluster.Version]bool{}, from: s.lowestKubernetes(s.controlPlanes),
	}
	for _, n := range s.nodes {
		r.releases[n.talos] = true
		if n.Machine.Presence == cluster.Ours && n.Machine.Config != nil && n.Predecessor == nil && !n.Spec.Paused {
			r.configs[n] = n.Machine.Config
		}
	}
	r.wipes = r.reinstall()
	r.repairs = r.tasks(phaseRepairAPI, []pass{r.repairAPIServers()})
	if s.endpointMustMove() || s.endpointIsWiped() || s.tokensAreDue() {
		r.early = r.tasks(phaseMoveEndpoint, []pass{r.configPass(nil)})
	}
	// Talos goes first, unless it does not run every Kubernetes version that is in the
	// cluster now, or cannot read every config.
	if s.kubernetesOutsideTalos() || r.configsOutsideTalos() {
		r.passes = r.tasks(phaseChange, slices.Concat(r.configPasses(), []pass{r.talosPass()}, r.afterUpgrade(), []pass{r.resizePass()}))
	} else {
		r.passes = r.tasks(phaseChange, slices.Concat(r.configFirst(), []pass{r.talosPass()}, r.configPasses(), []pass{r.resizePass()}))
	}
	r.rotation = r.rotate()
	r.warnOfHeldBack()
	return r
}

// endpointMustMove reports whether nodes still reach the API through a control
// plane that is about to leave.
func (s *state) endpointMustMove() bool {
	return slices.ContainsFunc(s.Leavers, func(l *inventory.Leaver) bool {
		return l.ControlPlane() && s.InService(l) && slices.ContainsFunc(s.nodes, func(n *node) bool {
			have := n.Machine.Config
			return s.usable(n) && have.Endpoint != s.pins.Endpoint && slices.Contains(l.Hosts(), cluster.EndpointHost(have.Endpoint))
		})
	})
}

// tasks gives none if no pass has a change.
func (r *rollout) tasks(phase phase, passes []pass) (tasks []task) {
	if !slices.ContainsFunc(passes, func(p pass) bool { return len(p.changes) > 0 }) {
		return nil
	}
	for i, p := range passes {
		if p.missing != nil {
			tasks = append(tasks, task{phase: phase, pass: i, node: p.missing})
		}
		slices.SortStableFunc(p.changes, func(x, y change) int {
			return cmp.Or(cmp.Compare(r.priority(x.node), r.priority(y.node)), cmp.Compare(r.group(x.node), r.group(y.node)))
		})
		for _, c := range p.changes {
			n, next := c.node, !r.listed[c.node] && !r.leftEtcd(c.node)
			r.listed[n] = true
			tasks = append(tasks, task{
				phase: phase, pass: i, steps: r.steps(c), node: n, needs: c.needs,
				repair: next && (phase == phaseRepairAPI || r.repairing(n)), cordons: next && drains(c.step),
			})
		}
	}
	return tasks
}

// priority orders a pass: control planes first; within a role the node that is
// under way, then the unhealthy, which have least to lose, and etcd's leader last.
func (s *state) priority(n *node) int {
	priority := 2
	switch {
	case s.unavailable(n), pendingInstall(n.Machine) != "", n.Machine.OwesReboot():
		priority = 0
	case n.ControlPlane() && !s.Voter(n.Machine), s.recovering(n):
		priority = 1
	case n.ControlPlane() && n.Machine.Etcd.MemberID == s.Etcd.Leader && !s.progress.Offline:
		priority = 3
	}
	if !n.ControlPlane() {
		priority += 4
	}
	return priority
}

// steps adds what a change needs around it: the drain, the install, and the note
// of the health that the node must come back to.
func (r *rollout) steps(c change) []Step {
	n, step := c.node, c.step
	// Each resize goes alone: that one has worked says nothing of the cloud's capacity for the next.
	step.First = step.Kind == Resize || step.Kind != Upgrade && step.Kind != Install && !r.tried[trialOf(step)]
	// A Talos release is on trial until some node runs it. That is a control plane,
	// unless workers have a talosVersion of their own.
	if step.Kind == Upgrade && !n.ControlPlane() {
		step.First = !r.releases[r.Spec.TalosOf(n.Name)]
	}
	if !step.Change.Harmless && (step.Kind == Apply || step.Kind == Try) {
		step.Settle = laterSettle
	}
	if step.First && (step.Settle > 0 || step.Kind == Reboot) {
		step.Settle = firstSettle
	}
	require := requireHealth(n.Name, max(n.Record.RequiredHealth, r.level(n), r.progress.Peak[n.Name]), n.changeID)
	upgrades := movesKubernetes(step)
	step.Begin = func(record *cluster.Record) {
		if require(record); upgrades && record.UpgradingFrom.IsZero() {
			record.UpgradingFrom = r.from
		}
	}
	step.Drain.Hurt = r.recovering(n)
	if !drains(step) || c.needs != nil {
		return []Step{step}
	}
	steps := drainNode(r.state, n, step.Image, r.repairing(n))
	if step.Kind == Upgrade && cluster.HasLifecycleAPI(n.Machine.Talos) {
		for _, install := range installs(r.state, n) {
			install.Drain.Hurt = step.Drain.Hurt
			steps = append(steps, install)
		}
	}
	return append(append(steps, trialFirst(step)...), step)
}

func movesKubernetes(step Step) bool {
	return step.Rolls() && step.Config != nil && step.Config.Components != step.Machine.Config.Components
}

func requireHealth(name string, level cluster.Level, changeID string) func(*cluster.Record) {
	return func(r *cluster.Record) {
		rec := r.Nodes[name]
		rec.RequiredHealth, rec.ChangeID = level, changeID
		r.Nodes[name] = rec
	}
}

// trial is a kind of config change, as far as the trust in it goes.
type trial struct {
	role       cluster.Role
	kind       Kind
	harmless   bool
	components cluster.Components
}

func trialOf(step Step) trial {
	return trial{step.Role, step.Kind, step.Change.Harmless, step.Config.Components}
}

// tried holds the config changes that some node has taken in this run.
func (s *state) tried() map[trial]bool {
	tried := map[trial]bool{}
	for _, steps := range s.progress.Done {
		for _, done := range steps {
			if done.Rolls() && done.Config != nil {
				tried[trialOf(done.Step)] = true
			}
		}
	}
	return tried
}

// wentFirst reports whether a node is still on trial as the first of its role.
func (s *state) wentFirst(n *node) bool {
	if step, running := s.progress.Running[n.who()]; running {
		return step.First
	}
	for _, done := range s.progress.Done[n.who()] {
		if done.First {
			return true
		}
	}
	return false
}
