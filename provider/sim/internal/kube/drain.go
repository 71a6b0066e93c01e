package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Evict is Talos's own drain, after the cordon. It returns when the Node's pods
// are gone or ctx ends, so a disruption budget delays it but never fails it.
func (s *Session) Evict(ctx context.Context, node string) {
	for {
		pods, err := s.workloads(ctx, node)
		if err == nil && len(pods) == 0 {
			return
		}
		for _, pod := range pods {
			if pod.DeletionTimestamp == nil {
				_ = s.client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
					ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
				})
			}
		}

		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause):
		}
	}
}

// Undrained says why a Node is not drained. It returns "" if it is, and also if
// there is no such Node or the API does not answer, since nobody could drain it
// then. Talos cordons on its way down even when it drains nothing, so its own
// cordon counts only if talosDrained.
func (s *Session) Undrained(ctx context.Context, name string, talosDrained bool) string {
	node, err := s.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	if _, byTalos := node.Annotations[constants.AnnotationCordonedKey]; !node.Spec.Unschedulable || (byTalos && !talosDrained) {
		return "it was not cordoned"
	}

	pods, _ := s.workloads(ctx, name)
	var running []string
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			running = append(running, pod.Namespace+"/"+pod.Name)
		}
	}
	if len(running) == 0 {
		return ""
	}
	return "it still ran " + strings.Join(running, ", ")
}

func (s *Session) workloads(ctx context.Context, node string) ([]corev1.Pod, error) {
	list, err := s.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !evictable(&pod) }), nil
}

func evictable(pod *corev1.Pod) bool {
	return metav1.GetControllerOf(pod) != nil && !ofDaemonSet(pod) && !isMirror(pod)
}
