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

// executor carries out single steps. It decides nothing, and is safe for concurrent use.
type executor struct {
	job       Job
	env       Env
	connector *talos.Connector
	kube      func() (*kube.Client, error)
	journal   *journal
	snapshot  heldSnapshot
}

func (e *executor) do(ctx context.Context, step plan.Step) error {
	e.takeInventory(ctx, step)
	switch step.Kind {
	case plan.Configure:
		return e.configure(ctx, step)
	case plan.Claim, plan.Apply:
		return e.apply(ctx, step)
	case plan.Try:
		return e.try(ctx, step)
	case plan.Reboot:
		return e.uncordonIfRefused(ctx, step, e.stage(ctx, step))
	case plan.Stage, plan.Rejoin:
		return e.stage(ctx, step)
	case plan.DryRun:
		return e.dryRun(ctx, step)
	case plan.Pull:
		return e.pullAll(ctx, step)
	case plan.Install:
		return e.uncordonIfRefused(ctx, step, e.install(ctx, step))
	case plan.Upgrade:
		return e.uncordonIfRefused(ctx, step, e.upgrade(ctx, step))
	case plan.Drain:
		return e.drain(ctx, step)
	case plan.SyncManifests:
		return e.syncManifests(ctx, step)
	case plan.Bootstrap:
		return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.Bootstrap(ctx) })
	case plan.LeaveEtcd:
		return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.LeaveEtcd(ctx) })
	case plan.RemoveMember:
		return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.RemoveMember(ctx, step.MemberID) })
	case plan.Compact:
		return e.compact(ctx, step)
	case plan.Defragment:
		return e.callWithin(ctx, e.job.Spec.Timeouts.Health, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.Defragment(ctx) })
	case plan.Disarm:
		return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.DisarmNoSpace(ctx) })
	case plan.Reset, plan.Wipe:
		return e.reset(ctx, step)
	case plan.Uncordon:
		return e.api(func(c *kube.Client) error { return c.Uncordon(ctx, step.KubeNode.Name) })
	case plan.Label:
		return e.api(func(c *kube.Client) error { return c.SetExtras(ctx, step.KubeNode.Name, step.Config.Extras) })
	case plan.DeleteNode:
		return e.api(func(c *kube.Client) error { return c.DeleteNode(ctx, step.KubeNode) })
	case plan.Backup:
		return e.backUp(ctx, step)
	case plan.VerifySnapshot:
		return e.verifySnapshot(ctx, step.Choice)
	case plan.ScheduleBackups:
		return e.scheduleBackups(ctx, step)
	case plan.UnscheduleBackups:
		return e.api(func(c *kube.Client) error { return c.RemoveBackupJob(ctx) })
	case plan.WipeEtcd:
		return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.WipeEtcd(ctx) })
	case plan.Recover:
		return e.recover(ctx, step)
	case plan.RestartKubelet:
		return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error { return c.RestartKubelet(ctx) })
	case plan.RenewAutoscaled:
		return e.renewAutoscaled(ctx, step)
	case plan.RestartPods:
		return e.restartPods(ctx, step)
	case plan.RevokeTokens:
		_, retiring := e.job.Secrets.FormerTokens()
		return e.api(func(c *kube.Client) error { return c.RevokeBootstrapTokens(ctx, retiring) })
	case plan.Resize, plan.PowerOn, plan.EndResize:
		return e.resize(ctx, step)
	case plan.Forget, plan.SpendRestore:
		return nil
	}
	return &finalError{reason: fmt.Sprintf("the provider has no way to %s; please report this", step.Kind)}
}

// call acts on a machine, once that has proved to be the one that was observed.
func (e *executor) call(ctx context.Context, machine *cluster.Machine, act func(context.Context, *talos.Client) error) error {
	return e.callWithin(ctx, min(time.Minute, e.job.Spec.Timeouts.Reach), machine, act)
}

func (e *executor) callWithin(ctx context.Context, limit time.Duration, machine *cluster.Machine, act func(context.Context, *talos.Client) error) error {
	return e.transfer(ctx, machine, func(client *talos.Client) error {
		acting, cancel := context.WithTimeout(ctx, max(limit, observe.ProbeDeadline))
		defer cancel()
		return act(acting, client)
	})
}

// transfer is call for an act that has no deadline, as its size is not known.
func (e *executor) transfer(ctx context.Context, machine *cluster.Machine, act func(*talos.Client) error) error {
	if machine == nil {
		return errors.New("no healthy control plane answers")
	}
	dialling, cancel := context.WithTimeout(ctx, observe.ProbeDeadline)
	defer cancel()
	client, err := e.connector.Reconnect(dialling, machine)
	if err != nil {
		return err
	}
	defer client.Close()
	return act(client)
}

// api acts through the API server that answered the latest look.
func (e *executor) api(act func(*kube.Client) error) error {
	client, err := e.kube()
	if err != nil {
		return err
	}
	return act(client)
}
