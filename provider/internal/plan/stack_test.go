package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/deadline"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// stack is a program and its state over a model. It drives the planner as the
// reconciler does, and keeps state between runs as the resources do.
type stack struct {
	*model
	configs func(cluster.Spec) plan.Configs

	spec   cluster.Spec
	record cluster.Record
	// last is the spec of the last update that succeeded.
	last *cluster.Spec
	// intended are the nodes of the last that was begun, and former those of earlier ones.
	intended   map[string]cluster.Node
	former     []cluster.Stray
	generation int
}

func newStack(configs func(cluster.Spec) plan.Configs) *stack {
	const timeout = time.Minute
	return &stack{
		model:   &model{now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), nodes: map[string]*kubeNode{}, lag: func() int { return 1 }},
		configs: configs, record: cluster.Record{Owner: "owner", IntentToken: "intent"},
		spec: cluster.Spec{
			TalosVersion: version("v1.13.9"), KubernetesVersion: version("v1.35.2"), Nodes: map[string]cluster.Node{},
			Rollout: cluster.DefaultRollout(), Timeouts: cluster.Timeouts{Reach: timeout, Boot: 2 * timeout, Drain: timeout, Health: 2 * timeout},
		},
	}
}

func (s *stack) clone() *stack {
	clone := *s
	clone.model, clone.record, clone.former, clone.spec.Nodes = s.model.clone(), s.record.Clone(), slices.Clone(s.former), maps.Clone(s.spec.Nodes)
	return &clone
}

// declare adds a node, whose name gives its role. If there is no machine at the
// address, a blank one appears.
func (s *stack) declare(name, host string) {
	node := cluster.Node{Role: cluster.Worker, Address: cluster.Address{Host: host}}
	if strings.HasPrefix(name, "cp") {
		node.Role = cluster.ControlPlane
	}
	if s.spec.Nodes[name] = node; s.at(host) == nil {
		s.plug(host, s.spec.TalosVersion)
	}
}

// home is the usual address of a node: 192.0.2.11 for cp-1, 192.0.2.21 for w-1.
func home(name string) string {
	role, number, _ := strings.Cut(name, "-")
	return "192.0.2." + map[string]string{"cp": "1", "w": "2"}[role] + number
}

func (s *stack) edit(name string, change func(*cluster.Node)) {
	node := s.spec.Nodes[name]
	change(&node)
	s.spec.Nodes[name] = node
}

func (s *stack) goal() plan.Goal {
	spec := s.spec
	spec.Nodes = maps.Clone(spec.Nodes)
	return plan.Goal{Spec: spec, Configs: s.configs(spec), DefaultName: "home", Former: slices.Clone(s.former), Lineage: s.keys.lineage, Autoscaled: s.keys.autoscaled}
}

func (s *stack) preview() plan.Plan {
	if s.last == nil {
		return plan.Forecast(s.goal(), nil, s.record)
	}
	return plan.Forecast(s.goal(), &plan.Goal{Spec: *s.last, Configs: s.configs(*s.last), Lineage: s.keys.lineage}, s.record)
}

func (s *stack) refresh() {
	if last := cmp.Or(s.last, &s.spec); s.last != nil || s.record.Unfinished {
		goal := plan.Goal{Spec: *last, Configs: s.configs(*last), Lineage: s.keys.lineage}
		s.record, _ = plan.Observe(goal, s.record, s.look(goal, s.record, cluster.Snapshot{}, s.record.Pins.Endpoint))
	}
}

// begin notes the declared nodes before anything is touched, as Intent does.
func (s *stack) begin(faults faults) *run {
	s.generation++
	for _, name := range slices.Sorted(maps.Keys(s.intended)) {
		if node := s.intended[name]; s.spec.Nodes[name].Address != node.Address {
			s.former = append(s.former, cluster.Stray{Name: name, Role: node.Role, Address: node.Address, DroppedIn: s.generation})
		}
	}
	s.former = slices.DeleteFunc(s.former, func(f cluster.Stray) bool { return s.spec.Nodes[f.Name].Address == f.Address })
	s.intended = maps.Clone(s.spec.Nodes)
	return &run{stack: s, goal: s.goal(), record: s.record.Clone(), faults: faults}
}

func (s *stack) up(faults faults) *run {
	r := s.begin(faults)
	if r.record.NodesToken == "" {
		r.record.NodesToken = s.next("token-")
	}
	switch r.loop(); {
	case r.end == converged:
		s.record, s.last, s.keys = plan.Conclude(r.goal, r.record), &r.goal.Spec, s.keys.settle()
	case r.end != killed && r.steps > 0:
		s.record, s.record.Unfinished = r.record, true
	}
	return r
}

func (s *stack) destroy(faults faults) *run {
	r := &run{stack: s, goal: s.goal(), record: s.record.Clone(), faults: faults}
	r.goal.Destroy = true
	r.loop()
	return r
}

