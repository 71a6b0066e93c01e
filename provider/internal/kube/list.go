package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Nodes lists the Nodes that the options select.
func (c *Client) Nodes(ctx context.Context, options metav1.ListOptions) ([]corev1.Node, error) {
	list, err := c.api.CoreV1().Nodes().List(ctx, options)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Pods lists the pods of a namespace that the options select.
func (c *Client) Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	list, err := c.api.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Budgets lists the disruption budgets of a namespace.
func (c *Client) Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	list, err := c.api.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
