package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/deadline"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

// heartbeat is how often an unchanged status is repeated, for logs that end a
// silent job.
const heartbeat = 30 * time.Second

// journal tells the user how a run is going. It is safe for concurrent use.
type journal struct {
	report Reporter

	mu      sync.Mutex
	running map[plan.Who]entry
	done    []act
	count   count
	warned  map[string]bool
	shown   status.Line
	shownAt time.Time
}

// act is what the account says of a step that succeeded.
type act struct{ text, verb, node string }

// entry is one part of the status line.
type entry struct {
	step plan.Step
	// detail is what the step waits for, if that is known.
	detail string
	since  time.Time
}

func (e entry) String() string {
	return withTime(strings.Trim(e.step.Text+": "+e.detail, ": "), e.since)
}

func withTime(text string, since time.Time) string {
	return fmt.Sprintf("%s (since %s)", text, since.Format(time.TimeOnly))
}

func newJournal(report Reporter) *journal {
	return &journal{report: report, running: map[plan.Who]entry{}, count: count{done: map[stepKey]bool{}}, warned: map[string]bool{}}
}

// warn shows each warning once.
func (j *journal) warn(warnings ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, warning := range warnings {
		if warning != "" && !j.warned[warning] {
			j.warned[warning] = true
			j.report.Warn(warning)
		}
	}
}

func (j *journal) begin(step plan.Step) {
	j.warn(step.Warning)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.running[step.Who] = entry{step: step, since: time.Now()}
}

// note says what a running step is waiting for.
func (j *journal) note(step plan.Step, detail string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if running, ok := j.running[step.Who]; ok {
		j.running[step.Who] = entry{step, detail, running.since}
	}
}

func (j *journal) end(step plan.Step, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.running, step.Who)
	if err != nil {
		return
	}
	j.count.succeeded(step)
	if step.Kind.Counts() && !step.Kind.OnlyPrepares() {
		verb, node := inShort(step)
		j.done = append(j.done, act{step.Text, verb, node})
	}
}

// status shows how far the run is, and which node waits for what since when.
func (j *journal) status(current plan.Plan, progress plan.Progress, deadlines *deadline.Tracker) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := slices.SortedFunc(maps.Values(j.running), func(a, b entry) int {
		return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.step.Text, b.step.Text))
	})
	if current.Refusal != nil {
		entries = append(entries, entry{plan.Step{Kind: "wait"}, current.Refusal.Reasons[0], deadlines.Stalled()})
	}
	for _, step := range current.Steps {
		_, busy := progress.Running[step.Who]
		if reason, since := deadlines.Waiting(step, time.Now()); reason != "" && !busy {
			entries = append(entries, entry{step, reason, since})
		}
	}
	if len(entries) == 0 {
		return
	}
	j.count.follow(current.Steps, progress.Running)
	line := statusLine(j.count.String(), entries)
	if entries[0].step.Kind == plan.AwaitHealth {
		line = withRootCause(line, j.count.String(), current.Health)
	}
	j.show(line)
}

// withRootCause makes the short form of a wait for health name the node that is to blame, if one is.
func withRootCause(line status.Line, count string, report health.Report) status.Line {
	if len(report.Findings) > 0 && report.Findings[0].Node != "" {
		line.Step, line.Node, line.Detail = count+": wait for", report.Findings[0].Node, report.Findings[0].Message
	}
	return line
}

func (j *journal) show(line status.Line) {
	if line != j.shown || time.Since(j.shownAt) >= heartbeat {
		j.shown, j.shownAt = line, time.Now()
		j.report.Show(line)
	}
}

// finish shows a last status, unless there was no other.
func (j *journal) finish(line status.Line) {
	if !j.shownAt.IsZero() {
		j.show(line)
	}
}

// statusLine has the first entry in its short form.
func statusLine(count string, entries []entry) status.Line {
	const most = 3
	var parts []string
	for i, e := range entries {
		if i == most {
			parts = append(parts, fmt.Sprintf("and %d more", len(entries)-most))
			break
		}
		parts = append(parts, e.String())
	}
	first := entries[0]
	verb, node := inShort(first.step)
	rest := strings.TrimLeft(strings.TrimPrefix(first.step.Text, verb+" "+node), ", ")
	return status.Line{Step: count + ": " + verb, Node: node, Detail: cmp.Or(first.detail, rest), Text: count + ": " + strings.Join(parts, " | ")}
}

// closeCount says that every step is done. What follows is not counted.
func (j *journal) closeCount() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.count.close()
}

// conclude leaves a lasting account of a run that succeeded.
func (j *journal) conclude() {
	j.closeCount()
	j.finish(status.Of(j.count.String()+": done", ""))
	if account := j.account(); account != "" {
		j.report.Info(account)
	}
}

// account lists what was done, or is empty if nothing was. Pulumi leaves the first
// line of a message on the resource's row, so that line has to stand alone.
func (j *journal) account() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.done) == 1 {
		return "Done: " + j.done[0].text
	}
	var texts, verbs []string
	nodes := map[string]map[string]bool{}
	for _, done := range j.done {
		if texts = append(texts, done.text); nodes[done.verb] == nil {
			verbs, nodes[done.verb] = append(verbs, done.verb), map[string]bool{}
		}
		if done.node != "" {
			nodes[done.verb][done.node] = true
		}
	}
	for i, verb := range verbs {
		if n := len(nodes[verb]); n > 0 {
			verbs[i] += " " + health.Count(n, "node")
		}
	}
	return section("Done: "+health.ShortList(verbs), texts)
}

// section lists some lines under a title, up to as many as a reader takes in.
func section(title string, lines []string) string {
	const most = 40
	if len(lines) == 0 {
		return ""
	}
	if len(lines) > most {
		lines = append(slices.Clone(lines[:most]), fmt.Sprintf("and %d more", len(lines)-most))
	}
	return title + "\n  " + strings.Join(lines, "\n  ")
}
