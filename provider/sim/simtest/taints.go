package simtest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Taints gives those of a Node that is Ready. It leaves out not-ready, which the
// controller manager lifts only at its next pass over the Nodes.
func Taints(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
}