// faults is what goes wrong in a run. Each function may be nil.
type faults struct {
	// kills ends the run, and loses its state, once a step has acted.
	kills      func(plan.Step) bool
	losesReply func() bool
	// betweenLooks is called between looks.
	betweenLooks func(*run)
}

type ending string

const (
	converged  ending = "converged"
	wasRefused ending = "refused"
	gaveUp     ending = "gave up"
	killed     ending = "killed"
	// The rest are faults of the planner.
	harmed     ending = "did harm"
	deadlocked ending = "deadlocked"
	endless    ending = "never ended"
)

// run is one update or destroy.
type run struct {
	*stack
	faults
	goal     plan.Goal
	record   cluster.Record
	snapshot cluster.Snapshot
	progress plan.Progress
	plan     plan.Plan
	checked  bool

	flights   []flight
	deadlines *deadline.Tracker

	end ending
	// log has the steps, numbered so that those which began together share a number.
	log           []string
	rounds, steps int
}

type flight struct {
	step plan.Step
	left int
	err  error
}

func (r *run) say(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !strings.HasPrefix(line, "warning") || !slices.Contains(r.log, line) {
		r.log = append(r.log, line)
	}
}

func (r *run) String() string { return strings.Join(r.log, "\n") }

func (r *run) loop() {
	const mostLooks = 1000
	r.progress, r.deadlines = plan.NewProgress(), deadline.New(r.goal.Spec.Timeouts)
	// A program takes longer to start than a machine to act on its last call.
	for r.pass(tick); slices.ContainsFunc(r.machines, (*machine).aboutToStop); {
		r.pass(tick)
	}
	for looks := 0; r.end == ""; looks++ {
		if r.replan(); looks == 0 {
			r.warn()
		}
		if looks == mostLooks {
			r.end = endless
		} else if len(r.flights) == 0 && r.plan.Refusal == nil && len(r.plan.Steps) == 0 && r.snapshot.Kubernetes.Endpoint == r.endpoint() {
			r.record.Pins = cmp.Or(r.plan.Pins, r.record.Pins)
			r.learn()
			r.end = converged
		} else if r.judge() {
			r.startReady()
			r.await()
		}
	}
	if r.end != killed {
		r.warn()
		r.conclude()
	}
}

func (r *run) endpoint() string {
	return cmp.Or(r.goal.Spec.KubeconfigEndpoint, r.plan.Pins.Endpoint, r.goal.Spec.KubernetesEndpoint, r.record.Pins.Endpoint)
}

func (r *run) learn() {
	if r.goal.Destroy {
		r.record, _ = plan.Observe(r.goal, r.record, r.snapshot)
	} else {
		r.record = plan.Learn(r.goal, r.record, r.snapshot, r.progress)
	}
}

func (r *run) replan() {
	r.snapshot = r.look(r.goal, r.record, r.snapshot, r.endpoint())
	r.readChecks()
	r.learn()
	r.plan = plan.Make(r.goal, r.record, r.snapshot, r.progress)
	r.progress.Checks = r.plan.Checks
}

func (r *run) warn() {
	for _, warning := range r.plan.Warnings {
		r.say("warning: %s", warning)
	}
}

// judge asks the deadlines whether the run goes on with the present plan.
func (r *run) judge() (carryOn bool) {
	// Every queue must end in a step that runs, is ready, has a deadline or has failed.
	allQueued := len(r.plan.Steps) > 0 && !slices.ContainsFunc(r.plan.Steps, func(s plan.Step) bool { return !s.Queued() })
	verdict := r.deadlines.Judge(r.plan, r.progress, r.now)
	switch {
	case allQueued && verdict == deadline.CarryOn && len(r.progress.Running)+len(r.progress.Failed) == 0:
		r.end = deadlocked
	case verdict == deadline.Refuse:
		r.end = wasRefused
	case verdict == deadline.GiveUp && len(r.progress.Failed) > 0:
		r.end = gaveUp
	case verdict == deadline.GiveUp:
		r.end = deadlocked
	}
	return verdict == deadline.CarryOn
}

func (r *run) startReady() {
	before := r.steps
	for _, step := range r.plan.Steps {
		if !step.Ready() || !r.deadlines.MayStart(step, r.now) || r.end != "" {
			continue
		}
		if r.steps++; r.steps == before+1 {
			r.rounds++
		}
		if step.Warning != "" {
			r.say("warning: %s", step.Warning)
		}
		r.say("%d. %s", r.rounds, step.Text)
		if harm := r.harm(step); harm != "" {
			r.say("HARM: %s", harm)
			r.end = harmed
		} else {
			r.start(step)
		}
	}
}

