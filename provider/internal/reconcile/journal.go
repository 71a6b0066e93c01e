package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/deadline"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// heartbeat is how often an unchanged status is repeated, for logs that end a
// silent job.
const heartbeat = 30 * time.Second

// journal tells the user how a run is going. It is safe for concurrent use.
type journal struct {
	report Reporter

	mu      sync.Mutex
	running map[plan.Who]entry
	done    []string
	warned  map[string]bool
	shown   entry
}

// entry is one part of the status line.
type entry struct {
	text  string
	since time.Time
}

func newJournal(report Reporter) *journal {
	return &journal{report: report, running: map[plan.Who]entry{}, warned: map[string]bool{}}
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
	j.running[step.Who] = entry{step.Text, time.Now()}
}

// note says what a running step is waiting for.
func (j *journal) note(step plan.Step, detail string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if running, ok := j.running[step.Who]; ok {
		j.running[step.Who] = entry{strings.TrimSuffix(step.Text+": "+detail, ": "), running.since}
	}
}

func (j *journal) end(step plan.Step, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.running, step.Who)
	if err == nil && step.Kind != plan.Forget && step.Kind != plan.Uncordon && !step.Kind.OnlyPrepares() {
		j.done = append(j.done, step.Text)
	}
}

// status shows which node waits for what, and since when.
func (j *journal) status(current plan.Plan, progress plan.Progress, deadlines *deadline.Tracker) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var acting, waiting []entry
	for _, running := range j.running {
		acting = append(acting, running)
	}
	slices.SortFunc(acting, func(a, b entry) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.text, b.text)) })
	if current.Refusal != nil {
		waiting = append(waiting, entry{current.Refusal.Reasons[0], deadlines.Stalled()})
	}
	for _, step := range current.Steps {
		_, busy := progress.Running[step.Who]
		if reason, since := deadlines.Waiting(step, time.Now()); reason != "" && !busy {
			waiting = append(waiting, entry{step.Text + ": " + reason, since})
		}
	}
	j.show(statusLine(append(acting, waiting...)))
}

func (j *journal) show(line string) {
	if line != "" && (line != j.shown.text || time.Since(j.shown.since) >= heartbeat) {
		j.shown = entry{line, time.Now()}
		j.report.Status(line)
	}
}

func statusLine(entries []entry) string {
	const most = 3
	var parts []string
	for i, e := range entries {
		if i == most {
			parts = append(parts, fmt.Sprintf("and %d more", len(entries)-most))
			break
		}
		parts = append(parts, fmt.Sprintf("%s (since %s)", e.text, e.since.Format(time.TimeOnly)))
	}
	return strings.Join(parts, " | ")
}

// conclude leaves a lasting account of a run that succeeded.
func (j *journal) conclude() {
	if account := j.account(); account != "" {
		j.report.Info(account)
	}
}

// account lists what was done, or is empty if nothing was.
func (j *journal) account() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return section("Done:", j.done)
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
