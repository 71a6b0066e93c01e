package reconcile

import (
	"cmp"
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

// counts reports whether a kind is a step of its own. The others lead up to one or finish it.
func counts(kind plan.Kind) bool {
	return kind != plan.Await && kind != plan.Uncordon && kind != plan.Forget && kind != plan.DryRun
}

func (c *count) succeeded(step plan.Step) {
	if counts(step.Kind) {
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
		case counts(step.Kind) && !c.done[keyOf(step)]:
			left++
			listed[step.Who] = listed[step.Who] || running[step.Who].Kind == step.Kind
		}
	}
	// A step leaves the plan once its effect shows, which may be before its call returns.
	for who, step := range running {
		if counts(step.Kind) && !listed[who] && !c.done[keyOf(step)] {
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

// verbs has the kinds whose own name does not read well before that of a node.
var verbs = map[plan.Kind]string{
	plan.Await: "wait for", plan.AwaitHealth: "wait for health", plan.Bootstrap: "bootstrap etcd on", plan.Claim: "mark",
	plan.Apply: "reconfigure", plan.Try: "reconfigure", plan.Stage: "stage a config on", plan.Rejoin: "reboot", plan.DryRun: "dry run on",
	plan.Pull: "pull images on", plan.Install: "install Talos on", plan.LeaveEtcd: "leave etcd on", plan.RemoveMember: "remove the member of",
	plan.Compact: "compact etcd on", plan.Disarm: "clear etcd's alarm", plan.WipeEtcd: "wipe etcd on", plan.Recover: "restore etcd on",
	plan.RestartKubelet: "restart the kubelet of", plan.SpendRestore: "end the restore", plan.EndResize: "end the resize of",
	plan.DeleteNode: "delete the Node of",
}

// inShort words a step as a verb, and the node that follows it if the step has one.
func inShort(step plan.Step) (verb, node string) {
	if step.Role != "" || !step.Who.Former.IsZero() || step.Kind == plan.Await {
		node = step.Who.Name
	}
	return cmp.Or(verbs[step.Kind], string(step.Kind)), node
}
