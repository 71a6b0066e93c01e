package reconcile

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/deadline"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

// The pause between looks while no step ends. It follows how long a look
// takes, so that a large cluster is not kept busy answering. A long wait has
// longer ones: see pause.Pace.
const (
	shortestTick = 400 * time.Millisecond
	longestTick  = 2 * time.Second
)

// fullLookEvery is how often the wait for health at the end covers every node.
const fullLookEvery = 5 * time.Second

// mostSteps bounds the steps under way, each of which has a connection of its own.
const mostSteps = 64

// run is one update or destroy. Only its loop touches it; a step gets a copy of
// itself and reports back through ended.
type run struct {
	view
	env      Env
	executor *executor
	veto     veto
	checker  checker
	cloud    cloudWatch

	record   cluster.Record
	progress plan.Progress
	plan     plan.Plan
	changed  bool
	// lookedAtAll is when the last look at every node began.
	lookedAtAll time.Time
	// preflightPassed is set once the cluster was found fit for the new Kubernetes.
	preflightPassed bool

	ended chan outcome
	// touched holds the nodes whose step has ended since the last look.
	touched   map[plan.Who]bool
	deadlines *deadline.Tracker
	journal   *journal
	pace      pause.Pace
}

// veto gives the reasons why a plan, which is sound, must not be carried out.
type veto func(plan.Plan, cluster.Snapshot, plan.Progress) []string

// outcome is how a step ended.
type outcome struct {
	step plan.Step
	err  error
}

func converge(ctx context.Context, env Env, job Job, goal plan.Goal, veto veto) (result Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connector, observer, err := connect(ctx, env, job)
	if err != nil {
		return Result{Record: job.Record}, err
	}
	defer observer.Close()
	connector.PowerCycle = job.Spec.Rollout.PowerCycle
	// Pulumi drops the inputs of an update that did not finish, and a node may still run them.
	connector.KnowsPatches = !job.Record.Unfinished && !job.AfterKill
	journal := newJournal(env.Report)
	r := &run{
		view: view{observer: observer, goal: goal}, env: env, journal: journal, veto: veto,
		checker:  checker{checks: job.Spec.Rollout.Checks, kube: observer.Kube},
		cloud:    cloudWatch{cloud: env.Cloud},
		executor: &executor{job: job, env: env, connector: connector, kube: observer.Kube, journal: journal},
		record:   job.Record.Clone(), progress: plan.NewProgress(),
		ended: make(chan outcome), touched: map[plan.Who]bool{}, deadlines: deadline.New(job.Spec.Timeouts),
	}
	defer func() {
		cancel()
		for len(r.progress.Running) > 0 {
			r.collect(<-r.ended)
		}
		r.executor.snapshot.hold(nil)
		result = Result{Record: r.record, Health: r.plan.Health, Changed: r.changed, Taken: r.taken()}
	}()
	return result, safely.Call(func() error {
		err := r.loop(ctx)
		if journal.warn(r.plan.Warnings...); err == nil {
			journal.warn(r.plan.Health.Warnings()...)
			journal.conclude()
		}
		return err
	})
}

func (r *run) loop(ctx context.Context) error {
	for first := true; ; first = false {
		began := time.Now()
		scope := r.nextScope(first)
		r.look(r.record, scope)
		r.snapshot.Instances = r.cloud.read(ctx, r.goal.Spec, r.snapshot)
		r.readChecks(ctx)
		if ctx.Err() != nil {
			return r.interrupted(ctx)
		}
		r.replan()
		r.preflight(ctx)
		if first && !r.goal.Destroy {
			r.journal.warn(r.plan.Warnings...)
		}

		again := false
		idle := len(r.progress.Running) == 0
		if r.plan.Refusal == nil && len(r.plan.Steps) == 0 && idle {
			if r.confirmed() && r.goal.Creating {
				// The last act of a create takes that out of the marks.
				r.goal.Creating = false
				r.journal.closeCount()
				r.replan()
				r.startReady(ctx)
				r.await(ctx, 0, 0)
				continue
			}
			if r.confirmed() {
				r.record.Pins = cmp.Or(r.plan.Pins, r.record.Pins)
				r.learn()
				return nil
			}
			again = len(r.stale) > 0 || scope.endpoint != r.endpoint()
		}
		switch verdict := r.deadlines.Judge(r.plan, r.progress, r.snapshot.Now); verdict {
		case deadline.Refuse:
			return r.refused()
		case deadline.GiveUp:
			return r.failed()
		case deadline.Reconsider:
			again = true
		default:
			again = r.startReady(ctx) || again
		}
		r.journal.status(r.plan, r.progress, r.deadlines)

		brisk := min(max(shortestTick, time.Since(began)), longestTick)
		tick := r.pace.Next(time.Now(), brisk, r.states()...)
		if again {
			tick = 0
		}
		if r.await(ctx, tick, brisk); ctx.Err() != nil {
			return r.interrupted(ctx)
		}
	}
}

