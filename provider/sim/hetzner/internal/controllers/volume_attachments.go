package controllers

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// syncAttachments moves each volume to the Node that wants it. A volume has one
// VolumeAttachment at a time, which goes only once the volume is detached.
func (d *volumeDriver) syncAttachments(ctx context.Context, wanted map[string]*corev1.Node) {
	list, err := d.client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil || containerOf(d.pod, "csi-attacher") == nil {
		return
	}
	for _, attachment := range list.Items {
		name := attachment.Spec.Source.PersistentVolumeName
		if attachment.Spec.Attacher != driverName || name == nil {
			continue
		}
		switch node := wanted[*name]; {
		case node == nil || node.Name != attachment.Spec.NodeName:
			_ = d.detach(ctx, &attachment)
		case !attachment.Status.Attached && d.servers[node.UID] != nil:
			_ = d.attach(ctx, &attachment, d.servers[node.UID])
		}
		delete(wanted, *name)
	}
	for name, node := range wanted {
		if _, volume, _ := d.volumeOf(ctx, name); volume != nil {
			_, _ = d.kubernetes.StorageV1().VolumeAttachments().Create(ctx, &storagev1.VolumeAttachment{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "csi-"},
				Spec:       storagev1.VolumeAttachmentSpec{Attacher: driverName, NodeName: node.Name, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name}},
			}, metav1.CreateOptions{})
		}
	}
}

func (d *volumeDriver) attach(ctx context.Context, attachment *storagev1.VolumeAttachment, server *hcloud.Server) error {
	_, volume, err := d.volumeOf(ctx, *attachment.Spec.Source.PersistentVolumeName)
	if err == nil && volume != nil && (volume.Server == nil || volume.Server.ID != server.ID) {
		err = d.waiter(ctx)(d.cloud.Volume.Attach(ctx, volume, server))
	}
	if err != nil || volume == nil {
		return err
	}
	_, err = d.client.StorageV1().VolumeAttachments().Patch(ctx, attachment.Name, types.MergePatchType, []byte(`{"status": {"attached": true}}`), metav1.PatchOptions{}, "status")
	return err
}

func (d *volumeDriver) detach(ctx context.Context, attachment *storagev1.VolumeAttachment) error {
	_, volume, err := d.volumeOf(ctx, *attachment.Spec.Source.PersistentVolumeName)
	if err == nil && volume != nil && volume.Server != nil {
		err = d.waiter(ctx)(d.cloud.Volume.Detach(ctx, volume))
	}
	if err != nil {
		return err
	}
	return d.kubernetes.StorageV1().VolumeAttachments().Delete(ctx, attachment.Name, metav1.DeleteOptions{})
}

func unlessExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
