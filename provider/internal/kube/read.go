package kube

import (
	"context"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

const systemPods = "k8s-app in (kube-apiserver,kube-controller-manager,kube-scheduler,kube-proxy,kube-dns)"

// Read lists the Nodes with their leases and system pods, and reads the mark
// of the last manifest sync.
func (c *Client) Read(ctx context.Context) (nodes map[string]cluster.KubeNode, manifests string, err error) {
	var (
		nodeList []corev1.Node
		leases   []coordinationv1.Lease
		pods     []corev1.Pod
	)
	group, ctx := safely.WithContext(ctx)
	group.Go(func() (err error) {
		nodeList, err = c.Nodes(ctx, metav1.ListOptions{})
		return err
	})
	group.Go(func() (err error) {
		leases, err = list[coordinationv1.Lease](ctx, c.api.CoordinationV1().Leases(corev1.NamespaceNodeLease).List, metav1.ListOptions{})
		return err
	})
	group.Go(func() (err error) {
		pods, err = c.Pods(ctx, metav1.NamespaceSystem, metav1.ListOptions{LabelSelector: systemPods})
		return err
	})
	group.Go(func() (err error) { manifests, err = c.syncedManifests(ctx); return err })
	if err := group.Wait(); err != nil {
		return nil, "", err
	}

	nodes = make(map[string]cluster.KubeNode, len(nodeList))
	for i := range nodeList {
		nodes[nodeList[i].Name] = Describe(&nodeList[i])
	}
	now := c.serverNow()
	for i := range leases {
		lease := &leases[i]
		if node, ok := nodes[lease.Name]; ok && lease.Spec.RenewTime != nil {
			node.Renewed, node.LeaseFresh = lease.Spec.RenewTime.Time, fresh(lease, now)
			nodes[lease.Name] = node
		}
	}
	for i := range pods {
		pod := &pods[i]
		node, ok := nodes[pod.Spec.NodeName]
		if app := pod.Labels["k8s-app"]; ok && pod.DeletionTimestamp == nil && !node.Pods[app].Ready {
			node.Pods[app] = cluster.Pod{
				Ready:         podReady(pod),
				ConfigVersion: pod.Annotations[constants.AnnotationStaticPodConfigVersion],
				FilesVersion:  cluster.PodFilesVersion(pod.Annotations),
				MirrorOf:      pod.Annotations[corev1.MirrorPodAnnotationKey],
			}
		}
	}
	return nodes, manifests, nil
}

// fresh judges a lease by the API server's clock alone where it can: the
// renewal time is by the node's, which may be minutes off.
func fresh(lease *coordinationv1.Lease, serverNow time.Time) bool {
	var written time.Time
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(written) {
			written = entry.Time.Time
		}
	}
	if written.IsZero() {
		written = lease.Spec.RenewTime.Time
	}
	life := 40 * time.Second
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		life = time.Duration(*seconds) * time.Second
	}
	return serverNow.Sub(written) <= life
}

// Describe reads a Node, without its lease and pods.
func Describe(node *corev1.Node) cluster.KubeNode {
	_, controlPlane := node.Labels[constants.LabelNodeRoleControlPlane]
	seen := cluster.KubeNode{
		Name: node.Name, UID: string(node.UID), ControlPlane: controlPlane,
		Mark:   cluster.MarkFrom(node.Annotations),
		BootID: node.Status.NodeInfo.BootID,
		Cordon: cordonOf(node),
		Labels: node.Labels,
		Extras: extrasOn(node).Fingerprint(),
		Pods:   map[string]cluster.Pod{},
	}
	// A kubelet whose version is not a plain release stays unknown.
	seen.Kubelet, _ = cluster.ParseVersion(node.Status.NodeInfo.KubeletVersion)
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && seen.IP == "" {
			seen.IP = address.Address
		}
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			seen.Ready = map[corev1.ConditionStatus]cluster.Fact{corev1.ConditionTrue: cluster.Yes, corev1.ConditionFalse: cluster.No}[condition.Status]
			seen.Detail = condition.Message
		}
	}
	return seen
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
