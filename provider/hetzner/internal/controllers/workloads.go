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

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

const (
	autoscalerPrefix = "cluster-autoscaler.kubernetes.io/"
	// listsAtOnce is as many as the client keeps connections for.
	listsAtOnce = 8
)

// readWorkloads reads every Node, and of the autoscaled ones also what the
// autoscaler looks at before it removes one. Nodes are not selected by label:
// one that lost it would seem absent, and its server would go without a drain.
func readWorkloads(ctx context.Context, client *kube.Client) (map[string]autoscale.Node, error) {
	all, err := client.Nodes(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var budgets []policyv1.PodDisruptionBudget
	pods := make([][]corev1.Pod, len(all))
	group, ctx := safely.WithContext(ctx)
	group.SetLimit(listsAtOnce)
	group.Go(func() (err error) { budgets, err = client.Budgets(ctx, metav1.NamespaceAll); return err })
	for i, node := range all {
		if node.Labels[autoscale.GroupLabel] != "" || cluster.MarkFrom(node.Annotations).Pool != "" {
			group.Go(func() (err error) { pods[i], err = runningPods(ctx, client, node.Name); return err })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	nodes := map[string]autoscale.Node{}
	for i, node := range all {
		nodes[node.Name] = judgeNode(&node, pods[i], budgets)
	}
	return nodes, nil
}

// runningPods asks by node, for which the API server keeps an index.
func runningPods(ctx context.Context, client *kube.Client, node string) ([]corev1.Pod, error) {
	pods, err := client.Pods(ctx, metav1.NamespaceAll, metav1.ListOptions{
		FieldSelector: "spec.nodeName=" + node + ",status.phase!=Succeeded,status.phase!=Failed",
	})
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
}

// readGroups reads the Nodes that are in a node group, without their pods.
func readGroups(ctx context.Context, client *kube.Client) (map[string]autoscale.Node, error) {
	members, err := client.Nodes(ctx, metav1.ListOptions{LabelSelector: autoscale.GroupLabel})
	nodes := map[string]autoscale.Node{}
	for _, node := range members {
		nodes[node.Name] = judgeNode(&node, nil, nil)
	}
	return nodes, err
}

func judgeNode(node *corev1.Node, pods []corev1.Pod, budgets []policyv1.PodDisruptionBudget) autoscale.Node {
	seen := autoscale.Node{KubeNode: kube.Describe(node), Group: node.Labels[autoscale.GroupLabel], Pinned: node.Annotations[autoscalerPrefix+"scale-down-disabled"] == "true"}
	// The image reads "Talos (v1.13.9)". Any other leaves the version unknown.
	seen.Talos, _ = cluster.ParseVersion(strings.Trim(strings.TrimPrefix(node.Status.NodeInfo.OSImage, "Talos "), "()"))
	for _, taint := range node.Spec.Taints {
		seen.Leaving = seen.Leaving || taint.Key == "ToBeDeletedByClusterAutoscaler"
		if since, err := strconv.ParseInt(taint.Value, 10, 64); err == nil && taint.Key == "DeletionCandidateOfClusterAutoscaler" {
			seen.UnneededSince = time.Unix(since, 0)
		}
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if allocatable := node.Status.Allocatable[name]; !allocatable.IsZero() {
			seen.Utilization = max(seen.Utilization, requested(pods, name)/allocatable.AsApproximateFloat64())
		}
	}
	for _, pod := range pods {
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if judged := judgePod(&pod, budgets); !static && judged.Controller != "DaemonSet" {
			seen.Workloads = append(seen.Workloads, judged)
		}
	}
	return seen
}

func requested(pods []corev1.Pod, name corev1.ResourceName) (total float64) {
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			amount := container.Resources.Requests[name]
			total += amount.AsApproximateFloat64()
		}
	}
	return total
}

func judgePod(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) autoscale.Pod {
	seen := autoscale.Pod{Namespace: pod.Namespace, Name: pod.Name, SafeToEvict: pod.Annotations[autoscalerPrefix+"safe-to-evict"]}
	if controller := metav1.GetControllerOf(pod); controller != nil {
		seen.Controller = controller.Kind
	}
	expendable := strings.Split(pod.Annotations[autoscalerPrefix+"safe-to-evict-local-volumes"], ",")
	for _, volume := range pod.Spec.Volumes {
		local := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		if local && !slices.Contains(expendable, volume.Name) {
			seen.LocalVolume = volume.Name
		}
	}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels)) && !seen.BudgetSpent {
			seen.Budget, seen.BudgetSpent = budget.Namespace+"/"+budget.Name, budget.Status.DisruptionsAllowed < 1
		}
	}
	return seen
}
