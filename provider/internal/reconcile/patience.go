package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

const (
	// secondLook is how long a refusal that may be a passing state, such as an
	// election, is looked at again before it stands.
	secondLook = 10 * time.Second
	// mostRepeats bounds how often one step may succeed and be needed again.
	mostRepeats    = 5
	longestBackoff = 8 * time.Second
)

// patience keeps the deadline of every wait and every retry of one run.
type patience struct {
	timeouts cluster.Timeouts
	waits    map[plan.Who]map[waitKind]*clock
	retries  map[plan.Who]*retry
	repeats  map[sameStep]repeat
	// reprieves counts how often a node was given up on and then taken up again.
	reprieves map[plan.Who]int
	// stalled is since when nothing could be done, or zero.
	stalled  time.Time
	lastLook time.Time
}

type waitKind struct {
	kind     plan.Kind
	patience plan.Patience
}

// clock adds up the time for which a blocker was seen, so one that comes and
// goes still runs out, and time spent in a queue does not count against it.
type clock struct {
	since, lastSeen time.Time
	spent           time.Duration
}

// retry is a step that has failed in a way that may pass.
type retry struct {
	kind        plan.Kind
	reason      string
	since, next time.Time
	backoff     time.Duration
}

type sameStep struct {
	who  plan.Who
	text string
}

type repeat struct {
	count int
	last  time.Time
}

func newPatience(timeouts cluster.Timeouts) *patience {
	return &patience{
		timeouts: timeouts, reprieves: map[plan.Who]int{},
		waits: map[plan.Who]map[waitKind]*clock{}, retries: map[plan.Who]*retry{}, repeats: map[sameStep]repeat{},
	}
}

// verdict is what a run does with a plan.
type verdict int

const (
	carryOn verdict = iota
	// reconsider means that the nodes which were given up on have changed.
	reconsider
	refuse
	giveUp
)

// judge moves the clocks on, and marks in progress the nodes whose time is up.
func (p *patience) judge(current plan.Plan, progress plan.Progress, now time.Time) verdict {
	defer func() { p.lastLook = now }()
	idle := len(progress.Running) == 0
	if current.Refusal != nil {
		if p.stall(now) >= p.refusalPatience(current.Refusal, progress) && idle {
			return refuse
		}
		return carryOn
	}

	changed, moving := false, !idle
	awaited := map[plan.Who]bool{}
	for _, step := range current.Steps {
		awaited[step.Who] = awaited[step.Who] || step.Kind == plan.Await
		if step.Blocked != nil && step.Blocked.Patience == plan.Queued {
			continue
		}
		moving = true
		if blocker := p.exhausted(step, now); blocker != nil {
			step.Blocked = blocker
			progress.Failed[step.Who], changed = step, true
		}
	}
	// A node that comes up late is worked on after all.
	maps.DeleteFunc(progress.Failed, func(who plan.Who, step plan.Step) bool {
		late := step.Kind == plan.Await && step.Blocked.Patience != plan.Stuck && !awaited[who] && p.reprieves[who] < mostRepeats
		if late {
			changed = true
			p.reprieves[who]++
		}
		return late
	})
	switch {
	case changed:
		return reconsider
	case moving:
		p.stalled = time.Time{}
	case len(current.Steps) > 0 && len(progress.Failed) > 0, p.stall(now) > p.timeouts.Health:
		return giveUp
	}
	return carryOn
}

func (p *patience) stall(now time.Time) time.Duration {
	if p.stalled.IsZero() {
		p.stalled = now
	}
	return now.Sub(p.stalled)
}

func (p *patience) refusalPatience(refusal *plan.Refusal, progress plan.Progress) time.Duration {
	switch begun := len(progress.Done) > 0; {
	case begun && refusal.Passing:
		return p.timeouts.Health
	case begun || refusal.Passing:
		return secondLook
	}
	return 0
}