// nextScope picks the nodes on which the next plan may turn. The first look, the
// last and those of a destroy cover all.
func (r *run) nextScope(first bool) scope {
	// A destroy asks Kubernetes only for nodes that state does not know.
	scope := scope{kubernetes: first || !r.goal.Destroy, endpoint: r.endpoint()}
	touched := r.touched
	r.touched = map[plan.Who]bool{}
	remains := func(step plan.Step) bool {
		_, succeeded := r.progress.Done[step.Who][step.Kind]
		return step.Kind != plan.AwaitHealth && (!succeeded || !touched[step.Who])
	}
	workIsDone := len(r.progress.Running) == 0 && !slices.ContainsFunc(r.plan.Steps, remains)
	// The look that follows the last step may well be the last.
	mayEnd := len(r.plan.Steps) == 0 || len(touched) > 0
	if first || r.goal.Destroy || workIsDone && (mayEnd || time.Since(r.lookedAtAll) >= fullLookEvery) {
		r.lookedAtAll = time.Now()
		return scope
	}
	scope.only = touched
	for who := range r.progress.Running {
		scope.only[who] = true
	}
	room := r.room()
	for _, step := range r.plan.Steps {
		if step.Ready() && !scope.only[step.Who] && r.deadlines.MayStart(step, r.snapshot.Now) {
			// One that cannot start after this look would only be looked at again.
			if room--; room < 0 {
				continue
			}
		}
		if !step.Queued() || step.Kind == plan.Await {
			scope.only[step.Who] = true
		}
	}
	for name, node := range r.plan.Health.Nodes {
		// Once a worker's kubelet is healthy, the rest shows in Kubernetes.
		if node.Level < max(r.plan.Health.Level, r.record.Nodes[name].RequiredHealth) && node.Conditions[health.KubeletHealthy].Status != health.True {
			scope.only[plan.Who{Name: name}] = true
		}
	}
	return scope
}

// endpoint is where the kubeconfig will point, as far as that is known yet.
func (r *run) endpoint() string {
	return cmp.Or(r.goal.Spec.KubeconfigEndpoint, r.plan.Pins.Endpoint, r.goal.Spec.KubernetesEndpoint, r.record.Pins.Endpoint)
}

// confirmed reports whether an empty plan rests on a fresh look at everything.
func (r *run) confirmed() bool {
	needsAPI := !r.goal.Destroy && r.plan.Health.Level >= cluster.LevelAPI
	return len(r.stale) == 0 && (!needsAPI || r.snapshot.Kubernetes.Endpoint == r.endpoint())
}

func (r *run) learn() {
	if r.goal.Destroy {
		r.record, _ = plan.Observe(r.goal, r.record, r.snapshot)
	} else {
		r.record = plan.Learn(r.goal, r.record, r.snapshot, r.progress)
	}
}

func (r *run) replan() {
	r.learn()
	r.plan = plan.Make(r.goal, r.record, r.snapshot, r.progress)
	r.progress.Checks = r.plan.Checks
	if reasons := r.veto(r.plan, r.snapshot, r.progress); len(reasons) > 0 {
		r.plan.Refusal, r.plan.Steps = &plan.Refusal{Reasons: reasons}, nil
	}
}

// room is how many more steps may be under way.
func (r *run) room() int {
	return max(mostSteps, r.goal.Spec.Rollout.MaxUnavailableWorkers) - len(r.progress.Running)
}

// startReady starts every ready step whose node was seen just now, and reports
// whether another waits only for such a look.
func (r *run) startReady(ctx context.Context) (unseen bool) {
	for _, step := range r.plan.Steps {
		switch {
		case !step.Ready() || !r.deadlines.MayStart(step, r.snapshot.Now):
		case r.room() <= 0:
		case r.stale[step.Who]:
			unseen = true
		default:
			r.start(ctx, step)
		}
	}
	return unseen
}

func (r *run) start(ctx context.Context, step plan.Step) {
	if !step.Kind.OnlyPrepares() {
		r.changed = true
		r.record.Pins = cmp.Or(r.plan.Pins, r.record.Pins)
	}
	if step.Begin != nil {
		step.Begin(&r.record)
	}
	r.journal.begin(step)
	r.progress.Start(step)
	go func() {
		result := outcome{step: step}
		if bug := safely.Call(func() error { result.err = r.executor.do(ctx, step); return nil }); bug != nil {
			result.err = &finalError{reason: bug.Error()}
		}
		r.ended <- result
	}()
}

// await waits until a step ends or the tick has passed. A step that ends later,
// during the look, still counts as running in the plan made from that look.
// A tick that is longer than a brisk one also ends when a silent machine is back.
func (r *run) await(ctx context.Context, tick, brisk time.Duration) {
	var back <-chan struct{}
	if tick > brisk {
		watching, stop := context.WithCancel(ctx)
		defer stop()
		back = r.observer.WatchPorts(watching, brisk)
	}
	select {
	case <-back:
		// On a slow link the next look ends before that machine has answered.
		r.pace.Reset()
	case result := <-r.ended:
		r.collect(result)
	case <-time.After(tick):
	case <-ctx.Done():
	}
	for {
		select {
		case result := <-r.ended:
			r.collect(result)
		default:
			return
		}
	}
}

func (r *run) collect(result outcome) {
	step, now := result.step, time.Now()
	delete(r.progress.Running, step.Who)
	r.touched[step.Who] = true
	r.cloud.ended(step)
	r.journal.end(step, result.err)
	if result.err != nil {
		r.stepFailed(step, result.err, now)
		return
	}
	if step.Finish != nil {
		step.Finish(&r.record)
	}
	r.pace.Reset()
	r.progress.Succeed(step, now)
	r.deadlines.Succeeded(step, now)
}
