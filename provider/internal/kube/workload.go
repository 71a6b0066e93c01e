package kube

import (
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

// WorkloadRollout reads how far a DaemonSet or a Deployment has come. One that is gone is done.
func (c *Client) WorkloadRollout(ctx context.Context, id manifest.ID, nodes manifest.Nodes) (manifest.Rollout, error) {
	if id.Kind == "DaemonSet" {
		set, err := c.api.AppsV1().DaemonSets(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
		if err != nil {
			return manifest.Rollout{}, UnlessGone(err)
		}
		pods, err := c.podsOf(ctx, id, set.Spec.Selector, func(owner *metav1.OwnerReference) bool { return owner.UID == set.UID })
		return manifest.DaemonSetRollout(set, pods, nodes), err
	}
	deployment, err := c.api.AppsV1().Deployments(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	if err != nil {
		return manifest.Rollout{}, UnlessGone(err)
	}
	pods, err := c.podsOf(ctx, id, deployment.Spec.Selector, func(owner *metav1.OwnerReference) bool {
		return owner.Kind == "ReplicaSet" && strings.HasPrefix(owner.Name, id.Name+"-")
	})
	return manifest.DeploymentRollout(deployment, pods, nodes), err
}

func (c *Client) podsOf(ctx context.Context, id manifest.ID, selector *metav1.LabelSelector, owns func(*metav1.OwnerReference) bool) ([]manifest.Pod, error) {
	all, err := c.Pods(ctx, id.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	var pods []manifest.Pod
	for i := range all {
		pod := &all[i]
		// An evicted pod stays, and has been replaced.
		if owner := metav1.GetControllerOf(pod); owner == nil || !owns(owner) || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			continue
		}
		seen := manifest.Pod{Name: pod.Name, Node: nodeOf(pod), Generation: pod.Labels["pod-template-generation"], Leaving: pod.DeletionTimestamp != nil}
		if !podReady(pod) {
			seen.Problem = whyNotReady(*pod)
		}
		pods = append(pods, seen)
	}
	return pods, err
}

// JobRuns reports whether any container of a Job is at work. Its status does not
// tell an init container, or one that is not ready, from an image that cannot be pulled.
func (c *Client) JobRuns(ctx context.Context, job *manifest.Object) (bool, error) {
	pods, err := c.Pods(ctx, job.GetNamespace(), metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(job.GetUID())})
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
			return status.State.Running != nil
		})
	}), err
}

// nodeOf is where a pod runs, or else the one Node to which a DaemonSet has tied it.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
