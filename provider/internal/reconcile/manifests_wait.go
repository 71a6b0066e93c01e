package reconcile

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
)

// awaitWorkloads waits for each in turn. The deadline starts anew with each pod that
// takes the change, since kube-proxy goes through 500 nodes one at a time.
func (e *executor) awaitWorkloads(ctx context.Context, step plan.Step, workloads []manifest.ID, secret bool) error {
	limit := e.job.Spec.Timeouts.Health
	for _, id := range workloads {
		for updated, since := int32(0), time.Now(); ; {
			began := time.Now()
			rollout, err := e.workloadRollout(ctx, id)
			blocker := rollout.Blocker
			if secret {
				// The kubelet's message follows in brackets, and quotes the pod's spec.
				blocker, _, _ = strings.Cut(blocker, " (")
			}
			if err != nil {
				blocker = explain(err)
			}
			if blocker = (redact.Secrets{}).Line(blocker); blocker == "" {
				if rollout.Excuse != "" {
					e.journal.warn(fmt.Sprintf("%s has not rolled out, and is pending: %s.", id, rollout.Excuse))
				}
				break
			}
			if rollout.Updated > updated {
				updated, since = rollout.Updated, time.Now()
			}
			if time.Since(since) >= limit {
				return &finalError{fmt.Sprintf("%s has not rolled out: %s. Waited %s (timeouts.health)", id, blocker, limit),
					"Look at its pods with `kubectl describe`. Correct or revert the change; the next update waits for it again."}
			}
			e.journal.note(step, fmt.Sprintf("waiting for %s: %s", id, blocker))
			if err := pause.For(ctx, min(max(shortestTick, 4*time.Since(began)), 5*time.Second)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *executor) workloadRollout(ctx context.Context, id manifest.ID) (rollout manifest.Rollout, err error) {
	paused := func(node *corev1.Node) bool { return e.job.Spec.Nodes[cluster.MarkFrom(node.Annotations).Node].Paused }
	err = e.api(func(c *kube.Client) error {
		nodes, err := c.Nodes(ctx, metav1.ListOptions{})
		if err == nil {
			rollout, err = c.WorkloadRollout(ctx, id, manifest.NodesOf(nodes, paused))
		}
		return err
	})
	return rollout, err
}
