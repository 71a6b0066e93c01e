// Package deadline keeps the time of one run: how long each blocker has lasted,
// when a failed step is tried again, and when the run gives up. It is pure, so
// the planner's stories and histories run on the same code as an update.
package deadline

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

const (
	// SecondLook is how long a refusal that may be a passing state, such as an
	// election, is looked at again before it stands.
	SecondLook = plan.SecondLook
	// mostRepeats bounds how often one step may succeed and be needed again.
	mostRepeats    = 5
	longestBackoff = 8 * time.Second
)

// Tracker keeps the deadline of every wait and every retry of one run.
type Tracker struct {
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
	kind    plan.Kind
	timeout plan.Timeout
	limit   plan.Limit
}

// clock adds up the time for which a blocker was seen, so one that comes and
// goes still runs out, and time spent in a queue does not count against it.
type clock struct {
	since time.Time
	spent time.Duration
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

// New is the Tracker of a run that has yet to begin.
func New(timeouts cluster.Timeouts) *Tracker {
	return &Tracker{
		timeouts: timeouts, reprieves: map[plan.Who]int{},
		waits: map[plan.Who]map[waitKind]*clock{}, retries: map[plan.Who]*retry{}, repeats: map[sameStep]repeat{},
	}
}

// Verdict is what a run does with a plan.
type Verdict int

// The verdicts.
const (
	CarryOn Verdict = iota
	// Reconsider means that the nodes which were given up on have changed.
	Reconsider
	Refuse
	GiveUp
)

// Judge moves the clocks on, and marks in progress the nodes whose time is up.
func (t *Tracker) Judge(current plan.Plan, progress plan.Progress, now time.Time) Verdict {
	defer func() { t.lastLook = now }()
	idle := len(progress.Running) == 0
	if current.Refusal != nil {
		if t.stall(now) >= t.refusalLimit(current.Refusal, progress) && idle {
			return Refuse
		}
		return CarryOn
	}

	changed, moving := false, !idle
	awaited := map[plan.Who]bool{}
	for _, step := range current.Steps {
		awaited[step.Who] = awaited[step.Who] || step.Kind == plan.Await
		if step.Queued() {
			continue
		}
		moving = true
		if blocker := t.exhausted(step, now); blocker != nil {
			step.Blocked = *blocker
			progress.Failed[step.Who], changed = step, true
		}
	}
	// A node that comes up late is worked on after all.
	maps.DeleteFunc(progress.Failed, func(who plan.Who, step plan.Step) bool {
		late := step.Kind == plan.Await && step.Blocked.Timeout != plan.Fatal && !awaited[who] && t.reprieves[who] < mostRepeats
		if late {
			changed = true
			t.reprieves[who]++
		}
		return late
	})
	switch {
	case changed:
		return Reconsider
	case moving:
		t.stalled = time.Time{}
	case len(current.Steps) > 0 && len(progress.Failed) > 0, t.stall(now) > t.timeouts.Health:
		return GiveUp
	}
	return CarryOn
}

func (t *Tracker) stall(now time.Time) time.Duration {
	if t.stalled.IsZero() {
		t.stalled = now
	}
	return now.Sub(t.stalled)
}

func (t *Tracker) refusalLimit(refusal *plan.Refusal, progress plan.Progress) time.Duration {
	switch begun := len(progress.Done) > 0; {
	case begun && refusal.Transient:
		return t.timeouts.Health
	case begun || refusal.Transient:
		return SecondLook
	}
	return 0
}

// exhausted returns the blocker at which the run gives up on a step, if it must.
func (t *Tracker) exhausted(step plan.Step, now time.Time) *plan.Blocker {
	if step.Ready() {
		if count := t.repeats[sameStep{step.Who, step.Text}].count; count >= mostRepeats {
			return &plan.Blocker{Timeout: plan.Fatal, Reason: fmt.Sprintf("it was done %d times and did not last", count),
				Remedy: "Find what else is changing the node, and stop it."}
		}
		return nil
	}
	w := t.clock(step, now)
	if w.since.Before(now) {
		w.spent += now.Sub(t.lastLook)
	}
	blocker := step.Blocked
	if blocker.Timeout == plan.Fatal {
		return &blocker
	}
	name, limit := t.limit(blocker.Timeout)
	if name = "timeouts." + name; step.Limit.Length > 0 {
		name, limit = step.Limit.Input, step.Limit.Length
	}
	if blocker.Timeout == plan.Delay || w.spent < limit {
		return nil
	}
	blocker.Reason = fmt.Sprintf("%s. Waited %s (%s)", strings.TrimSuffix(blocker.Reason, "."), limit, name)
	return &blocker
}

func (t *Tracker) clock(step plan.Step, now time.Time) *clock {
	key := waitKind{step.Kind, step.Blocked.Timeout, step.Limit}
	if t.waits[step.Who] == nil {
		t.waits[step.Who] = map[waitKind]*clock{}
	}
	if t.waits[step.Who][key] == nil {
		t.waits[step.Who][key] = &clock{since: now}
	}
	return t.waits[step.Who][key]
}

func (t *Tracker) limit(kind plan.Timeout) (name string, limit time.Duration) {
	switch kind {
	case plan.ReachTimeout:
		return "reach", t.timeouts.Reach
	case plan.BootTimeout:
		return "boot", t.timeouts.Boot
	}
	return "health", t.timeouts.Health
}

// MayStart holds back a step that has just failed, or that has just succeeded
// and whose effect may not show yet.
func (t *Tracker) MayStart(step plan.Step, now time.Time) bool {
	if failed := t.retrying(step); failed != nil && now.Before(failed.next) {
		return false
	}
	done := t.repeats[sameStep{step.Who, step.Text}]
	return now.Sub(done.last) >= time.Duration(done.count)*time.Second
}

func (t *Tracker) retrying(step plan.Step) *retry {
	if failed := t.retries[step.Who]; failed != nil && failed.kind == step.Kind {
		return failed
	}
	return nil
}

// Succeeded starts the clocks of the step's node afresh.
func (t *Tracker) Succeeded(step plan.Step, now time.Time) {
	delete(t.waits, step.Who)
	delete(t.retries, step.Who)
	key := sameStep{step.Who, step.Text}
	t.repeats[key] = repeat{t.repeats[key].count + 1, now}
}

// Failed lets the step be planned again from a new look, since a call whose reply
// was lost may have worked, unless it has been failing for too long.
func (t *Tracker) Failed(step plan.Step, reason string, progress plan.Progress, now time.Time) {
	failed := t.retrying(step)
	if failed == nil {
		failed = &retry{kind: step.Kind, since: now}
		t.retries[step.Who] = failed
	}
	failed.backoff = min(max(2*failed.backoff, time.Second), longestBackoff)
	failed.reason, failed.next = reason, now.Add(failed.backoff)
	if name, limit := t.limit(step.Kind.Retry()); now.Sub(failed.since) >= limit {
		progress.GiveUp(step, fmt.Sprintf("%s. Tried for %s (timeouts.%s)", failed.reason, limit, name), "")
	}
}

// Stalled is since when nothing could be done, or zero.
func (t *Tracker) Stalled() time.Time { return t.stalled }

// Waiting says what a step that is not running waits for, and since when. The
// reason is empty if it is ready, or only queued.
func (t *Tracker) Waiting(step plan.Step, now time.Time) (reason string, since time.Time) {
	if failed := t.retrying(step); failed != nil && step.Ready() {
		return failed.reason, failed.since
	}
	if step.Ready() || step.Queued() {
		return "", time.Time{}
	}
	return step.Blocked.Reason, t.clock(step, now).since
}