// exhausted returns the blocker at which the run gives up on a step, if it must.
func (p *patience) exhausted(step plan.Step, now time.Time) *plan.Blocker {
	if step.Blocked == nil {
		if count := p.repeats[sameStep{step.Who, step.Text}].count; count >= mostRepeats {
			return &plan.Blocker{Patience: plan.Stuck, Reason: fmt.Sprintf("it was done %d times and did not last", count),
				Remedy: "Find what else is changing the node, and stop it."}
		}
		return nil
	}
	w := p.clock(step, now)
	if w.lastSeen.Equal(p.lastLook) {
		w.spent += now.Sub(w.lastSeen)
	}
	w.lastSeen = now
	blocker := *step.Blocked
	if blocker.Patience == plan.Stuck {
		return &blocker
	}
	name, limit := p.limit(blocker.Patience)
	if blocker.Patience == plan.Moment || w.spent < limit {
		return nil
	}
	blocker.Reason = fmt.Sprintf("%s. Waited %s (timeouts.%s)", strings.TrimSuffix(blocker.Reason, "."), limit, name)
	return &blocker
}

func (p *patience) clock(step plan.Step, now time.Time) *clock {
	key := waitKind{step.Kind, step.Blocked.Patience}
	if p.waits[step.Who] == nil {
		p.waits[step.Who] = map[waitKind]*clock{}
	}
	if p.waits[step.Who][key] == nil {
		p.waits[step.Who][key] = &clock{since: now, lastSeen: now}
	}
	return p.waits[step.Who][key]
}

func (p *patience) limit(kind plan.Patience) (name string, limit time.Duration) {
	switch kind {
	case plan.ReachTimeout:
		return "reach", p.timeouts.Reach
	case plan.BootTimeout:
		return "boot", p.timeouts.Boot
	}
	return "health", p.timeouts.Health
}

// mayStart holds back a step that has just failed, or that has just succeeded
// and whose effect may not show yet.
func (p *patience) mayStart(step plan.Step, now time.Time) bool {
	if failed := p.retrying(step); failed != nil && now.Before(failed.next) {
		return false
	}
	done := p.repeats[sameStep{step.Who, step.Text}]
	return now.Sub(done.last) >= time.Duration(done.count)*time.Second
}

func (p *patience) retrying(step plan.Step) *retry {
	if failed := p.retries[step.Who]; failed != nil && failed.kind == step.Kind {
		return failed
	}
	return nil
}

func (p *patience) stepSucceeded(step plan.Step, now time.Time) {
	delete(p.waits, step.Who)
	delete(p.retries, step.Who)
	key := sameStep{step.Who, step.Text}
	p.repeats[key] = repeat{p.repeats[key].count + 1, now}
}

// stepFailed lets the step be planned again from a new look, since a call whose
// reply was lost may have worked, unless its error is final or has lasted too long.
func (p *patience) stepFailed(step plan.Step, err error, progress plan.Progress, now time.Time) {
	fail := func(reason, remedy string) {
		step.Blocked = &plan.Blocker{Patience: plan.Stuck, Reason: reason, Remedy: remedy}
		progress.Failed[step.Who] = step
	}
	var final *finalError
	var rejected *talos.RejectedError
	switch {
	case errors.As(err, &final):
		fail(final.reason, final.remedy)
		return
	case errors.As(err, &rejected), kube.Rejected(err):
		fail(err.Error(), "")
		return
	}
	failed := p.retrying(step)
	if failed == nil {
		failed = &retry{kind: step.Kind, since: now}
		p.retries[step.Who] = failed
	}
	failed.backoff = min(max(2*failed.backoff, time.Second), longestBackoff)
	failed.reason, failed.next = explain(err), now.Add(failed.backoff)
	if name, limit := p.limit(retryPatience(step.Kind)); now.Sub(failed.since) >= limit {
		fail(fmt.Sprintf("%s. Tried for %s (timeouts.%s)", failed.reason, limit, name), "")
	}
}

func retryPatience(kind plan.Kind) plan.Patience {
	switch kind {
	case plan.Bootstrap:
		return plan.BootTimeout
	case plan.Configure, plan.Claim, plan.Apply, plan.Try, plan.Stage, plan.Reboot, plan.Upgrade, plan.Reset:
		return plan.ReachTimeout
	}
	return plan.HealthTimeout
}
