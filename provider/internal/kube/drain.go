package kube

import (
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

// Evict evicts a Node's pods and waits until they are gone or ctx ends.
func (c *Client) Evict(ctx context.Context, name string) error {
	done := make(chan error, 1)
	// The library sleeps between tries without looking at the context.
	go func() { done <- safely.Call(func() error { return drain.RunNodeDrain(c.drainer(ctx), name) }) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// DrainBlockers says which pods are still on a Node, and which budgets hold
// them there. It is empty if none is left.
func (c *Client) DrainBlockers(ctx context.Context, name string) (string, error) {
	list, errs := c.drainer(ctx).GetPodsForDeletion(name)
	if len(errs) > 0 {
		return "", errors.Join(errs...)
	}
	const most = 5
	var blockers []string
	for i, pod := range list.Pods() {
		if i == most {
			blockers = append(blockers, fmt.Sprintf("and %d more", len(list.Pods())-most))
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
