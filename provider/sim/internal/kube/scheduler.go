package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// schedule binds each waiting pod to the emptiest Node that may take it. It
// knows taints, cordons, node selectors, required node affinity, that of bound volumes,
// and requests of CPU and memory, and nothing of affinity between pods.
func (s *Session) schedule(ctx context.Context) {
	bound := map[types.UID]string{} // what the cache does not show yet

	for {
		var retry <-chan time.Time

		waiting, stillBound := s.cachedPods(""), map[types.UID]string{}
		for _, pod := range waiting {
			if node, ok := bound[pod.UID]; ok {
				stillBound[pod.UID] = node
			}
		}
		bound = stillBound

		for _, pod := range waiting {
			if _, ok := bound[pod.UID]; ok || pod.DeletionTimestamp != nil {
				continue
			}
			node := s.pickNode(pod, bound, s.volumeAffinities(ctx, pod))
			if node == "" {
				continue
			}
			if err := s.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
				ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
				Target:     corev1.ObjectReference{Kind: "Node", Name: node},
			}, metav1.CreateOptions{}); err != nil {
				retry = time.After(retryPause)
				continue
			}
			bound[pod.UID] = node
		}

		select {
		case <-ctx.Done():
			return
		case <-s.Changed(""):
		case <-retry:
		}
	}
}

func (s *Session) pickNode(pod *corev1.Pod, bound map[types.UID]string, volumes []*corev1.NodeSelector) string {
	best, bestLoad := "", 0

	for _, object := range s.nodes.GetStore().List() {
		node := object.(*corev1.Node)
		if !Fits(pod, node) || !meetsAll(volumes, node) || !HasRoom(pod, node, s.tenants(node.Name, bound)) {
			continue
		}
		load := len(slices.DeleteFunc(s.cachedPods(node.Name), func(other *corev1.Pod) bool {
			return other.Namespace != pod.Namespace || !evictable(other)
		}))
		for _, name := range bound {
			if name == node.Name {
				load++
			}
		}
		if best == "" || load < bestLoad || (load == bestLoad && node.Name < best) {
			best, bestLoad = node.Name, load
		}
	}
	return best
}

// tenants are a Node's pods, with those that the cache does not show there yet.
func (s *Session) tenants(node string, bound map[types.UID]string) []*corev1.Pod {
	arriving := slices.DeleteFunc(s.cachedPods(""), func(pod *corev1.Pod) bool { return bound[pod.UID] != node })
	return append(arriving, s.cachedPods(node)...)
}

// Fits reports whether the scheduler would let the pod onto the Node, room apart.
func Fits(pod *corev1.Pod, node *corev1.Node) bool { return selects(pod, node) && tolerates(pod, node) }

func tolerates(pod *corev1.Pod, node *corev1.Node) bool {
	taints := slices.Clone(node.Spec.Taints)
	if node.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}

	return !slices.ContainsFunc(taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
				return (t.Key == "" || t.Key == taint.Key) && (t.Effect == "" || t.Effect == taint.Effect) &&
					(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
			})
	})
}

func selects(pod *corev1.Pod, node *corev1.Node) bool {
	for key, wanted := range pod.Spec.NodeSelector {
		if value, ok := node.Labels[key]; !ok || value != wanted {
			return false
		}
	}

	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	terms := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	return slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return meets(term.MatchFields, map[string]string{metav1.ObjectNameField: node.Name}) && meets(term.MatchExpressions, node.Labels)
	})
}

func meets(requirements []corev1.NodeSelectorRequirement, values map[string]string) bool {
	for _, requirement := range requirements {
		value, exists := values[requirement.Key]
		listed := exists && slices.Contains(requirement.Values, value)

		var met bool
		switch requirement.Operator {
		case corev1.NodeSelectorOpIn:
			met = listed
		case corev1.NodeSelectorOpNotIn:
			met = !listed
		case corev1.NodeSelectorOpDoesNotExist:
			met = !exists
		default:
			met = exists
		}
		if !met {
			return false
		}
	}
	return true
}
