package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

// Pools are the autoscaled pools of a cluster, and what is left of former ones.
type Pools struct {
	*Cluster
	Autoscaler Autoscaler
	Cloud      *cloud.Client
	Scope      cloud.Scope
	// Owner is in the mark of their Nodes.
	Owner   string
	Rollout cluster.Rollout
	// Settle is how long the checks of Rollout must hold before a server goes.
	Settle time.Duration
}

// Look takes one look. It fails only if Hetzner cannot be read.
func (p Pools) Look(ctx context.Context) (autoscale.World, error) {
	world := autoscale.World{Now: time.Now()}
	if err := p.once(ctx, func(client *kube.Client) error { return p.readKubernetes(ctx, client, &world) }); err != nil {
		world.Nodes, world.Unreadable = nil, kube.Explain(err)
	}
	var err error
	world.Servers, err = p.Cloud.AutoscaledServers(ctx, p.Scope)
	return world, err
}

// mustLook waits for Kubernetes. It reads the Nodes before the servers, so a
// Node that has no server has lost it.
func (p Pools) mustLook(ctx context.Context) (world autoscale.World, err error) {
	err = p.await(ctx, "read the autoscaled nodes", p.Timeouts.Health, func(client *kube.Client) error { return p.readKubernetes(ctx, client, &world) })
	if err == nil {
		world.Now = time.Now()
		world.Servers, err = p.Cloud.AutoscaledServers(ctx, p.Scope)
	}
	return world, err
}

func (p Pools) readKubernetes(ctx context.Context, client *kube.Client, world *autoscale.World) (err error) {
	if world.Nodes, err = readWorkloads(ctx, client); err == nil {
		_, world.Stopped, err = inspect(ctx, client, p.Autoscaler)
	}
	return err
}

// Trim removes, one at a time, the servers that the autoscaler never will, and
// if triggered the idle and the outdated ones. The autoscaler must already have
// its new bounds, or it would put them back.
func (p Pools) Trim(ctx context.Context, triggered bool) error {
	if triggered {
		return p.trim(ctx, autoscale.Triggered)
	}
	return p.trim(ctx, func(autoscale.Goal, autoscale.World) []autoscale.Removal { return nil })
}

// Renew deploys the autoscaler for a pass of a rotation, and replaces every server
// that was not made from the config which it then has.
func (p Pools) Renew(ctx context.Context, autoscaler Controller) error {
	world, err := p.mustLook(ctx)
	if err != nil {
		return err
	}
	if objections := autoscale.RenewalObjections(p.Autoscaler.Goal, world); len(objections) > 0 {
		return errors.New(strings.Join(objections, ".\n"))
	}
	if err := p.Deploy(ctx, autoscaler); err != nil {
		return err
	}
	if err := p.trim(ctx, autoscale.Stale); err != nil {
		return err
	}
	return p.AwaitMinimum(ctx)
}

// trim removes the overdue servers, and those that more picks.
func (p Pools) trim(ctx context.Context, more func(autoscale.Goal, autoscale.World) []autoscale.Removal) error {
	world, err := p.mustLook(ctx)
	// A server that comes meanwhile was wanted, so only these are looked at again.
	present := slices.Clone(world.Servers)
	for checked := false; err == nil; world, err = p.mustLook(ctx) {
		removals := append(autoscale.Overdue(p.Autoscaler.Goal, world), slices.DeleteFunc(more(p.Autoscaler.Goal, world), func(removal autoscale.Removal) bool {
			return !slices.Contains(present, removal.Server)
		})...)
		if len(removals) == 0 {
			return p.tidy(ctx, world)
		}
		next := removals[0]
		// A node that is down may be the very reason why a check fails.
		if !checked && len(p.Rollout.Checks) > 0 && world.Nodes[next.Name].Ready == cluster.Yes {
			if err := p.awaitChecks(ctx, next); err != nil {
				return err
			}
			// The wait may have been long, and the server may no longer be idle.
			checked = true
			continue
		}
		checked = false
		if err := p.remove(ctx, next, world.Nodes[next.Name]); err != nil {
			return err
		}
		if next.Renewal {
			if err := p.AwaitMinimum(ctx); err != nil {
				return err
			}
		}
	}
	return err
}

func (p Pools) show(verb, server, detail string) {
	p.Report.Show(status.Line{Step: verb, Node: server, Detail: detail, Text: status.Of(verb+" "+server, detail).Text})
}

func (p Pools) awaitChecks(ctx context.Context, removal autoscale.Removal) error {
	p.show("remove", removal.Name, "waiting for rollout.checks")
	err := reconcile.ChecksWait{
		Checks: p.Rollout.Checks, Timeout: p.Timeouts.Health, Settle: p.Settle,
		Client:   func() (*kube.Client, error) { return p.ready(ctx) },
		Progress: func(problem string) { p.show("remove", removal.Name, problem) },
	}.Run(ctx)
	if err != nil {
		return fmt.Errorf("cannot remove %s (%s): %w. The server still runs. Repair what the check is about, or take it out of rollout.checks, then run `pulumi up` again", removal.Name, removal.Why, err)
	}
	return nil
}

