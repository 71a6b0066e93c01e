package plan_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan/oracle"
)

var compared atomic.Int64

func oldGoal(g plan.Goal) oracle.Goal {
	return oracle.Goal{Spec: g.Spec, Configs: g.Configs, DefaultName: g.DefaultName, Former: g.Former, Destroy: g.Destroy}
}

func oldStep(s plan.Step) oracle.Step {
	old := oracle.Step{
		Kind: oracle.Kind(s.Kind), Who: oracle.Who(s.Who), Role: s.Role, Text: s.Text, Warning: s.Warning, Machine: s.Machine, KubeNode: s.KubeNode,
		Config: s.Config, Mark: s.Mark, Change: s.Change, Renames: s.Renames, First: s.First, Settle: s.Settle, Image: s.Image, Installed: s.Installed,
		MemberID: s.MemberID, Evict: s.Evict, Graceful: s.Graceful, ChangeID: s.ChangeID, Begin: s.Begin, Finish: s.Finish,
	}
	switch s.Kind {
	case plan.Rejoin:
		old.Kind, old.Change.Harmless = oracle.Reboot, true
	case plan.Backup:
		old.ChangeID = s.Occasion
	case plan.LeaveEtcd:
		old.MemberID = 0
	}
	if !s.Ready() {
		old.Blocked = &oracle.Blocker{Timeout: oracle.Timeout(s.Blocked.Timeout), Reason: s.Blocked.Reason, Remedy: s.Blocked.Remedy}
	}
	return old
}

func oldProgress(p plan.Progress) oracle.Progress {
	old := oracle.NewProgress()
	old.Peak, old.Recovered, old.KubeletDown = maps.Clone(p.Peak), maps.Clone(p.Recovered), maps.Clone(p.KubeletDown)
	for who, step := range p.Running {
		old.Running[oracle.Who(who)] = oldStep(step)
	}
	for who, step := range p.Failed {
		old.Failed[oracle.Who(who)] = oldStep(step)
	}
	for who, sent := range p.Sent {
		old.Sent[oracle.Who(who)] = sent
	}
	for _, kinds := range p.Done {
		for _, done := range slices.SortedFunc(maps.Values(kinds), func(a, b plan.Finished) int { return a.At.Compare(b.At) }) {
			old.Succeed(oldStep(done.Step), done.At)
		}
	}
	return old
}

// digest has all that a run can tell of a step. Why a step is queued is only wording.
func digest(s oracle.Step, record cluster.Record) string {
	text := fmt.Sprint(s.Kind, " ", s.Who, " ", s.Role, " ", s.Text, " ", s.Change, s.Settle)
	switch {
	case s.Blocked != nil && s.Blocked.Timeout == oracle.Queued:
		return text + " QUEUED"
	case s.Blocked != nil:
		return fmt.Sprint(text, " ", *s.Blocked)
	}
	record, hash := record.Clone(), ""
	if s.Config != nil {
		hash = s.Config.Hash
	}
	for _, note := range []func(*cluster.Record){s.Begin, s.Finish} {
		if note != nil {
			note(&record)
		}
		encoded, _ := record.Encode()
		hash += " " + cluster.Digest(encoded)
	}
	if s.Machine != nil {
		hash += " " + s.Machine.Address.String()
	}
	return fmt.Sprint(text, " READY ", hash, s.Warning, s.KubeNode.Name, s.Mark, s.Renames, s.First, s.Image, s.Installed, s.MemberID, s.Evict, s.Graceful, s.ChangeID)
}

func agree(old oracle.Plan, now plan.Plan, record cluster.Record) {
	compared.Add(1)
	// The new planner may also list the wait for a joiner that is running a step. It is queued, and so has no effect.
	old.Steps = slices.DeleteFunc(slices.Clone(old.Steps), func(s oracle.Step) bool {
		return strings.HasSuffix(s.Text, " to join") && s.Blocked.Reason == "an earlier step comes first"
	})
	now.Steps = slices.DeleteFunc(slices.Clone(now.Steps), func(s plan.Step) bool {
		return strings.HasSuffix(s.Text, " to join") && s.Blocked.Reason == "an earlier step comes first"
	})
	was := []string{fmt.Sprint(old.Refusal, old.Warnings, old.Pins, old.FinalPins)}
	is := []string{fmt.Sprint(now.Refusal, now.Warnings, now.Pins, now.FinalPins)}
	for _, step := range old.Steps {
		was = append(was, digest(step, record))
	}
	for _, step := range now.Steps {
		is = append(is, digest(oldStep(step), record))
	}
	if slices.Equal(was, is) {
		return
	}
	mark := func(lines, others []string, reason func(int) string) string {
		var text strings.Builder
		for i, line := range lines {
			fmt.Fprintf(&text, "%s %.230s %s\n", map[bool]string{true: " ", false: "*"}[slices.Contains(others, line)], line, reason(i-1))
		}
		return text.String()
	}
	panic("the planners differ\nOLD\n" + mark(was, is, func(i int) string {
		if i < 0 || old.Steps[i].Blocked == nil {
			return ""
		}
		return old.Steps[i].Blocked.Reason
	}) + "NEW\n" + mark(is, was, func(i int) string {
		if i < 0 {
			return ""
		}
		return now.Steps[i].Blocked.Reason
	}) + "END")
}

func (r *run) compareWithOracle() {
	agree(oracle.Make(oldGoal(r.goal), r.record, r.snapshot, oldProgress(r.progress)), r.plan, r.record)
}

func (r *run) compareLearning() (after func()) {
	var want cluster.Record
	if r.goal.Destroy {
		want, _ = oracle.Observe(oldGoal(r.goal), r.record, r.snapshot)
	} else {
		want = oracle.Learn(oldGoal(r.goal), r.record, r.snapshot, oldProgress(r.progress))
	}
	return func() {
		if !reflect.DeepEqual(want, r.record) {
			panic(fmt.Sprintf("the planners differ in what they learn\n%+v\n%+v\nEND", want, r.record))
		}
	}
}

func forecastBoth(goal plan.Goal, previous *plan.Goal, record cluster.Record) plan.Plan {
	var before *oracle.Goal
	if previous != nil {
		before = new(oldGoal(*previous))
	}
	now := plan.Forecast(goal, previous, record)
	agree(oracle.Forecast(oldGoal(goal), before, record), now, record)
	return now
}
