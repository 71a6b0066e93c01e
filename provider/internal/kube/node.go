package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// These annotations survive a killed run, so the next one knows which cordon,
// labels and taints are ours to take away.
const (
	cordonAnnotation = cluster.AnnotationPrefix + "cordon"
	extrasAnnotation = cluster.AnnotationPrefix + "managed"
	// excludedAnnotation says that the label which keeps load balancers off a Node is ours.
	excludedAnnotation = cluster.AnnotationPrefix + "excluded-from-load-balancers"
	// keepCordon ends the annotation of a Node whose cordon, if any, is somebody else's.
	keepCordon = " keep"
)

func (c *Client) editNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := c.api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		_, err = c.api.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

func cordonOf(node *corev1.Node) cluster.Cordon {
	words := strings.Fields(node.Annotations[cordonAnnotation])
	if len(words) < 2 {
		return cluster.Cordon{}
	}
	cordon := cluster.Cordon{State: cluster.CordonState(words[0]), ChangeID: words[1]}
	if !node.Spec.Unschedulable && cordon.State != cluster.Skipped {
		// Somebody lifted it, so pods may have come back.
		cordon.State = cluster.Draining
	}
	return cordon
}

// Cordon keeps new pods and external load balancers off a Node, and marks that as
// our doing. It is one write, so a kill leaves all of it or none.
func (c *Client) Cordon(ctx context.Context, name string, cordon cluster.Cordon) error {
	return c.editNode(ctx, name, func(node *corev1.Node) {
		release(node)
		value := string(cordon.State) + " " + cordon.ChangeID
		if node.Spec.Unschedulable || cordon.State == cluster.Skipped {
			value += keepCordon
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonAnnotation, value)
		if cordon.State == cluster.Skipped {
			return
		}
		node.Spec.Unschedulable = true
		// Talos gives each control plane this label, and it must outlast our cordon.
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; !excluded {
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, excludedAnnotation, "true")
		}
	})
}

// Uncordon takes back what Cordon did. A cordon or a label that was there before stays.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	return c.editNode(ctx, name, release)
}

func release(node *corev1.Node) {
	if value := node.Annotations[cordonAnnotation]; value != "" && !strings.HasSuffix(value, keepCordon) {
		node.Spec.Unschedulable = false
	}
	if node.Annotations[excludedAnnotation] != "" && node.Labels[corev1.LabelNodeExcludeBalancers] == "true" {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(node.Annotations, cordonAnnotation)
	delete(node.Annotations, excludedAnnotation)
}

// DeleteNode deletes the Node that was observed, and not a later one of its name.
func (c *Client) DeleteNode(ctx context.Context, node cluster.KubeNode) error {
	err := c.api.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(node.UID))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	if err == nil {
		// Kubernetes collects a deleted Node's pods after about a minute, so this
		// may fail. Until then its system pods fail `talosctl health`.
		_ = c.api.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx,
			*metav1.NewDeleteOptions(0), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
	}
	return err
}

// managed is the content of extrasAnnotation.
type managed struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"` // Each is key:effect.
}

func managedOn(node *corev1.Node) managed {
	var ours managed
	if json.Unmarshal([]byte(node.Annotations[extrasAnnotation]), &ours) != nil {
		return managed{}
	}
	return ours
}

func (m managed) hasTaint(taint corev1.Taint) bool {
	return slices.Contains(m.Taints, taint.Key+":"+string(taint.Effect))
}

func extrasOn(node *corev1.Node) cluster.Extras {
	ours, extras := managedOn(node), cluster.Extras{Labels: map[string]string{}}
	for _, key := range ours.Labels {
		if value, ok := node.Labels[key]; ok {
			extras.Labels[key] = value
		}
	}
	for _, taint := range node.Spec.Taints {
		if ours.hasTaint(taint) {
			extras.Taints = append(extras.Taints, cluster.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
		}
	}
	return extras
}

// SetExtras gives a Node these labels and taints, and takes away those that an
// earlier call gave it.
func (c *Client) SetExtras(ctx context.Context, name string, extras cluster.Extras) error {
	next := managed{Labels: slices.Sorted(maps.Keys(extras.Labels))}
	for _, taint := range extras.Taints {
		next.Taints = append(next.Taints, taint.Key+":"+taint.Effect)
	}
	annotation, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return c.editNode(ctx, name, func(node *corev1.Node) {
		old := managedOn(node)
		for _, key := range old.Labels {
			delete(node.Labels, key)
		}
		for key, value := range extras.Labels {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return old.hasTaint(t) || next.hasTaint(t) })
		for _, taint := range extras.Taints {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, extrasAnnotation, string(annotation))
	})
}