// remove can be cut off anywhere: the next Trim finds the server, or tidies its Node.
func (p Pools) remove(ctx context.Context, removal autoscale.Removal, node autoscale.Node) error {
	if node.Name != "" && node.Ready != cluster.Unknown && !p.Rollout.SkipDrain {
		if err := p.drain(ctx, node.Name); err != nil {
			return fmt.Errorf("cannot remove %s (%s): %w", removal.Name, removal.Why, err)
		}
	}
	p.show("delete", removal.Name, "")
	if err := p.Cloud.DeleteAutoscaled(ctx, p.Scope, removal.Server); err != nil {
		return err
	}
	p.Report.Info("Removed " + removal.Name + ": " + removal.Why + ".")
	if node.Name == "" {
		return nil
	}
	return p.await(ctx, "delete the Node "+node.Name, p.Timeouts.Health, func(client *kube.Client) error { return client.DeleteNode(ctx, node.KubeNode) })
}

// drain lets the server be deleted only if its Node is gone, is known to be
// empty, or holds pods that the user has agreed to lose.
func (p Pools) drain(ctx context.Context, name string) error {
	p.show("drain", name, "")
	var gone, hasScheduler bool
	err := p.await(ctx, "cordon "+name, p.Timeouts.Drain, func(client *kube.Client) error {
		// A scheduler that is disabled has no pods, and leaves its lease behind.
		schedulers, err := client.Schedulers(ctx)
		if err != nil {
			return err
		}
		hasScheduler = len(schedulers) > 0
		err = client.Cordon(ctx, name, cluster.Cordon{State: cluster.Draining, ChangeID: "leave"})
		gone = apierrors.IsNotFound(err)
		return kube.UnlessGone(err)
	})
	if err != nil || gone {
		return err
	}
	left, err := kube.Drain{
		Node: name, Timeout: p.Timeouts.Drain, NeedsScheduler: hasScheduler,
		Client:   func() (*kube.Client, error) { return p.ready(ctx) },
		Progress: func(left string) { p.show("drain", name, left) },
		Warn:     p.Report.Warn,
	}.Run(ctx)
	switch {
	case err != nil || left == "":
		return err
	case p.Rollout.ProceedOnDrainTimeout:
		p.Report.Warn("Deleting " + name + " though its drain timed out: " + left + ".")
		return nil
	}
	return errors.Join(
		fmt.Errorf("after %s, %s. The server still runs. Let the pods go, raise timeouts.drain or set rollout.onDrainTimeout to proceed, then run `pulumi up` again", p.Timeouts.Drain, left),
		p.once(ctx, func(client *kube.Client) error { return client.Uncordon(ctx, name) }))
}

// tidy deletes the Nodes whose servers are gone, and lifts the cordons of a run
// that was cut off and then reverted.
func (p Pools) tidy(ctx context.Context, world autoscale.World) error {
	return p.await(ctx, "tidy the autoscaled Nodes", p.Timeouts.Health, func(client *kube.Client) (err error) {
		for name, node := range world.Nodes {
			served := slices.ContainsFunc(world.Servers, func(server autoscale.Server) bool { return server.Name == name })
			switch {
			case node.Mark.Owner != p.Owner || node.Mark.Pool == "":
			case !served:
				err = errors.Join(err, client.DeleteNode(ctx, node.KubeNode))
			case node.Cordon != cluster.Cordon{}:
				err = errors.Join(err, kube.UnlessGone(client.Uncordon(ctx, name)))
			}
		}
		return err
	})
}

// AwaitMinimum waits until each pool has as many Ready nodes as its minimum, if
// Wait is set. It asks only Kubernetes, which spares Hetzner's rate limit.
func (p Pools) AwaitMinimum(ctx context.Context) error {
	goal := p.Autoscaler.Goal
	if !p.Wait || !goal.Flags.EnforceMinimum() {
		return nil
	}
	return p.await(ctx, "wait for the autoscaler to fill the pools", p.Timeouts.Boot, func(client *kube.Client) error {
		nodes, err := readGroups(ctx, client)
		if err != nil {
			return err
		}
		short := autoscale.Shortfall(goal, nodes)
		if len(short) == 0 {
			return nil
		}
		blocker := fmt.Sprintf("pool %s has fewer Ready nodes in %s than its min of %d", short[0].Pool, short[0].Location, short[0].Min)
		if report, _ := readStatus(ctx, client); report.backoff(short[0].Name) != "" {
			blocker += ", and the autoscaler reports: " + report.backoff(short[0].Name)
		}
		return notYet(blocker)
	})
}
