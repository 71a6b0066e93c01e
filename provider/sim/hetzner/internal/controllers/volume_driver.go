package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

const (
	driverProgram = "hcloud-csi-driver"
	driverName    = "csi.hetzner.cloud"
	locationLabel = driverName + "/location"
)

// volumeDriver is the driver's controller with its sidecars. It also plays the
// kubelets, the binder and the attach-detach controller, for its own volumes.
type volumeDriver struct {
	*process

	// kubernetes has the rights for those parts. The sidecars have only the pod's.
	kubernetes kubernetes.Interface
	labels     map[string]string
	// servers are those of the Nodes on which the driver has registered.
	servers map[types.UID]*hcloud.Server
}

func startVolumeDriver(ctx context.Context, p *process) (func(context.Context), error) {
	d := &volumeDriver{process: p, labels: map[string]string{"managed-by": "csi-driver"}, servers: map[types.UID]*hcloud.Server{}}
	if !strings.HasPrefix(p.env["CSI_ENDPOINT"], "unix://") {
		return nil, errors.New("CSI_ENDPOINT must be a unix:// address")
	}
	for pair := range strings.FieldsFuncSeq(p.env["HCLOUD_VOLUME_EXTRA_LABELS"], func(r rune) bool { return r == ',' }) {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("HCLOUD_VOLUME_EXTRA_LABELS: %q is no label", pair)
		}
		d.labels[key] = value
	}
	var err error
	d.kubernetes, err = p.cluster.ClientAs("")
	if err := cmp.Or(err, p.may(ctx, "list watch", "nodes pods persistentvolumes persistentvolumeclaims "+
		"storageclasses.storage.k8s.io csinodes.storage.k8s.io volumeattachments.storage.k8s.io")); err != nil {
		return nil, err
	}

	return func(ctx context.Context) {
		// What fails is tried again in the next turn.
		for sleep(ctx, 2*tick) {
			d.register(ctx)
			if wanted, err := d.syncClaims(ctx); err == nil {
				d.syncAttachments(ctx, wanted)
			}
		}
	}, nil
}

func containerOf(pod *corev1.Pod, program string) *corev1.Container {
	for i, container := range pod.Spec.Containers {
		if name, _ := splitImage(container.Image); name == program {
			return &pod.Spec.Containers[i]
		}
	}
	return nil
}

// servesNode reports whether a pod is one through which a kubelet can mount volumes.
func servesNode(pod *corev1.Pod) bool {
	driver := containerOf(pod, driverProgram)
	return pod.Status.Phase == corev1.PodRunning && driver != nil && slices.Contains(driver.Args, "-node") && containerOf(pod, "csi-node-driver-registrar") != nil &&
		driver.SecurityContext != nil && driver.SecurityContext.Privileged != nil && *driver.SecurityContext.Privileged
}

func (d *volumeDriver) node(name string) *corev1.Node {
	return find(d.cluster.Nodes(), func(node *corev1.Node) bool { return node.Name == name })
}

// register gives each Node that has the driver's pod its CSINode and its location.
func (d *volumeDriver) register(ctx context.Context) {
	for _, pod := range filter(d.cluster.Pods(), servesNode) {
		node := d.node(pod.Spec.NodeName)
		if node == nil || d.servers[node.UID] != nil {
			continue
		}
		servers, _ := d.cloud.Server.All(ctx)
		server := find(servers, func(s *hcloud.Server) bool { return runsOn(node, s) })
		if server == nil {
			continue
		}
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, locationLabel, server.Location.Name)
		if _, err := d.kubernetes.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			continue
		}
		_, err := d.kubernetes.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}},
			Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: driverName, NodeID: fmt.Sprint(server.ID), TopologyKeys: []string{locationLabel}}}},
		}, metav1.CreateOptions{})
		if unlessExists(err) == nil {
			d.servers[node.UID] = server
		}
	}
}

// syncClaims makes a volume for each claim whose pod has a Node, and lets go of
// those that are deleted. It gives the Node that wants each PersistentVolume.
func (d *volumeDriver) syncClaims(ctx context.Context) (map[string]*corev1.Node, error) {
	claims, err := d.client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	wanted := map[string]*corev1.Node{}
	for _, claim := range claims.Items {
		user := find(d.cluster.Pods(), func(pod *corev1.Pod) bool {
			return pod.Namespace == claim.Namespace && pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
				return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
			})
		})
		if user == nil {
			if claim.DeletionTimestamp != nil {
				_ = d.release(ctx, &claim)
			}
			continue
		}
		switch node := d.node(user.Spec.NodeName); {
		case node == nil:
		case claim.Spec.VolumeName != "":
			wanted[claim.Spec.VolumeName] = node
		case d.servers[node.UID] != nil && containerOf(d.pod, "csi-provisioner") != nil:
			_ = d.provision(ctx, &claim, d.servers[node.UID].Location)
		}
	}
	return wanted, nil
}

