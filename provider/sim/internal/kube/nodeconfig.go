package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// applyConfig writes labels, annotations, taints and Talos's cordon in one
// update. On a worker, one forbidden label or any taint therefore blocks them
// all. It returns the freshest Node that it knows.
func (a *Agent) applyConfig(ctx context.Context, s *Session, node Node, current *corev1.Node) (*corev1.Node, error) {
	wanted := withConfig(current, node)
	if maps.Equal(wanted.Labels, current.Labels) && maps.Equal(wanted.Annotations, current.Annotations) &&
		wanted.Spec.Unschedulable == current.Spec.Unschedulable && slices.EqualFunc(wanted.Spec.Taints, current.Spec.Taints, sameTaint) {
		return current, nil
	}

	attempt := fmt.Sprint(current.ResourceVersion, node.Labels, node.Annotations, node.Taints, node.Cordon)
	if attempt == a.refused {
		return current, nil
	}
	if !node.ControlPlane {
		ctx = asKubelet(ctx, node.Name)
	}

	updated, err := s.client.CoreV1().Nodes().Update(ctx, wanted, metav1.UpdateOptions{FieldManager: "machined"})
	switch {
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		a.refused = attempt
		return current, nil
	case err != nil:
		return current, err
	}
	return updated, nil
}

func withConfig(current *corev1.Node, node Node) *corev1.Node {
	n := current.DeepCopy()
	if n.Labels == nil {
		n.Labels = map[string]string{}
	}
	if n.Annotations == nil {
		n.Annotations = map[string]string{}
	}

	merge(n.Labels, node.Labels, n.Annotations, constants.AnnotationOwnedLabels)
	merge(n.Annotations, node.Annotations, n.Annotations, constants.AnnotationOwnedAnnotations)
	n.Spec.Taints = mergeTaints(n.Spec.Taints, node.Taints, n.Annotations)

	_, cordonIsTalos := n.Annotations[constants.AnnotationCordonedKey]
	switch {
	case node.Cordon && !n.Spec.Unschedulable:
		n.Spec.Unschedulable = true
		n.Annotations[constants.AnnotationCordonedKey] = constants.AnnotationCordonedValue
	case !node.Cordon && n.Spec.Unschedulable && cordonIsTalos:
		n.Spec.Unschedulable = false
		delete(n.Annotations, constants.AnnotationCordonedKey)
	}
	return n
}

// merge changes and removes only the keys that Talos owns, which an annotation
// lists. It takes over a key that is absent, or already has the wanted value.
func merge[V comparable](actual, wanted map[string]V, annotations map[string]string, ledger string) {
	var before, after []string
	_ = json.Unmarshal([]byte(annotations[ledger]), &before)

	for _, key := range before {
		delete(actual, key)
	}
	for key, value := range wanted {
		if present, taken := actual[key]; !taken || present == value {
			actual[key] = value
			after = append(after, key)
		}
	}

	delete(annotations, ledger)
	if len(after) > 0 {
		slices.Sort(after)
		list, _ := json.Marshal(after)
		annotations[ledger] = string(list)
	}
}

// mergeTaints is merge by taint key. It keeps the order, since to
// NodeRestriction a reordering is a change.
func mergeTaints(actual, wanted []corev1.Taint, annotations map[string]string) []corev1.Taint {
	byKey := func(taints []corev1.Taint) map[string]corev1.Taint {
		keyed := map[string]corev1.Taint{}
		for _, taint := range taints {
			keyed[taint.Key] = corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
		}
		return keyed
	}
	before, after := byKey(actual), byKey(actual)
	merge(after, byKey(wanted), annotations, constants.AnnotationOwnedTaints)

	taints := slices.DeleteFunc(actual, func(taint corev1.Taint) bool { return after[taint.Key] != before[taint.Key] })
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if after[key] != before[key] {
			taints = append(taints, after[key])
		}
	}
	return taints
}

func sameTaint(a, b corev1.Taint) bool {
	return a.Key == b.Key && a.Value == b.Value && a.Effect == b.Effect
}
