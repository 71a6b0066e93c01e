package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

// The ConfigMap in kube-system that records the last sync of Talos's manifests.
const (
	syncRecord = "talos-native"
	syncKey    = "manifests"
	awaitedKey = "awaited"
	knownKey   = "known"
)

func (c *Client) syncedManifests(ctx context.Context) (string, error) {
	return c.SystemConfig(ctx, syncRecord, syncKey)
}

// Awaited lists the workloads that a sync has changed, and has not seen roll out.
func (c *Client) Awaited(ctx context.Context) ([]manifest.ID, error) {
	keys, err := c.SystemConfig(ctx, syncRecord, awaitedKey)
	return parseKeys(strings.Fields(keys)), err
}

// RecordSync notes on the cluster how far a sync has come.
func (c *Client) RecordSync(ctx context.Context, id string, awaited []manifest.ID) error {
	return c.record(ctx, syncRecord, map[string]string{syncKey: id}, awaitedKey, awaited)
}

// Known lists the objects that Remember was last given.
func (c *Client) Known(ctx context.Context) ([]manifest.ID, error) {
	keys, err := c.SystemConfig(ctx, syncRecord, knownKey)
	return parseKeys(strings.Fields(keys)), err
}

// Remember keeps a list of objects on the cluster, apart from Talos's inventory.
func (c *Client) Remember(ctx context.Context, known []manifest.ID) error {
	return c.record(ctx, syncRecord+"-"+knownKey, map[string]string{}, knownKey, known)
}

// record replaces the keys that a manager has in our ConfigMap.
func (c *Client) record(ctx context.Context, manager string, data map[string]string, listKey string, ids []manifest.ID) error {
	var keys []string
	for _, id := range ids {
		keys = append(keys, id.Key())
	}
	if slices.Sort(keys); len(keys) > 0 {
		data[listKey] = strings.Join(slices.Compact(keys), "\n")
	}
	configMap := coreapply.ConfigMap(syncRecord, metav1.NamespaceSystem).WithData(data)
	_, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Apply(ctx, configMap, metav1.ApplyOptions{FieldManager: manager, Force: true})
	return err
}

// Inventory lists the objects that came from Talos's manifests. Talos writes it from
// 1.13 on, and so does `talosctl upgrade-k8s`.
func (c *Client) Inventory(ctx context.Context) ([]manifest.ID, error) {
	inventory, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, manifest.Inventory, metav1.GetOptions{})
	if err != nil {
		return nil, UnlessGone(err)
	}
	return parseKeys(slices.Sorted(maps.Keys(inventory.Data))), nil
}

// EditInventory changes single keys, so that it undoes no other writer's work.
func (c *Client) EditInventory(ctx context.Context, add, remove []manifest.ID) error {
	data := map[string]*string{}
	for _, id := range remove {
		data[id.Key()] = nil
	}
	for _, id := range add {
		// A role's name may hold what no key can, or an underscore, for which Talos and
		// talosctl would refuse the whole inventory.
		if len(validation.IsConfigMapKey(id.Key())) == 0 && !strings.Contains(id.Name, "_") {
			data[id.Key()] = new("")
		}
	}
	patch, err := json.Marshal(map[string]any{"data": data})
	if err != nil || len(data) == 0 {
		return err
	}
	configMaps := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	edit := func() error {
		_, err := configMaps.Patch(ctx, manifest.Inventory, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manifest.Manager})
		return err
	}
	if err := edit(); !apierrors.IsNotFound(err) {
		return err
	}
	_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: manifest.Inventory}}, metav1.CreateOptions{FieldManager: manifest.Manager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return edit()
}

func parseKeys(keys []string) (ids []manifest.ID) {
	for _, key := range keys {
		if id, ok := manifest.ParseKey(key); ok {
			ids = append(ids, id)
		}
	}
	return ids
}
