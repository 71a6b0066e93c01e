package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// longestDetach bounds the wait for a volume that is unmounted and not yet detached.
const longestDetach = 2 * time.Minute

// volumesLeft says which volumes of the evicted pods are still attached. A node that
// goes down with one mounted keeps it: Kubernetes waits for the kubelet to unmount
// it, and until then the pod cannot start elsewhere.
func (d *draining) volumesLeft(ctx context.Context, client *Client, last bool) (string, error) {
	attachments, err := client.attachmentsToGo(ctx, d.Node)
	if err != nil || len(attachments) == 0 {
		return "", err
	}
	var findings []string
	for _, attachment := range attachments {
		finding := fmt.Sprintf("volume %s is still attached (VolumeAttachment %s)", *attachment.Spec.Source.PersistentVolumeName, attachment.Name)
		if failure := attachment.Status.DetachError; failure != nil {
			finding += ", and its driver says: " + failure.Message
		}
		findings = append(findings, finding)
	}
	left := some(findings, len(findings))

	// Kubernetes deletes an attachment once the volume is unmounted, so its data is
	// safe by then. The rest is up to the driver's controller, which this very drain
	// may have left with no node to run on.
	mounted := slices.ContainsFunc(attachments, func(a storagev1.VolumeAttachment) bool { return a.DeletionTimestamp == nil })
	if mounted || !last && time.Since(d.emptySince) < longestDetach {
		return left, nil
	}
	d.Warn(fmt.Sprintf("Going on with volumes that %s has unmounted, and that their driver has not detached: %s.", d.Node, left))
	return "", nil
}

// attachmentsToGo lists a Node's VolumeAttachments, but for those of the pods that
// stay on it, such as a DaemonSet's.
func (c *Client) attachmentsToGo(ctx context.Context, node string) ([]storagev1.VolumeAttachment, error) {
	// The API cannot select them by node.
	attachments, err := list[storagev1.VolumeAttachment](ctx, c.api.StorageV1().VolumeAttachments().List, metav1.ListOptions{})
	attachments = slices.DeleteFunc(attachments, func(a storagev1.VolumeAttachment) bool {
		return a.Spec.NodeName != node || a.Spec.Source.PersistentVolumeName == nil
	})
	if err != nil || len(attachments) == 0 {
		return nil, err
	}
	inUse, err := c.volumesInUse(ctx, node)
	return slices.DeleteFunc(attachments, func(a storagev1.VolumeAttachment) bool { return inUse[*a.Spec.Source.PersistentVolumeName] }), err
}

// volumesInUse names the PersistentVolumes that the pods on a Node claim.
func (c *Client) volumesInUse(ctx context.Context, node string) (map[string]bool, error) {
	pods, err := c.Pods(ctx, metav1.NamespaceAll, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	inUse := map[string]bool{}
	for _, pod := range pods {
		for _, name := range claimsOf(pod) {
			claim, err := c.api.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				inUse[claim.Spec.VolumeName] = true
			} else if UnlessGone(err) != nil {
				return nil, err
			}
		}
	}
	return inUse, nil
}

func claimsOf(pod corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}
