package reconcile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

const (
	// readBackTime is how long Talos may take to show a config that it has accepted.
	readBackTime = 5 * time.Second
	// commitTime is the end of a trial, in which it is too late to begin a commit.
	commitTime = 15 * time.Second
)

func send(ctx context.Context, c *talos.Client, config *cluster.Config, mark cluster.Mark, mode talos.Mode) error {
	data, err := render.WithMark(config, mark)
	if err != nil {
		return &finalError{reason: err.Error()}
	}
	return c.Apply(ctx, data, mode)
}

// sendAndReadBack succeeds only once the machine shows the step's config.
func sendAndReadBack(ctx context.Context, c *talos.Client, step plan.Step, mode talos.Mode) error {
	if err := send(ctx, c, step.Config, step.Mark, mode); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, readBackTime, true, func(context.Context) (bool, error) {
		active, staged, err := c.Configs(ctx, render.Inspect)
		if err != nil || active == nil {
			return false, err
		}
		if mode == talos.Staged {
			return cmp.Or(staged, active.Hash) == step.Config.Hash, nil
		}
		return active.Hash == step.Config.Hash && active.Mark == step.Mark, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return errors.New("it accepted the config but does not show it")
	}
	return err
}

// configure cannot read back, as the machine leaves to install. The looks that follow do.
func (e *executor) configure(ctx context.Context, step plan.Step) error {
	return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error {
		return send(ctx, c, step.Config, step.Mark, talos.Auto)
	})
}

func (e *executor) dryRun(ctx context.Context, step plan.Step) error {
	data, err := render.WithMark(step.Config, step.Mark)
	if err != nil {
		return &finalError{reason: err.Error()}
	}
	err = e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.DryRun(ctx, data) })
	if rejected := new(talos.RejectedError); errors.As(err, &rejected) {
		return &finalError{"Talos would refuse it: " + rejected.Reason, "Correct the patch that has that document."}
	}
	return err
}

func (e *executor) apply(ctx context.Context, step plan.Step) error {
	sent := false
	err := e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error {
		sent = true
		return sendAndReadBack(ctx, c, step, talos.NoReboot)
	})
	// A config whose reply was lost acts all the same, and is watched as long.
	if rejected := new(talos.RejectedError); !sent || step.Settle == 0 || errors.As(err, &rejected) {
		return err
	}
	e.journal.note(step, "watching its effect")
	return errors.Join(err, pause.For(ctx, step.Settle))
}

// stage saves the config and, for a Reboot, boots into it. Talos 1.14 has no
// single call for that.
func (e *executor) stage(ctx context.Context, step plan.Step) error {
	return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error {
		if err := sendAndReadBack(ctx, c, step, talos.Staged); err != nil || step.Kind == plan.Stage {
			return err
		}
		return c.Reboot(ctx)
	})
}

// try applies a config on trial, and commits it over a new connection. If it is
// cut short, Talos undoes the config, unless the next run finds the node
// answering with it and commits it.
func (e *executor) try(ctx context.Context, step plan.Step) error {
	mark := step.Mark
	mark.Trial = rand.Text()
	var began time.Time
	sendErr := e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error {
		// The reply may be the first thing that the change cuts off.
		ctx, cancel := context.WithTimeout(ctx, talos.TryWindow/4)
		defer cancel()
		began = time.Now()
		return send(ctx, c, step.Config, mark, talos.Try)
	})
	if rejected := new(talos.RejectedError); began.IsZero() || errors.As(sendErr, &rejected) {
		return sendErr
	}
	e.journal.note(step, "checking that it still answers")
	if err := pause.For(ctx, step.Settle); err != nil {
		return err
	}

	commitBy, problem := began.Add(talos.TryWindow-commitTime), "no answer in time"
	for giveUp := began.Add(talos.TryWindow + e.job.Spec.Timeouts.Reach); time.Now().Before(giveUp); {
		for _, route := range e.routes(step) {
			var active *cluster.Config
			inTime := time.Now().Before(commitBy)
			err := e.callWithin(ctx, 0, route, func(ctx context.Context, c *talos.Client) (err error) {
				if active, _, err = c.Configs(ctx, render.Inspect); err != nil || active == nil || active.Mark != mark || !inTime {
					return err
				}
				return sendAndReadBack(ctx, c, step, talos.NoReboot)
			})
			switch {
			case err != nil:
				problem = explain(err)
			case active == nil:
			case active.Mark == mark && inTime, active.Mark == step.Mark && active.Hash == step.Config.Hash:
				return nil
			case active.Mark != mark && inTime:
				return errors.Join(sendErr, errors.New("it does not show the config on trial"))
			case active.Mark != mark:
				return &finalError{fmt.Sprintf("it stopped answering with the new config (%s), so Talos undid the change, and it answers again", problem),
					"Correct the network settings in the change."}
			}
		}
		if err := pause.For(ctx, time.Second); err != nil {
			return err
		}
		if time.Now().After(commitBy) {
			e.journal.note(step, "it does not answer, so Talos will undo the change")
		}
	}
	return &finalError{fmt.Sprintf("it stopped answering with the new config (%s), and is still silent though Talos undoes such a change after %s", problem, talos.TryWindow),
		"Look at its console. The change was not saved, so a reboot drops it."}
}

// routes lists where a machine may answer after a change of its network: at its
// declared address, and where it was.
func (e *executor) routes(step plan.Step) []*cluster.Machine {
	declared, node := *step.Machine, e.job.Spec.Nodes[step.Who.Name]
	if declared.Address = node.Address; !declared.Via.IsZero() {
		declared.Peer = node.PeerHost()
	}
	if declared.Address == step.Machine.Address && declared.Peer == step.Machine.Peer {
		return []*cluster.Machine{step.Machine}
	}
	return []*cluster.Machine{&declared, step.Machine}
}
