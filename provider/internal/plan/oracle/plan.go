package oracle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Configs renders and compares machine configs. Its results depend on its
// arguments alone.
type Configs interface {
	Render(cluster.Rendering) (*cluster.Config, error)
	Diff(have, want *cluster.Config) cluster.Change
	// AsPatch words the patch that would turn want into have.
	AsPatch(have, want *cluster.Config) string
	// Faults words the joined errors of Render, each mistake once.
	Faults(err error) []string
}

// Goal is what a run is after.
type Goal struct {
	Spec    cluster.Spec
	Configs Configs
	// DefaultName names the cluster if neither the Spec nor a pin does.
	DefaultName string
	// Former lists nodes that were declared lately, which a killed run may have
	// configured without recording them.
	Former []cluster.Stray
	// Creating is set until the cluster's first update has done all else.
	Creating bool
	// Destroy asks for no nodes at all. It needs no Configs.
	Destroy bool
}

// Plan is all that remains to be done. It is complete when it has no Refusal
// and no Steps.
type Plan struct {
	Steps    []Step
	Refusal  *Refusal
	Warnings []string
	// Pins are what the steps were rendered with, and FinalPins what they will
	// be once all nodes have joined and left.
	Pins, FinalPins cluster.Pins
	Health          health.Report
}

// planner builds one Plan.
type planner struct {
	*survey
	plan     Plan
	refusals []string
	// current is the oldest Kubernetes version on the control planes.
	current cluster.Version
	// rolling is set if any node has a change ahead of it.
	rolling bool
	tried   map[trial]string
}

// Make plans the way from the snapshot to the goal.
func Make(goal Goal, record cluster.Record, snapshot cluster.Snapshot, progress Progress) Plan {
	p := &planner{survey: newSurvey(goal, record, snapshot, progress)}
	p.plan.Health = p.health
	if goal.Destroy {
		p.destroy()
	} else {
		p.converge()
	}
	if p.plan.Refusal != nil {
		p.plan.Steps = nil
	}
	return p.plan
}

func (p *planner) converge() {
	// A restore founds etcd anew, so no old member has to be kept or to leave first.
	restoring := p.restoring()
	p.bootstrapped = p.bootstrapped && !restoring
	// Each check relies on those before it, and reports all that it finds.
	for _, check := range []func(){p.checkIdentities, p.choosePins, p.renderAll, p.checkAdoption, p.checkVersions, p.checkRemovals} {
		if check(); len(p.refusals) > 0 {
			p.plan.Refusal = &Refusal{Reasons: p.refusals}
			return
		}
	}
	if restoring {
		p.restore()
		return
	}
	if reason := cmp.Or(p.forecastQuorum(), p.forecastLoss()); reason != "" && p.progress.Offline {
		p.warn("%s", reason)
	} else if reason != "" {
		p.plan.Refusal = &Refusal{Reasons: []string{reason}, Transient: true}
		return
	}
	mending, passes := p.passes()
	if len(p.refusals) > 0 {
		p.plan.Refusal = &Refusal{Reasons: p.refusals}
		return
	}

	p.skipRestore()
	p.awaitNodes()
	p.awaitFormer()
	p.claim()
	p.retireBroken()
	p.roll([]pass{mending})
	p.rejoin()
	p.join()
	p.bootstrap()
	if passes[0].early {
		p.roll(passes[:1])
		passes = passes[1:]
	}
	p.retireHealthy()
	p.roll(passes)
	p.settle()
	p.label()
	p.syncManifests()
	p.backUp()
	p.awaitHealth()
}

func (p *planner) refuse(format string, args ...any) {
	p.refusals = append(p.refusals, fmt.Sprintf(format, args...))
}

func (p *planner) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.plan.Warnings, warning) {
		p.plan.Warnings = append(p.plan.Warnings, warning)
	}
}

// add appends the steps of one node, which run in turn. blocked holds the first
// back, if it is not nil and the step has no blocker of its own.
func (p *planner) add(blocked *Blocker, steps ...Step) {
	for i, step := range steps {
		_, failed := p.progress.Failed[step.Who]
		switch {
		case failed:
			step.Blocked = queued("the run has given up on it")
		case i > 0 || p.progress.busy(step.Who) || p.started[step.Who]:
			step.Blocked = queued("an earlier step comes first")
		case blocked != nil:
			step.Blocked = blocked
		}
		if step.Blocked == nil || step.Blocked.Timeout == HealthTimeout {
			step.Blocked = first(p.split(step), step.Blocked)
		}
		if step.Blocked == nil {
			p.started[step.Who] = true
		}
		p.plan.Steps = append(p.plan.Steps, step)
	}
}

// split stops all that takes a node down or changes the membership while there
// are two etcd clusters. Neither the count of votes nor a drain can be trusted.
func (p *planner) split(step Step) *Blocker {
	if !p.etcd.Split || p.goal.Destroy || !disruptive(step.Kind) && step.Kind != Drain && step.Kind != Install && step.Kind != Configure {
		return nil
	}
	condition := p.etcd.QuorumCondition(0)
	return &Blocker{HealthTimeout, condition.Message, health.Finding{Condition: condition}.Remedy()}
}

// first is the first blocker that is not nil.
func first(blockers ...*Blocker) *Blocker {
	for _, blocker := range blockers {
		if blocker != nil {
			return blocker
		}
	}
	return nil
}

// behind queues a step behind the first in the plan so far that matches.
func (p *planner) behind(match func(Step) bool) *Blocker {
	if i := slices.IndexFunc(p.plan.Steps, match); i >= 0 {
		return queued("first: " + p.plan.Steps[i].Text)
	}
	for _, step := range p.progress.Running {
		if match(step) {
			return queued("first: " + step.Text)
		}
	}
	return nil
}

func anyStep(Step) bool { return true }

// needAPI blocks a step for as long as the Kubernetes API cannot be used.
func (p *planner) needAPI() *Blocker {
	if p.snapshot.Kubernetes.Listed {
		return nil
	}
	return &Blocker{
		Timeout: HealthTimeout,
		Reason:  "the Kubernetes API is not ready (" + p.snapshot.Kubernetes.Problem + ")",
		Remedy:  "Bring the API back; if a config change broke it, revert that change.",
	}
}

func (p *planner) awaitHealth() {
	report := p.health
	blocker := p.behind(anyStep)
	if blocker == nil && report.Status == health.True {
		return
	}
	if blocker == nil {
		blocker = &Blocker{Timeout: HealthTimeout, Reason: report.Summary}
	}
	level := cmp.Or(p.spec.WaitFor, defaultLevel(p.nodes[0].final))
	p.add(blocker, Step{Kind: AwaitHealth, Text: fmt.Sprintf("wait for health level %s", level)})
}
