package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/drain"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

func (c *Client) drainer(ctx context.Context) *drain.Helper {
	// The node is about to reboot or be wiped, so pods without a controller and
	// emptyDir data go as well. Budgets and grace periods hold.
	return &drain.Helper{
		Ctx: ctx, Client: c.api, Out: io.Discard, ErrOut: io.Discard,
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true,
		GracePeriodSeconds: -1, EvictErrorRetryDelay: time.Second, ChunkSize: pageSize,
	}
}

// Drain empties a Node that its caller has cordoned.
type Drain struct {
	Node    string
	Timeout time.Duration
	// Client is asked before each try, since the API server may be another by then.
	Client func() (*Client, error)
	// Progress is told now and then what is still on the Node.
	Progress func(left string)
}

// Run evicts pods until none is left, or the time is up. It then says which
// pods are left and why, or fails if it cannot tell. So the Node is known to be
// empty only if both results are zero; what follows otherwise is the caller's choice.
func (d Drain) Run(ctx context.Context) (left string, err error) {
	inTime, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	for {
		failure := d.try(inTime)
		if failure == nil {
			return "", nil
		}
		if left, err = d.look(ctx); pause.For(inTime, time.Second) == nil {
			continue
		}
		if left != "" && Rejected(failure) {
			left += " (" + Explain(failure) + ")"
		}
		return left, cmp.Or(ctx.Err(), err)
	}
}

// try evicts through one API server, and waits until the pods are gone.
func (d Drain) try(ctx context.Context) error {
	client, err := d.Client()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	// The library sleeps between evictions without looking at the context.
	go func() { done <- safely.Call(func() error { return drain.RunNodeDrain(client.drainer(ctx), d.Node) }) }()
	for {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Second):
			// This look only reports progress. Run takes the one that counts.
			_, _ = d.look(ctx)
		}
	}
}

func (d Drain) look(ctx context.Context) (left string, err error) {
	client, err := d.Client()
	if err == nil {
		left, err = client.podsLeft(ctx, d.Node)
	}
	switch {
	case err != nil && ctx.Err() == nil:
		d.Progress("its pods cannot be listed (" + Explain(err) + ")")
	case left != "":
		d.Progress(left)
	}
	return left, err
}

// podsLeft says which pods are still on a Node, and which budgets hold them
// there. It is empty if none is left.
func (c *Client) podsLeft(ctx context.Context, name string) (string, error) {
	found, errs := c.drainer(ctx).GetPodsForDeletion(name)
	if len(errs) > 0 {
		return "", errors.Join(errs...)
	}
	const most = 5
	var blockers []string
	for i, pod := range found.Pods() {
		if i == most {
			blockers = append(blockers, fmt.Sprintf("and %d more", len(found.Pods())-most))
			break
		}
		why, err := c.whyStaying(ctx, pod)
		if err != nil {
			return "", err
		}
		blockers = append(blockers, fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, why))
	}
	return strings.Join(blockers, "; "), nil
}

func (c *Client) whyStaying(ctx context.Context, pod corev1.Pod) (string, error) {
	if pod.DeletionTimestamp != nil {
		return "is still terminating", nil
	}
	budgets, err := c.Budgets(ctx, pod.Namespace)
	if err != nil {
		return "", err
	}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return fmt.Sprintf("is held by the disruption budget %s/%s (%d healthy, %d needed)",
				budget.Namespace, budget.Name, budget.Status.CurrentHealthy, budget.Status.DesiredHealthy), nil
		}
	}
	return "has not been evicted", nil
}
