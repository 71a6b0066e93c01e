package controllers

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

const (
	// Both taints have the Unix time of their making as their value.
	candidateTaint = "DeletionCandidateOfClusterAutoscaler"
	deletionTaint  = "ToBeDeletedByClusterAutoscaler"

	autoscalerPrefix = "cluster-autoscaler.kubernetes.io/"
)

// removeUnregistered deletes a server that never became a Node, but not below
// the minimum. It reports whether it did.
func (a *autoscaler) removeUnregistered(ctx context.Context, now scene) bool {
	m := find(now.members, func(m *member) bool { return m.state == longUnregistered && len(now.of(m.group)) > m.group.min })
	return m != nil && a.deleteServer(ctx, m)
}

// shrink removes the empty Nodes whose time has come, and drains at most one other.
func (a *autoscaler) shrink(ctx context.Context, now scene) {
	budgets, err := a.client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	unneeded := a.findUnneeded(now, budgets.Items)
	a.mark(ctx, now, unneeded)

	if time.Since(a.lastAdd) < a.afterAdd || time.Since(a.lastDelete) < a.afterDelete || time.Since(a.lastFailure) < a.afterFailure {
		return
	}
	removed, drained := map[*group]int{}, false
	for _, m := range unneeded {
		wait, occupied := a.unneeded, len(movable(m.pods)) > 0
		if m.state == unready {
			wait = a.unready
		}
		if time.Since(a.unneededSince[m.node.Name]) < wait || len(now.of(m.group))-removed[m.group] <= m.group.min || (occupied && drained) {
			continue
		}

		if drained = drained || occupied; !a.drain(ctx, m.node) || !a.deleteServer(ctx, m) {
			a.lastFailure = time.Now()
			a.spare(ctx, m.node)
			return
		}
		removed[m.group]++
		a.lastDelete = time.Now()
	}
}

// findUnneeded returns the Nodes that could all go together.
func (a *autoscaler) findUnneeded(now scene, budgets []policyv1.PodDisruptionBudget) (unneeded []*member) {
	bins := now.bins()
	for _, pod := range now.pending { // the scheduler is about to
		place(pod, bins)
	}

	for _, m := range now.members {
		if m.group == nil || (m.state != ready && m.state != unready) || len(now.of(m.group)) <= m.group.min ||
			m.node.Annotations[autoscalerPrefix+"scale-down-disabled"] == "true" {
			continue
		}
		pods := m.pods
		if own := find(bins, func(b *bin) bool { return b.node == m.node }); own != nil {
			pods = own.pods
		}
		counted := filter(pods, func(pod *corev1.Pod) bool { return !a.ignoreDaemonSets || !ownedBy(pod, "DaemonSet") })
		if kube.Utilization(m.node, counted...) >= a.threshold ||
			slices.ContainsFunc(movable(pods), func(pod *corev1.Pod) bool { return a.blocks(pod, budgets) }) {
			continue
		}

		var rest []*bin
		for _, b := range bins {
			if b.node != m.node {
				rest = append(rest, new(*b))
			}
		}
		if !slices.ContainsFunc(movable(pods), func(pod *corev1.Pod) bool { return place(pod, rest) == nil }) {
			bins, unneeded = rest, append(unneeded, m)
		}
	}
	return unneeded
}

func movable(pods []*corev1.Pod) []*corev1.Pod {
	return filter(pods, func(pod *corev1.Pod) bool {
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		return !mirror && !ownedBy(pod, "DaemonSet")
	})
}

// blocks reports whether the pod keeps its Node. A disruption budget that is
// used up counts even against safe-to-evict.
func (a *autoscaler) blocks(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) bool {
	budgets = filter(budgets, func(budget policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
	})
	if slices.ContainsFunc(budgets, func(budget policyv1.PodDisruptionBudget) bool { return budget.Status.DisruptionsAllowed < 1 }) {
		return true
	}

	switch pod.Annotations[autoscalerPrefix+"safe-to-evict"] {
	case "true":
		return false
	case "false", "on-completion":
		return true
	}

	custom := !ownedBy(pod, "ReplicaSet ReplicationController StatefulSet Job")
	system := pod.Namespace == metav1.NamespaceSystem && len(budgets) == 0 &&
		(!a.atLeast("1.33") || time.Since(pod.CreationTimestamp.Time) < a.systemPodTimeout)
	return metav1.GetControllerOf(pod) == nil || (custom && a.skipCustomOwner) ||
		(system && a.skipSystemPods) || (hasLocalStorage(pod) && a.skipLocalStorage)
}

func hasLocalStorage(pod *corev1.Pod) bool {
	expendable := strings.Split(pod.Annotations[autoscalerPrefix+"safe-to-evict-local-volumes"], ",")
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		onDisk := volume.HostPath != nil || (volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory)
		return onDisk && !slices.Contains(expendable, volume.Name)
	})
}

// mark runs the timers, and keeps the soft taint on just the unneeded Nodes. A
// taint from a former run keeps its old time, though the timer starts anew.
func (a *autoscaler) mark(ctx context.Context, now scene, unneeded []*member) {
	since := map[string]time.Time{}
	for _, m := range unneeded {
		if since[m.node.Name] = a.unneededSince[m.node.Name]; since[m.node.Name].IsZero() {
			since[m.node.Name] = time.Now()
		}
	}
	a.unneededSince = since

	for _, m := range now.members {
		wanted := slices.Contains(unneeded, m)
		if m.group == nil || m.node == nil || wanted == hasTaint(m.node, candidateTaint) {
			continue
		}
		_ = a.editNode(ctx, m.node.Name, func(node *corev1.Node) { // the next scan tries again
			if removeTaint(node, candidateTaint); wanted {
				addTaint(node, candidateTaint, corev1.TaintEffectPreferNoSchedule)
			}
		})
	}
}

func addTaint(node *corev1.Node, key string, effect corev1.TaintEffect) {
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: strconv.FormatInt(time.Now().Unix(), 10), Effect: effect})
}

// drain reports whether the Node's pods have gone in time.
func (a *autoscaler) drain(ctx context.Context, node *corev1.Node) bool {
	if a.editNode(ctx, node.Name, func(node *corev1.Node) {
		removeTaint(node, deletionTaint)
		addTaint(node, deletionTaint, corev1.TaintEffectNoSchedule)
		node.Spec.Unschedulable = node.Spec.Unschedulable || a.cordon
	}) != nil {
		return false
	}

	for deadline := time.Now().Add(a.eviction); time.Now().Before(deadline); {
		pods := movable(filter(a.cluster.Pods(), func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == node.Name && (pod.DeletionTimestamp == nil || isReady(node))
		}))
		if len(pods) == 0 {
			return true
		}
		for _, pod := range pods {
			_ = a.client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			})
		}
		if !sleep(ctx, tick) {
			break
		}
	}
	return false
}

// spare takes back a removal that did not come off.
func (a *autoscaler) spare(ctx context.Context, node *corev1.Node) {
	_ = a.editNode(ctx, node.Name, func(node *corev1.Node) {
		removeTaint(node, deletionTaint)
		node.Spec.Unschedulable = node.Spec.Unschedulable && !a.cordon
	})
}

// deleteServer neither resets Talos nor deletes the Node.
func (a *autoscaler) deleteServer(ctx context.Context, m *member) bool {
	defer a.relistServers(ctx)
	_, _, err := a.cloud.Server.DeleteWithResult(ctx, m.server)
	return err == nil
}
