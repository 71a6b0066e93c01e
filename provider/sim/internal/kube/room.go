package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Capacity is what a Node of that size offers.
func Capacity(cores, memoryGiB int) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(cores), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(memoryGiB)<<30, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(110, resource.DecimalSI),
	}
}

// Utilization is the share of a Node's CPU or memory, whichever is greater, that
// the pods request.
func Utilization(node *corev1.Node, pods ...*corev1.Pod) float64 {
	var highest float64
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		var requested int64
		for _, pod := range pods {
			if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
				continue
			}
			for _, container := range pod.Spec.Containers {
				requested += new(container.Resources.Requests[name]).MilliValue()
			}
		}
		highest = max(highest, float64(requested)/float64(max(1, new(node.Status.Allocatable[name]).MilliValue())))
	}
	return highest
}

// HasRoom reports whether the pod's requests fit beside those of the tenants.
func HasRoom(pod *corev1.Pod, node *corev1.Node, tenants []*corev1.Pod) bool {
	return Utilization(node, pod) == 0 || Utilization(node, append([]*corev1.Pod{pod}, tenants...)...) <= 1
}
