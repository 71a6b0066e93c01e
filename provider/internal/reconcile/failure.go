package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// finalError ends a step that would fail the same way again.
type finalError struct{ reason, remedy string }

func (e *finalError) Error() string { return e.reason }

func explain(err error) string {
	if request := new(url.Error); errors.As(err, &request) {
		return "the Kubernetes API failed: " + kube.Explain(err)
	}
	return talos.Explain(err)
}

// stepFailed gives up on a node whose step would fail the same way again.
func (r *run) stepFailed(step plan.Step, err error, now time.Time) {
	var final *finalError
	var rejected *talos.RejectedError
	switch {
	case errors.As(err, &final):
		r.progress.GiveUp(step, final.reason, final.remedy)
	case errors.As(err, &rejected), kube.Rejected(err):
		r.progress.GiveUp(step, err.Error(), "")
	default:
		r.deadlines.Failed(step, explain(err), r.progress, now)
	}
}

func (r *run) refused() error {
	return errors.New(paragraphs(strings.Join(r.plan.Refusal.Reasons, "\n"), r.standing()))
}

func (r *run) interrupted(ctx context.Context) error {
	return fmt.Errorf("interrupted (%w)\n\n%s", ctx.Err(), r.standing())
}

// failed says where the run is stuck and why, what it did, and what to do next.
func (r *run) failed() error {
	stuck := slices.SortedFunc(maps.Values(r.progress.Failed), func(a, b plan.Step) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Who.Name, b.Who.Name))
	})
	var causes, remedies, left []string
	for _, step := range stuck {
		if causes = append(causes, cause(step)); step.Blocked.Remedy != "" && !slices.Contains(remedies, step.Blocked.Remedy) {
			remedies = append(remedies, step.Blocked.Remedy)
		}
	}
	for _, step := range r.plan.Work() {
		if len(stuck) == 0 && !step.Ready() {
			step.Text += " (" + step.Blocked.Reason + ")"
		}
		if step.Kind != plan.Forget && !step.Kind.OnlyPrepares() {
			left = append(left, step.Text)
		}
	}
	headline := "no step could start for " + r.goal.Spec.Timeouts.Health.String() + " (timeouts.health)."
	if len(causes) == 1 {
		headline = causes[0]
	} else if len(causes) > 1 {
		headline = section(fmt.Sprintf("%s are stuck:", health.Count(len(causes), "step")), causes)
	}
	findings := ""
	if report := r.plan.Health; !r.goal.Destroy && report.Status != health.True && (r.record.Bootstrapped || r.progress.Founded()) {
		if findings = "Health:\n" + report.Evidence(); len(remedies) == 0 && report.Remedy() != "" {
			remedies = append(remedies, report.Remedy())
		}
	}
	return errors.New(paragraphs(headline, findings, strings.Join(remedies, "\n"), section("Not done:", left), r.standing()))
}

func cause(step plan.Step) string {
	reason := strings.TrimSuffix(step.Blocked.Reason, ".") + "."
	switch step.Kind {
	case plan.Await:
		return step.Who.Name + ": " + reason
	case plan.AwaitHealth:
		return "the cluster is not healthy: " + reason
	}
	return "cannot " + step.Text + ": " + reason
}

// taken reports whether a declared machine is configured, and not by this resource.
func (r *run) taken() bool {
	for _, node := range r.goal.Spec.Nodes {
		machine := r.snapshot.At(node.Address)
		if machine.Presence == cluster.Foreign || machine.Config != nil && machine.Config.Mark.Owner != "" && !r.record.Owns(machine.Config.Mark) {
			return true
		}
	}
	return false
}

// standing says what the run has left behind.
func (r *run) standing() string {
	switch {
	case !r.changed && r.goal.Destroy:
		// Pulumi has by now deleted whatever depends on the cluster.
		return "No machine was changed."
	case !r.changed && r.executor.job.InCloud:
		return "No node was changed. Whatever this update did in the cloud stays, and is in state."
	case !r.changed:
		return "Nothing was changed."
	}
	command := "up"
	if r.goal.Destroy {
		command = "destroy"
	}
	return paragraphs(r.journal.account(), "Run `pulumi "+command+"` again to go on from here.")
}

func paragraphs(texts ...string) string {
	for i, text := range texts {
		texts[i] = strings.TrimRight(text, "\n")
	}
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
