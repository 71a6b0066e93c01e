package controllers

import (
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
)

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

func providerID(server *hcloud.Server) string { return fmt.Sprint("hcloud://", server.ID) }

// runsOn matches by provider ID, and by name until the Node has one.
func runsOn(node *corev1.Node, server *hcloud.Server) bool {
	if node.Spec.ProviderID != "" {
		return node.Spec.ProviderID == providerID(server)
	}
	return node.Name == server.Name
}

// cloudLabels are what the cloud controller manager puts on a Node.
func cloudLabels(serverType, location string) map[string]string {
	return map[string]string{
		corev1.LabelInstanceTypeStable: serverType, corev1.LabelTopologyRegion: location, "instance.hetzner.cloud/provided-by": "cloud",
	}
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func removeTaint(node *corev1.Node, key string) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// find returns the first match, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
