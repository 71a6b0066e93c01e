package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// installerPoll is the pause between two questions to an installer that runs unattended.
const installerPoll = 2 * time.Second

// install marks the machine before the installer runs, so that a later run can
// take the upgrade back, and again afterwards, so that none installs it twice: a
// second run would overwrite the version that Talos falls back on. If it finds
// only the first mark, it asks the machine how that install ended.
func (e *executor) install(ctx context.Context, step plan.Step) error {
	mark := func(install string) error {
		marked := step
		marked.Mark.Install = install
		return e.apply(ctx, marked)
	}
	switch outcome, err := e.earlierInstall(ctx, step); {
	case err != nil:
		return err
	case step.Installed == "":
		// To install the running version twice costs nothing, so that rests on no log.
	case outcome == talos.Installed:
		return mark(step.Installed)
	case outcome == talos.InstallForgotten:
		// A needless reboot can be made good, and a lost fallback cannot.
		e.journal.warn(fmt.Sprintf("%s no longer shows how the install of an earlier update ended. A second one could overwrite the version to fall back on, "+
			"so it is only rebooted. If it comes back on Talos %s, run `pulumi up` again.", step.Who.Name, step.Machine.Talos))
		return mark(step.Installed)
	}

	if err := e.pull(ctx, step); err != nil {
		return err
	}
	if err := mark(step.Mark.Install); err != nil {
		return err
	}
	err := e.callWithin(ctx, e.job.Spec.Timeouts.Boot, step.Machine, func(ctx context.Context, c *talos.Client) error {
		return c.Install(ctx, step.Image)
	})
	switch rejected := new(talos.RejectedError); {
	case err == nil:
		return mark(step.Installed)
	case errors.As(err, &rejected):
		if step.InstallFailed != "" {
			_ = mark(step.InstallFailed) // Without it, the next run reads the same from the log.
		}
		return &finalError{reason: e.quoting(step)(rejected.Reason)}
	}
	return err
}

// earlierInstall waits for the end of an installer whose caller has gone, if the
// machine's mark says that there may be one.
func (e *executor) earlierInstall(ctx context.Context, step plan.Step) (outcome talos.InstallOutcome, err error) {
	if !step.InstallBegun {
		return talos.NotInstalled, nil
	}
	defer e.journal.note(step, "")
	limit := e.job.Spec.Timeouts.Boot
	for giveUp := time.Now().Add(limit); time.Now().Before(giveUp); {
		err = e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) (err error) {
			outcome, err = c.LastInstall(ctx, step.Image)
			return err
		})
		if err != nil || outcome != talos.Installing {
			return outcome, err
		}
		e.journal.note(step, "an installer that was started earlier is still running")
		if err := pause.For(ctx, installerPoll); err != nil {
			return outcome, err
		}
	}
	return outcome, &finalError{fmt.Sprintf("an installer that was started earlier is still running. Waited %s (timeouts.boot)", limit),
		"Read `talosctl logs machined` on that node."}
}

// upgrade boots what install has written. Talos 1.12 has one call for both, which
// takes the node down first and installs afterwards.
func (e *executor) upgrade(ctx context.Context, step plan.Step) error {
	if cluster.HasLifecycleAPI(step.Machine.Talos) {
		return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.Reboot(ctx) })
	}
	if err := e.pull(ctx, step); err != nil {
		return err
	}
	err := e.callWithin(ctx, e.job.Spec.Timeouts.Boot, step.Machine, func(ctx context.Context, c *talos.Client) error {
		return c.Upgrade(ctx, step.Image)
	})
	if rejected := new(talos.RejectedError); errors.As(err, &rejected) {
		return &finalError{reason: e.quoting(step)(rejected.Reason)}
	}
	return err
}