func (r *run) start(step plan.Step) {
	r.record.Pins = cmp.Or(r.plan.Pins, r.record.Pins)
	if step.Begin != nil {
		step.Begin(&r.record)
	}
	if r.progress.Start(step); step.Kind == plan.Configure || step.Kind == plan.Wipe {
		r.noteTriggers(step)
	}
	f := flight{step: step, err: r.act(step), left: max(r.lag()-1, int(step.Settle/tick)-1)}
	if step.Kind == plan.Install {
		f.left += installTicks
	}
	if f.err == nil && r.losesReply != nil && r.losesReply() {
		f.err = fmt.Errorf("the reply was lost")
	}
	if r.flights = append(r.flights, f); f.err != nil {
		r.say("   failed: %v", f.err)
	}
	if r.kills != nil && r.kills(step) {
		r.say("killed, and state is lost")
		r.end = killed
	}
}

// await lets a tick pass, or several if the model is at rest, and ends the steps that are due.
func (r *run) await() {
	if r.end != "" {
		return
	}
	if r.betweenLooks != nil {
		r.betweenLooks(r)
	}
	if !r.pass(tick) && len(r.flights) == 0 {
		r.pass(3 * tick)
	}
	flying := r.flights[:0]
	for _, f := range r.flights {
		if f.left--; f.left >= 0 {
			flying = append(flying, f)
			continue
		}
		if delete(r.progress.Running, f.step.Who); f.err != nil {
			r.stepFailed(f.step, f.err)
			continue
		}
		if f.step.Kind == plan.Install {
			if err := r.finishInstall(f.step); err != nil {
				r.deadlines.Failed(f.step, err.Error(), r.progress, r.now)
				continue
			}
		}
		if f.step.Finish != nil {
			f.step.Finish(&r.record)
		}
		r.progress.Succeed(f.step, r.now)
		r.deadlines.Succeeded(f.step, r.now)
	}
	r.flights = flying
}

// conclude says why the run ended, unless it reached its goal.
func (r *run) conclude() {
	if r.end == wasRefused {
		for _, reason := range r.plan.Refusal.Reasons {
			r.say("refused: %s", reason)
		}
	}
	if r.end == wasRefused || r.end == converged || r.end == harmed {
		return
	}
	if r.end != gaveUp {
		r.say("%s", strings.ToUpper(string(r.end)))
	}
	for _, step := range slices.SortedFunc(maps.Values(r.progress.Failed), func(a, b plan.Step) int { return cmp.Compare(a.Text, b.Text) }) {
		r.say("%s", strings.TrimSpace(fmt.Sprintf("gave up: %s: %s. %s", step.Text, strings.TrimSuffix(step.Blocked.Reason, "."), step.Blocked.Remedy)))
	}
	for _, step := range r.plan.Steps {
		if r.end != gaveUp && !step.Ready() {
			r.say("blocked: %s: %s", step.Text, step.Blocked.Reason)
		} else if step.Kind != plan.Await && step.Kind != plan.AwaitHealth && step.Kind != plan.Forget {
			r.say("not done: %s", step.Text)
		}
	}
}

// unsettled says what is amiss after an update that succeeded, or is empty.
func (s *stack) unsettled() string {
	again := s.clone().up(faults{})
	if again.end != converged || again.steps > 0 {
		return "the next update is not empty:\n" + again.String()
	}
	if forecast := s.preview(); forecast.Refusal != nil || len(forecast.Work()) > 0 {
		return fmt.Sprintf("the next preview is not empty: %v\n%s", forecast.Refusal, forecast.Describe())
	}
	for _, name := range slices.Sorted(maps.Keys(s.spec.Nodes)) {
		node := s.spec.Nodes[name]
		switch m := s.at(node.Address.Host); {
		case node.Paused || s.spec.WaitFor != cluster.LevelNone:
		case !m.working() || m.config.Mark.Node != name || s.nodes[m.name()] == nil || m.controlPlane() && !s.votes(m):
			return name + " is not a working member"
		case s.nodes[m.name()].Cordon.State != "":
			return name + " is still cordoned"
		case s.asked(m):
			return name + " was not reinstalled"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		if node := s.nodes[name]; !node.outsider && s.spec.Nodes[node.Mark.Node].Role == "" {
			return "the Node " + name + " is left over"
		}
	}
	for _, m := range s.machines {
		if s.wanted(m) && !s.spec.Nodes[m.config.Mark.Node].Paused && s.spec.Rollout.AllowReboot && !m.nextTalos.IsZero() && m.nextTalos != s.spec.TalosOf(m.config.Mark.Node) {
			return m.name() + " would boot into Talos " + m.nextTalos.String()
		}
	}
	for _, member := range s.members {
		if !slices.Contains(s.byHand, member.Name) && s.spec.Nodes[member.Name].Role != cluster.ControlPlane {
			return "the etcd member " + member.Name + " is left over"
		}
	}
	return s.unrotated()
}
