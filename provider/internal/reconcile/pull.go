package reconcile

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

const pullRemedy = "Check that the image exists for this version and schematic, and that the node can reach its registry and has its credentials."

// pullAll fetches the images of a Pull. If it is cut short, the next has to fetch only the rest.
func (e *executor) pullAll(ctx context.Context, step plan.Step) error {
	for _, image := range step.Images {
		if err := e.pullImage(ctx, step, image); err != nil {
			return err
		}
	}
	return nil
}

// pull fetches the step's installer, so that a bad image costs no downtime. As a
// rule the node holds it already, but Talos drops an unused image after an hour.
func (e *executor) pull(ctx context.Context, step plan.Step) error {
	return e.pullImage(ctx, step, cluster.NodeImage{Reference: step.Image})
}

func (e *executor) pullImage(ctx context.Context, step plan.Step, image cluster.NodeImage) error {
	quote, limit, began := e.quoting(step), e.job.Spec.Timeouts.Boot, time.Now()
	// The reference is the present program's, whose secrets are known.
	pulling := "pulling " + e.connector.Secrets.Line(image.Reference) + ": "
	var last atomic.Pointer[string]
	report := func(words string) {
		last.Store(&words)
		e.journal.note(step, pulling+quote(words))
	}
	report("starting")
	defer e.journal.note(step, "")

	err := e.callWithin(ctx, limit, step.Machine, func(ctx context.Context, c *talos.Client) error {
		return c.Pull(ctx, step.Machine.Talos, image, report)
	})
	switch rejected := new(talos.RejectedError); {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.As(err, &rejected):
		return &finalError{quote(rejected.Reason), pullRemedy}
	case time.Since(began) >= limit:
		return &finalError{fmt.Sprintf("it is still %s. Waited %s (timeouts.boot)", pulling+quote(*last.Load()), limit),
			"Check that the node can reach the registry. For a slow one, raise timeouts.boot."}
	}
	return errors.New(quote(talos.Explain(err)))
}

// quoting makes what the step's machine says fit for a message.
func (e *executor) quoting(step plan.Step) func(string) string {
	return e.connector.Quoter(step.Machine.Config)
}
