package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// volumeAffinities are those of the PersistentVolumes that a pod's claims are bound to.
func (s *Session) volumeAffinities(ctx context.Context, pod *corev1.Pod) (affinities []*corev1.NodeSelector) {
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := s.client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, source.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err != nil || claim.Spec.VolumeName == "" {
			continue
		}
		volume, err := s.client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		if err == nil && volume.Spec.NodeAffinity != nil {
			affinities = append(affinities, volume.Spec.NodeAffinity.Required)
		}
	}
	return affinities
}

func meetsAll(affinities []*corev1.NodeSelector, node *corev1.Node) bool {
	return !slices.ContainsFunc(affinities, func(affinity *corev1.NodeSelector) bool {
		return !slices.ContainsFunc(affinity.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool { return meets(term.MatchExpressions, node.Labels) })
	})
}
