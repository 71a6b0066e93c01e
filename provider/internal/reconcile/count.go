package reconcile

import (
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// count says how far a run has come. No plan is kept, so the total is the steps
// that are done plus those of the latest plan. It grows when a look finds more
// work, and neither number ever falls.
type count struct {
	// done holds a step that had to be repeated only once.
	done      map[stepKey]bool
	at, total int
	// closed is set once all that is left is to note that the work is over.
	closed bool
}

type stepKey struct {
	who  plan.Who
	kind plan.Kind
	text string
}

func keyOf(step plan.Step) stepKey { return stepKey{step.Who, step.Kind, step.Text} }

func (c *count) succeeded(step plan.Step) {
	if step.Kind.Counts() {
		c.done[keyOf(step)] = true
	}
}

// follow moves the count on to a new plan.
func (c *count) follow(steps []plan.Step, running map[plan.Who]plan.Step) {
	if c.closed {
		return
	}
	left, recovering, listed := 0, map[plan.Who]bool{}, map[plan.Who]bool{}
	for _, step := range steps {
		switch {
		case step.Kind == plan.Await || step.Kind == plan.Uncordon && !step.Queued():
			recovering[step.Who] = true
		case step.Kind.Counts() && !c.done[keyOf(step)]:
			left++
			listed[step.Who] = listed[step.Who] || running[step.Who].Kind == step.Kind
		}
	}
	// A step leaves the plan once its effect shows, which may be before its call returns.
	for who, step := range running {
		if step.Kind.Counts() && !listed[who] && !c.done[keyOf(step)] {
			left++
		}
	}
	// Talos replies before it acts, so a node's last step is over only when the node is back.
	over := len(c.done)
	for key := range c.done {
		if recovering[key.who] {
			over--
			delete(recovering, key.who)
		}
	}
	c.total = max(c.total, len(c.done)+left, 1)
	c.at = min(max(c.at, over+1), c.total)
}

// close is for a plan that is empty. Any step that was counted and not done proved needless.
func (c *count) close() { c.at, c.closed = c.total, true }

func (c *count) String() string { return fmt.Sprintf("%d of %d", c.at, c.total) }

// inShort words a step as a verb, and the node that follows it if the step has one.
func inShort(step plan.Step) (verb, node string) {
	if step.Role != "" || !step.Who.Former.IsZero() || step.Kind == plan.Await {
		node = step.Who.Name
	}
	return step.Kind.Verb(), node
}
