package plan

import (
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Finished is a step that succeeded in this run.
type Finished struct {
	Step
	At time.Time
}

// Progress is what the present run has done. It is never saved: after a kill,
// the plan comes from what is observed alone.
type Progress struct {
	// Offline is set if the snapshot was made from the record, for a preview.
	Offline bool
	Running map[Who]Step
	// Sent holds the nodes that were sent a first config, even if the reply was lost.
	Sent map[Who]bool
	// Done holds each node's latest success of each kind.
	Done map[Who]map[Kind]Finished
	// Failed holds the step at which the run gave up on a node.
	Failed map[Who]Step
	// Peak is the best health that each node has shown.
	Peak map[string]cluster.Level
	// Recovered is since when each node has had the health that is required of it.
	Recovered map[string]time.Time
	// KubeletDown is since when each look has found a node's kubelet unhealthy.
	KubeletDown map[string]time.Time
}

// NewProgress is the Progress of a run that has yet to begin.
func NewProgress() Progress {
	return Progress{
		Running: map[Who]Step{}, Sent: map[Who]bool{}, Done: map[Who]map[Kind]Finished{}, Failed: map[Who]Step{},
		Peak: map[string]cluster.Level{}, Recovered: map[string]time.Time{}, KubeletDown: map[string]time.Time{},
	}
}

// Start notes that a step is under way.
func (p Progress) Start(step Step) {
	if p.Running[step.Who] = step; step.Kind == Configure {
		p.Sent[step.Who] = true
	}
}

// Succeed notes that a step has ended well.
func (p Progress) Succeed(step Step, at time.Time) {
	if p.Done[step.Who] == nil {
		p.Done[step.Who] = map[Kind]Finished{}
	}
	p.Done[step.Who][step.Kind] = Finished{step, at}
}

// GiveUp notes that the run does nothing more for a step's node.
func (p Progress) GiveUp(step Step, reason, remedy string) {
	step.ready, step.Blocked = false, Blocker{Fatal, reason, remedy}
	p.Failed[step.Who] = step
}

func (p Progress) has(who Who, kind Kind) bool { return p.Done[who][kind].Kind == kind }

func (p Progress) failed(who Who) bool { return p.Failed[who].Kind != "" }

func (p Progress) busy(who Who) bool { return p.Running[who].Kind != "" }
