package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// pageSize is kubectl's. The API server builds each reply whole in memory, and
// a control plane has least to spare while another is down for an update.
const pageSize = 500

// list reads a collection in pages, which together show one moment.
func list[Item any, List runtime.Object](
	ctx context.Context, page func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions,
) ([]Item, error) {
	options.Limit = pageSize
	whole, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return page(ctx, options)
	}).List(ctx, options)
	if err != nil {
		return nil, err
	}
	items := make([]Item, 0, meta.LenList(whole))
	err = meta.EachListItem(whole, func(item runtime.Object) error {
		items = append(items, *any(item).(*Item))
		return nil
	})
	return items, err
}

// Nodes lists the Nodes that the options select.
func (c *Client) Nodes(ctx context.Context, options metav1.ListOptions) ([]corev1.Node, error) {
	return list[corev1.Node](ctx, c.api.CoreV1().Nodes().List, options)
}

// Pods lists the pods of a namespace that the options select.
func (c *Client) Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	return list[corev1.Pod](ctx, c.api.CoreV1().Pods(namespace).List, options)
}

// Budgets lists the disruption budgets of a namespace.
func (c *Client) Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	return list[policyv1.PodDisruptionBudget](ctx, c.api.PolicyV1().PodDisruptionBudgets(namespace).List, metav1.ListOptions{})
}
