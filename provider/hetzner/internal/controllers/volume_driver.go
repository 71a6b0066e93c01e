package controllers

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
)

const (
	driverName  = "csi.hetzner.cloud"
	driverImage = "docker.io/hetznercloud/hcloud-csi-driver:v2.22.1"
	className   = "hcloud-volumes"

	passphraseSecret = "hcloud-csi-encryption"
	passphraseKey    = "encryption-passphrase"

	// volumeLabel is not the owner's label, by which a destroy finds what to delete.
	volumeLabel = cluster.AnnotationPrefix + "cluster"
)

// VolumeDriver gives claims their volumes, and attaches each where its pod runs.
type VolumeDriver struct {
	Access
	// Prefix names the cluster in a label of each volume.
	Prefix, Location string
	DefaultClass     bool
	// Passphrase is empty if volumes are not encrypted.
	Passphrase string
}

func (VolumeDriver) deployment() string { return "hcloud-csi-controller" }

// Objects are what it consists of.
func (d VolumeDriver) Objects() ([]map[string]any, error) {
	env := d.environment(map[string]string{"HCLOUD_VOLUME_DEFAULT_LOCATION": d.Location, "HCLOUD_VOLUME_EXTRA_LABELS": volumeLabel + "=" + d.Prefix})
	objects, err := manifest{Access: d.Access, Image: driverImage, Env: env}.objects("volume-driver.yaml")
	if d.Passphrase != "" {
		objects = append(objects, d.secret())
	}
	return append(objects, d.class()), err
}

func (d VolumeDriver) secret() map[string]any {
	secret := own("v1", "Secret", "kube-system", passphraseSecret)
	secret.Object["data"] = map[string]any{passphraseKey: base64.StdEncoding.EncodeToString([]byte(d.Passphrase))}
	return secret.Object
}

// class retains volumes: a destroy deletes the program's claims while the driver
// still runs, and under the policy Delete their volumes would go with them.
func (d VolumeDriver) class() map[string]any {
	class := own("storage.k8s.io/v1", "StorageClass", "", className)
	class.SetAnnotations(map[string]string{"storageclass.kubernetes.io/is-default-class": strconv.FormatBool(d.DefaultClass)})
	maps.Copy(class.Object, map[string]any{"provisioner": driverName, "reclaimPolicy": "Retain", "volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true})
	if d.Passphrase != "" {
		class.Object["parameters"] = map[string]any{
			"csi.storage.k8s.io/node-publish-secret-namespace": "kube-system", "csi.storage.k8s.io/node-publish-secret-name": passphraseSecret,
		}
	}
	return class.Object
}

func (d VolumeDriver) obsolete() []map[string]any {
	if d.Passphrase != "" {
		return nil
	}
	return []map[string]any{d.secret()}
}

// problem asks the kubelets, which list a driver only once its pod has answered them.
func (VolumeDriver) problem(ctx context.Context, client *kube.Client) (string, error) {
	names, err := client.WithoutDriver(ctx, driverName)
	if len(names) == 0 {
		return "", err
	}
	return "it has not registered on " + health.List(names) + "; check the log of the pod kube-system/hcloud-csi-node there", nil
}

func (d VolumeDriver) prepare(ctx context.Context, client *kube.Client, wanted bool) (refusal string, err error) {
	storage, err := client.Storage(ctx, driverName, className)
	if err != nil {
		return "", err
	}
	passphrase, err := client.SystemSecret(ctx, passphraseSecret, passphraseKey)
	if err != nil {
		return "", err
	}
	if refusal = d.refusal(storage, passphrase, wanted); refusal != "" {
		return refusal, nil
	}
	// A class's parameters cannot change. Volumes that were made from it do not need it.
	if class := storage.Class; wanted && class != nil && (len(class.Parameters) > 0) != (d.Passphrase != "") {
		return "", client.Remove(ctx, []map[string]any{d.class()})
	}
	return "", nil
}

// refusal says why the driver may not be deployed, or unless it is wanted, removed.
// The passphrase is the one that the cluster holds.
func (d VolumeDriver) refusal(storage kube.Storage, passphrase string, wanted bool) string {
	const theirs = "csi.enabled: the cluster has a %s that this provider did not make. Uninstall your own driver first, which leaves its volumes, or remove csi"
	ours := storage.Driver != nil && isOwn(storage.Driver)
	switch {
	case !wanted && !ours:
		return ""
	case storage.Driver != nil && !ours:
		return fmt.Sprintf(theirs, "CSIDriver "+driverName)
	case wanted && storage.Class != nil && !isOwn(storage.Class):
		return fmt.Sprintf(theirs, "StorageClass "+className)
	}
	var claims, encrypted []string
	for _, volume := range storage.Volumes {
		if claim := volume.Spec.ClaimRef; claim != nil && volume.Status.Phase != corev1.VolumeReleased {
			claims = append(claims, claim.Namespace+"/"+claim.Name)
		}
		if key := volume.Spec.CSI.NodePublishSecretRef; key != nil && key.Namespace == "kube-system" && key.Name == passphraseSecret {
			encrypted = append(encrypted, volume.Name)
		}
	}
	slices.Sort(claims)
	switch {
	case !wanted && len(claims) > 0:
		return "csi.enabled: without the driver no pod could mount or release the volumes of " + health.List(claims) + ". Set it back to true, or delete those claims first"
	case len(encrypted) > 0 && passphrase != "" && (!wanted || passphrase != d.Passphrase):
		return "csi.encryptionPassphrase: only the present one opens " + health.List(encrypted) + ". Set csi back, or copy the data out and delete those PersistentVolumes first"
	}
	return ""
}
