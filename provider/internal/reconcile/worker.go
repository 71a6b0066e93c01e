package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// worker carries out single steps. It decides nothing, and is safe for concurrent use.
type worker struct {
	job       Job
	env       Env
	connector *talos.Connector
	kube      func() (*kube.Client, error)
	journal   *journal
	snapshot  heldSnapshot
}

func (w *worker) do(ctx context.Context, step plan.Step) error {
	switch step.Kind {
	case plan.Configure:
		return w.configure(ctx, step)
	case plan.Claim, plan.Apply:
		return w.apply(ctx, step)
	case plan.Try:
		return w.try(ctx, step)
	case plan.Stage, plan.Reboot:
		return w.stage(ctx, step)
	case plan.Upgrade:
		return w.upgrade(ctx, step)
	case plan.Drain:
		return w.drain(ctx, step)
	case plan.SyncManifests:
		return w.syncManifests(ctx, step)
	case plan.Bootstrap:
		return w.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.Bootstrap(ctx) })
	case plan.LeaveEtcd:
		return w.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.LeaveEtcd(ctx) })
	case plan.RemoveMember:
		return w.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.RemoveMember(ctx, step.MemberID) })
	case plan.Reset:
		return w.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.Reset(ctx, step.Graceful) })
	case plan.Uncordon:
		return w.api(func(c *kube.Client) error { return c.Uncordon(ctx, step.KubeNode.Name) })
	case plan.Label:
		return w.api(func(c *kube.Client) error { return c.SetExtras(ctx, step.KubeNode.Name, step.Config.Extras) })
	case plan.DeleteNode:
		return w.api(func(c *kube.Client) error { return c.DeleteNode(ctx, step.KubeNode) })
	case plan.Backup:
		return w.backUp(ctx, step)
	case plan.VerifySnapshot:
		return w.verifySnapshot(ctx)
	case plan.WipeEtcd:
		return w.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.WipeEtcd(ctx) })
	case plan.Recover:
		return w.recover(ctx, step)
	case plan.RestartKubelet:
		return w.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.RestartKubelet(ctx) })
	case plan.Forget, plan.SpendRestore:
		return nil
	}
	return &finalError{reason: fmt.Sprintf("the provider has no way to %s; please report this", step.Kind)}
}

// call acts on a machine, once that has proved to be the one that was observed.
func (w *worker) call(ctx context.Context, machine *cluster.Machine, act func(context.Context, *talos.Client) error) error {
	return w.callWithin(ctx, min(time.Minute, w.job.Spec.Timeouts.Reach), machine, act)
}

func (w *worker) callWithin(ctx context.Context, limit time.Duration, machine *cluster.Machine, act func(context.Context, *talos.Client) error) error {
	return w.transfer(ctx, machine, func(client *talos.Client) error {
		acting, cancel := context.WithTimeout(ctx, max(limit, observe.ProbeDeadline))
		defer cancel()
		return act(acting, client)
	})
}

// transfer is call for an act that has no deadline, as its size is not known.
func (w *worker) transfer(ctx context.Context, machine *cluster.Machine, act func(*talos.Client) error) error {
	if machine == nil {
		return errors.New("no healthy control plane answers")
	}
	dialling, cancel := context.WithTimeout(ctx, observe.ProbeDeadline)
	defer cancel()
	client, err := w.connector.Reconnect(dialling, machine)
	if err != nil {
		return err
	}
	defer client.Close()
	return act(client)
}

// api acts through the API server that answered the latest look.
func (w *worker) api(act func(*kube.Client) error) error {
	client, err := w.kube()
	if err != nil {
		return err
	}
	return act(client)
}

// pull fetches the step's installer, so that a bad image costs no downtime.
func (w *worker) pull(ctx context.Context, step plan.Step) error {
	w.journal.note(step, "pulling "+step.Image)
	defer w.journal.note(step, "")
	err := w.callWithin(ctx, w.job.Spec.Timeouts.Boot, step.Machine, func(ctx context.Context, c *talos.Client) error {
		return c.Pull(ctx, step.Machine.Talos, step.Image)
	})
	if rejected := new(talos.RejectedError); errors.As(err, &rejected) {
		return &finalError{rejected.Reason, "Check that the image exists for this Talos version and schematic, and that the node can reach its registry."}
	}
	return err
}

// upgrade can be repeated: until the reboot it only writes the other boot slot.
func (w *worker) upgrade(ctx context.Context, step plan.Step) error {
	if err := w.pull(ctx, step); err != nil {
		return err
	}
	w.journal.note(step, "installing")
	return w.callWithin(ctx, w.job.Spec.Timeouts.Boot, step.Machine, func(ctx context.Context, c *talos.Client) error {
		return c.Upgrade(ctx, step.Machine.Talos, step.Image)
	})
}

func (w *worker) syncManifests(ctx context.Context, step plan.Step) error {
	if step.Machine.Config.Manifests != step.Config.Manifests {
		return errors.New("the control plane does not run the new config yet")
	}
	var objects []map[string]any
	err := w.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) (err error) {
		objects, err = c.Manifests(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if len(objects) == 0 {
		return errors.New("the control plane has not built its manifests yet")
	}
	return w.api(func(c *kube.Client) error { return c.SyncManifests(ctx, objects, step.Config.Manifests) })
}
