package controllers

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

const (
	credentialLife = 7 * 24 * time.Hour
	probeDeadline  = 10 * time.Second
)

// looks starts at half a second, since most waits are short, and slows to five
// seconds within half a minute, since a server takes minutes to boot.
var looks = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 1.2, Cap: 5 * time.Second, Steps: math.MaxInt}

// Cluster is the way to a cluster's Kubernetes API during one call. Close it.
type Cluster struct {
	reconcile.Env
	Secrets *pki.Secrets
	// Servers are tried in turn.
	Servers  []kube.Server
	Timeouts cluster.Timeouts
	// Wait asks for proof that a controller works. There can be none without a CNI.
	Wait bool

	client *kube.Client
}

// Close ends the connections.
func (c *Cluster) Close() {
	if c.client != nil {
		c.client.Close()
		c.client = nil
	}
}

func (c *Cluster) connect(ctx context.Context) error {
	credentials, err := c.Secrets.KubernetesClient("", nil, time.Now(), credentialLife)
	if err != nil {
		return err
	}
	var failure error
	for _, server := range c.Servers {
		client, err := kube.New(c.Dial, credentials, server)
		if err != nil {
			return err
		}
		probe, cancel := context.WithTimeout(ctx, probeDeadline)
		err = client.Ready(probe)
		cancel()
		if err == nil {
			c.client = client
			return nil
		}
		if client.Close(); failure == nil {
			failure = fmt.Errorf("the Kubernetes API at %s is not ready: %s", server.URL, kube.Explain(err))
		}
	}
	return failure
}

// once makes some calls on an API server that is ready. After a failure the
// next calls look for one again.
func (c *Cluster) once(ctx context.Context, calls func(*kube.Client) error) error {
	if c.client == nil {
		if err := c.connect(ctx); err != nil {
			return err
		}
	}
	err := calls(c.client)
	if err != nil && !errors.As(err, new(notYet)) {
		c.Close()
	}
	return err
}

// ready gives the client of an API server that is ready now.
func (c *Cluster) ready(ctx context.Context) (*kube.Client, error) {
	err := c.once(ctx, func(client *kube.Client) error { return client.Ready(ctx) })
	return c.client, err
}

// notYet is what a wait is still waiting for.
type notYet string

func (n notYet) Error() string { return string(n) }

// await repeats some calls until they succeed, and ends with the last blocker.
func (c *Cluster) await(ctx context.Context, what string, timeout time.Duration, calls func(*kube.Client) error) error {
	// The calls do not get this context, so the last blocker is never the timeout itself.
	inTime, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var blocker string
	err := looks.DelayFunc().Until(inTime, true, true, func(context.Context) (bool, error) {
		err := c.once(ctx, calls)
		if err == nil || kube.Rejected(err) {
			return true, err
		}
		if latest := kube.Explain(err); latest != blocker {
			blocker = latest
			c.Report.Show(status.Line{Step: "wait for Kubernetes", Detail: blocker, Text: what + ": " + blocker})
		}
		return false, nil
	})
	switch {
	case err == nil:
		return nil
	case kube.Rejected(err):
		return fmt.Errorf("%s: %w", what, err)
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %s: %w", what, blocker, ctx.Err())
	}
	return fmt.Errorf("%s: gave up after %s: %s. Put that right, then run `pulumi up` again", what, timeout, blocker)
}

// Controller is one of the controllers.
type Controller interface {
	// Objects are what it consists of.
	Objects() ([]map[string]any, error)

	deployment() string
	// problem says why a controller whose pod runs is not at work, or is empty.
	problem(ctx context.Context, client *kube.Client) (string, error)
}

// obsoleteOf lists what a controller may have had once, and must no longer have.
func obsoleteOf(controller Controller) []map[string]any {
	if changed, ok := controller.(interface{ obsolete() []map[string]any }); ok {
		return changed.obsolete()
	}
	return nil
}

// guarded is a controller that must look at the cluster before it comes or goes.
type guarded interface {
	prepare(ctx context.Context, client *kube.Client, wanted bool) (refusal string, err error)
}

func (c *Cluster) prepare(ctx context.Context, controller Controller, wanted bool) error {
	guard, ok := controller.(guarded)
	if !ok {
		return nil
	}
	var refusal string
	err := c.await(ctx, "check "+controller.deployment(), c.Timeouts.Health, func(client *kube.Client) (err error) {
		refusal, err = guard.prepare(ctx, client, wanted)
		return err
	})
	if refusal != "" {
		return errors.New(refusal)
	}
	return err
}

// Deploy puts a controller in, and waits until it works if Wait is set.
func (c *Cluster) Deploy(ctx context.Context, controller Controller) error {
	objects, err := controller.Objects()
	if err == nil {
		err = c.prepare(ctx, controller, true)
	}
	if err != nil {
		return err
	}
	err = c.await(ctx, "deploy "+controller.deployment(), c.Timeouts.Health, func(client *kube.Client) error {
		// The new objects come first, so that a running controller is never without rights.
		if err := client.Apply(ctx, manager, objects); err != nil {
			return err
		}
		return client.Remove(ctx, obsoleteOf(controller))
	})
	if err != nil || !c.Wait {
		return err
	}
	return c.await(ctx, "wait for "+controller.deployment(), c.Timeouts.Health, func(client *kube.Client) error {
		_, problem, err := inspect(ctx, client, controller)
		if err == nil && problem != "" {
			return notYet(problem)
		}
		return err
	})
}

// Withdraw takes a controller out, if it is ours.
func (c *Cluster) Withdraw(ctx context.Context, controller Controller) error {
	objects, err := controller.Objects()
	if err == nil {
		err = c.prepare(ctx, controller, false)
	}
	if err != nil {
		return err
	}
	objects = append(objects, obsoleteOf(controller)...)
	return c.await(ctx, "remove "+controller.deployment(), c.Timeouts.Health, func(client *kube.Client) error { return client.Remove(ctx, objects) })
}

// Inspect takes one look at a controller. The problem is empty if it works.
func (c *Cluster) Inspect(ctx context.Context, controller Controller) (deployed bool, problem string, err error) {
	err = c.once(ctx, func(client *kube.Client) (err error) {
		deployed, problem, err = inspect(ctx, client, controller)
		return err
	})
	return deployed, problem, err
}

func inspect(ctx context.Context, client *kube.Client, controller Controller) (deployed bool, problem string, err error) {
	rollout, err := client.Rollout(ctx, controller.deployment())
	if err != nil || rollout.Problem != "" {
		return rollout.Wanted, rollout.Problem, err
	}
	problem, err = controller.problem(ctx, client)
	return true, problem, err
}
