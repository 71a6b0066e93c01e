package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/checks"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

// recheckAfter spares the API server a list at every look of a long wait. Only a
// failure is ever reused, so no step starts on an old result.
const recheckAfter = 2 * time.Second

// checker reads the user's checks, for a rollout and for ClusterHealth alike.
type checker struct {
	checks []cluster.Check
	kube   func() (*kube.Client, error)

	last   []cluster.CheckResult
	lastAt time.Time
}

// read gives a result for each check. since is by our clock, and zero if any status will do.
func (c *checker) read(ctx context.Context, since time.Time) []cluster.CheckResult {
	if time.Since(c.lastAt) < recheckAfter && slices.ContainsFunc(c.last, func(r cluster.CheckResult) bool { return !r.Holds() }) {
		return c.last
	}
	ctx, cancel := context.WithTimeout(ctx, observe.ProbeDeadline)
	defer cancel()
	results := make([]cluster.CheckResult, len(c.checks))
	var reading sync.WaitGroup
	for i, check := range c.checks {
		reading.Go(func() {
			if bug := safely.Call(func() error { results[i] = c.readOne(ctx, check, since); return nil }); bug != nil {
				results[i] = checks.Unmet(check, bug.Error())
			}
		})
	}
	reading.Wait()
	c.last, c.lastAt = results, time.Now()
	return results
}

func (c *checker) readOne(ctx context.Context, check cluster.Check, since time.Time) cluster.CheckResult {
	client, err := c.kube()
	if err != nil {
		return checks.Unmet(check, err.Error())
	}
	objects, err := client.Select(ctx, check)
	switch {
	case errors.Is(err, kube.ErrUnknownAPI):
		return checks.Undefined(check, "apiVersion", fmt.Sprintf("the cluster does not serve %s, so it has no kind %s", check.APIVersion, check.Kind))
	case errors.Is(err, kube.ErrUnknownKind):
		return checks.Undefined(check, "kind", fmt.Sprintf("the cluster has no kind %s to list in %s", check.Kind, check.APIVersion))
	case errors.Is(err, kube.ErrClusterScoped):
		return checks.Faulty(check, "namespace", fmt.Sprintf("a %s is in no namespace; leave it out", check.Kind))
	case err != nil:
		return checks.Unmet(check, fmt.Sprintf("%s cannot be listed (%s)", check.Kind, kube.Explain(err)))
	case since.IsZero():
		return checks.Judge(check, objects, time.Unix(0, 0))
	}
	return checks.Judge(check, objects, client.ServerTime(since))
}

// readChecks adds the checks to the latest look, if the plan turns on them. It
// follows the look at the nodes, so it is never older than the news that one is back.
// Each run also reads them once at its start, to find a mistake before any change.
func (r *run) readChecks(ctx context.Context) {
	r.snapshot.Checks = nil
	if len(r.checker.checks) == 0 || r.goal.Destroy || !r.snapshot.Kubernetes.Listed {
		return
	}
	if r.progress.Checks.Wanted || r.checker.lastAt.IsZero() {
		r.snapshot.Checks = r.checker.read(ctx, cmp.Or(r.progress.Checks.Since, r.snapshot.Now))
	}
}

// withChecks counts the checks of a ClusterHealth into the report of its latest look.
func (w *watch) withChecks(ctx context.Context, report health.Report, since time.Time) health.Report {
	if len(w.checker.checks) == 0 {
		return report
	}
	_, err := w.observer.Kube()
	return report.WithChecks(w.checker.read(ctx, since), err == nil)
}

// ChecksWait holds back the removal of a node that no plan covers, as rollout.checks hold back the others.
type ChecksWait struct {
	Checks []cluster.Check
	// Timeout is timeouts.health, and Settle how long the checks must hold at every look.
	Timeout, Settle time.Duration
	// Client is asked before each look, since the API server may be another by then.
	Client   func() (*kube.Client, error)
	Progress func(problem string)
}

// Run returns once every check has held for Settle. Their since is the time of the call.
func (w ChecksWait) Run(ctx context.Context) error {
	c, began := checker{checks: w.Checks}, time.Now()
	var heldSince time.Time
	for {
		client, err := w.Client()
		c.kube = func() (*kube.Client, error) { return client, err }
		results := c.read(ctx, began)
		if i := slices.IndexFunc(results, func(r cluster.CheckResult) bool { return !r.Holds() }); i >= 0 {
			heldSince = time.Time{}
			w.Progress(results[i].Problem)
		} else if heldSince = cmp.Or(heldSince, time.Now()); time.Since(heldSince) >= w.Settle {
			return nil
		}
		if err := cmp.Or(ctx.Err(), c.overdue(time.Since(began), w.Timeout, "timeouts.health")); err != nil {
			return err
		}
		_ = pause.For(ctx, min(time.Second, w.Settle)) // The next look notices an interruption.
	}
}

// overdue names the first check that cannot hold, or has failed for as long as it may.
// One whose kind the cluster lacks gets that time, since an operator may be about to define it.
func (c *checker) overdue(waited, fallback time.Duration, fallbackInput string) error {
	for i, result := range c.last {
		if result.Faulty && !result.Undefined {
			return errors.New(result.Problem)
		}
		check := c.checks[i]
		limit, input := check.Timeout, check.Path+".timeout"
		if limit == 0 {
			limit, input = fallback, fallbackInput
		}
		if !result.Holds() && waited >= limit {
			return fmt.Errorf("%s. Waited %s (%s)", result.Problem, limit, input)
		}
	}
	return nil
}
