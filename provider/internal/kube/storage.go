package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Storage is what a cluster has of one CSI driver. What it lacks is nil.
type Storage struct {
	Driver  *storagev1.CSIDriver
	Class   *storagev1.StorageClass
	Volumes []corev1.PersistentVolume
}

// Storage reads a driver, one of its classes, and its volumes of any class.
func (c *Client) Storage(ctx context.Context, driver, class string) (found Storage, err error) {
	if found.Driver, err = orNil(c.api.StorageV1().CSIDrivers().Get(ctx, driver, metav1.GetOptions{})); err != nil {
		return Storage{}, err
	}
	if found.Class, err = orNil(c.api.StorageV1().StorageClasses().Get(ctx, class, metav1.GetOptions{})); err != nil {
		return Storage{}, err
	}
	volumes, err := list[corev1.PersistentVolume](ctx, c.api.CoreV1().PersistentVolumes().List, metav1.ListOptions{})
	found.Volumes = slices.DeleteFunc(volumes, func(v corev1.PersistentVolume) bool { return v.Spec.CSI == nil || v.Spec.CSI.Driver != driver })
	return found, err
}

// SystemSecret reads one key of a Secret in kube-system. It is empty if absent.
func (c *Client) SystemSecret(ctx context.Context, name, key string) (string, error) {
	secret, err := orNil(c.api.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{}))
	if secret == nil {
		return "", err
	}
	return string(secret.Data[key]), nil
}

// WithoutDriver names the marked Nodes that are Ready, and whose kubelets do not know a CSI driver.
func (c *Client) WithoutDriver(ctx context.Context, driver string) ([]string, error) {
	nodes, err := c.Nodes(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	registrations, err := list[storagev1.CSINode](ctx, c.api.StorageV1().CSINodes().List, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	knows := map[string]bool{}
	for _, registration := range registrations {
		knows[registration.Name] = slices.ContainsFunc(registration.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver })
	}
	var names []string
	for _, node := range nodes {
		if seen := Describe(&node); seen.Ready == cluster.Yes && seen.Mark.Owner != "" && !knows[node.Name] {
			names = append(names, node.Name)
		}
	}
	return names, nil
}

// orNil takes the results of a Get, and gives nil for an object that does not exist.
func orNil[T any](object *T, err error) (*T, error) {
	if err != nil {
		return nil, UnlessGone(err)
	}
	return object, nil
}
