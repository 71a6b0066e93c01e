package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Rollout is the state of a Deployment in kube-system.
type Rollout struct {
	// Wanted is set if it exists and asks for a pod.
	Wanted bool
	// Problem is empty if its pods are up to date and available.
	Problem string
}

// Rollout reads a Deployment in kube-system, and if need be its pods.
func (c *Client) Rollout(ctx context.Context, name string) (Rollout, error) {
	deployment, err := c.api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return Rollout{Problem: "there is no Deployment kube-system/" + name}, nil
	case err != nil:
		return Rollout{}, err
	case *deployment.Spec.Replicas == 0:
		return Rollout{Problem: "the Deployment kube-system/" + name + " is scaled to 0"}, nil
	}
	status := deployment.Status
	if status.ObservedGeneration >= deployment.Generation && status.Replicas == status.UpdatedReplicas && status.AvailableReplicas > 0 {
		return Rollout{Wanted: true}, nil
	}
	pods, err := c.Pods(ctx, metav1.NamespaceSystem, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)})
	if err != nil {
		return Rollout{}, err
	}
	problem := "the Deployment kube-system/" + name + " has no new pod yet"
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && !podReady(&pod) {
			problem = fmt.Sprintf("pod kube-system/%s is %s", pod.Name, whyNotReady(pod))
		}
	}
	return Rollout{Wanted: true, Problem: problem}, nil
}

func whyNotReady(pod corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSuffix("in "+waiting.Reason+" ("+waiting.Message+")", " ()")
		}
	}
	if pod.Spec.NodeName == "" {
		return "not scheduled to a node"
	}
	return cmp.Or(strings.ToLower(string(pod.Status.Phase)), "pending") + " and not ready"
}

// SystemConfig reads one key of a ConfigMap in kube-system. It is empty if absent.
func (c *Client) SystemConfig(ctx context.Context, name, key string) (string, error) {
	configMap, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return configMap.Data[key], nil
}

// Remove deletes objects of built-in kinds, last first. It leaves any that lacks
// the labels given with it, since that one is somebody else's.
func (c *Client) Remove(ctx context.Context, objects []map[string]any) error {
	resources, err := dynamic.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return err
	}
	for _, content := range slices.Backward(objects) {
		object := &unstructured.Unstructured{Object: content}
		plural, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		api := resources.Resource(plural).Namespace(object.GetNamespace())
		found, err := api.Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil && hasLabels(found, object.GetLabels()) {
			err = api.Delete(ctx, object.GetName(), *metav1.NewPreconditionDeleteOptions(string(found.GetUID())))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func hasLabels(object metav1.Object, labels map[string]string) bool {
	for key, value := range labels {
		if object.GetLabels()[key] != value {
			return false
		}
	}
	return true
}

// Tainted names the marked Nodes that have a taint and whose kubelets are alive.
func (c *Client) Tainted(ctx context.Context, key string) ([]string, error) {
	nodes, err := c.Nodes(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, node := range nodes {
		if seen := Describe(&node); seen.Ready != cluster.Unknown && seen.Mark.Owner != "" &&
			slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key }) {
			names = append(names, node.Name)
		}
	}
	return names, nil
}

// UnlessGone drops the error of a call on an object that no longer exists.
func UnlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