func (d *volumeDriver) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, location *hcloud.Location) error {
	if claim.Spec.StorageClassName == nil {
		return nil
	}
	class, err := d.client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if err != nil || class.Provisioner != driverName {
		return err
	}
	name, labels := "pvc-"+string(claim.UID), maps.Clone(d.labels)
	if slices.Contains(containerOf(d.pod, "csi-provisioner").Args, "--extra-create-metadata") {
		labels["pv-name"], labels["pvc-name"], labels["pvc-namespace"] = name, claim.Name, claim.Namespace
	}
	volume, _, err := d.cloud.Volume.GetByName(ctx, name)
	if err == nil && volume == nil {
		var created hcloud.VolumeCreateResult
		size := max(10, int((claim.Spec.Resources.Requests.Storage().Value()+1<<30-1)>>30))
		if created, _, err = d.cloud.Volume.Create(ctx, hcloud.VolumeCreateOpts{Name: name, Size: size, Location: location, Labels: labels}); err == nil {
			volume, err = created.Volume, d.cloud.Action.WaitFor(ctx, created.Action)
		}
	}
	if err != nil {
		return err
	}

	source := &corev1.CSIPersistentVolumeSource{Driver: driverName, VolumeHandle: fmt.Sprint(volume.ID)}
	if secret := class.Parameters["csi.storage.k8s.io/node-publish-secret-name"]; secret != "" {
		source.NodePublishSecretRef = &corev1.SecretReference{Name: secret, Namespace: class.Parameters["csi.storage.k8s.io/node-publish-secret-namespace"]}
	}
	_, err = d.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: source}, StorageClassName: class.Name, PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
		Capacity:    corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(int64(volume.Size)<<30, resource.BinarySI)},
		AccessModes: claim.Spec.AccessModes, ClaimRef: &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: locationLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{volume.Location.Name}}},
		}}}},
	}}, metav1.CreateOptions{})
	if err := cmp.Or(unlessExists(err), d.setPhase(ctx, name, corev1.VolumeBound)); err != nil {
		return err
	}
	claims := d.kubernetes.CoreV1().PersistentVolumeClaims(claim.Namespace)
	claim.Status.Phase = corev1.ClaimBound
	if claim, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err == nil {
		claim.Spec.VolumeName = name
		_, err = claims.Update(ctx, claim, metav1.UpdateOptions{})
	}
	return err
}

func (d *volumeDriver) setPhase(ctx context.Context, volume string, phase corev1.PersistentVolumePhase) error {
	patch := fmt.Appendf(nil, `{"status": {"phase": %q}}`, phase)
	_, err := d.kubernetes.CoreV1().PersistentVolumes().Patch(ctx, volume, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// volumeOf gives no volume for a PersistentVolume of another driver.
func (d *volumeDriver) volumeOf(ctx context.Context, name string) (*corev1.PersistentVolume, *hcloud.Volume, error) {
	persistent, err := d.client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || persistent.Spec.CSI == nil || persistent.Spec.CSI.Driver != driverName {
		return nil, nil, err
	}
	id, _ := strconv.ParseInt(persistent.Spec.CSI.VolumeHandle, 10, 64)
	volume, _, err := d.cloud.Volume.GetByID(ctx, id)
	return persistent, volume, err
}

// release lets a deleted claim go, and under the policy Delete its volume too.
func (d *volumeDriver) release(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if name := claim.Spec.VolumeName; name != "" {
		persistent, volume, err := d.volumeOf(ctx, name)
		if err != nil || persistent == nil {
			return err
		}
		if err = d.setPhase(ctx, name, corev1.VolumeReleased); err == nil && volume != nil && persistent.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			if _, err = d.cloud.Volume.Delete(ctx, volume); err == nil {
				err = d.client.CoreV1().PersistentVolumes().Delete(ctx, name, metav1.DeleteOptions{})
			}
		}
		if err != nil {
			return err
		}
	}
	claim.Finalizers = filter(claim.Finalizers, func(name string) bool { return name != "kubernetes.io/pvc-protection" })
	_, err := d.kubernetes.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	return err
}
