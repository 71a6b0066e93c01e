//go:build faults

package reconcile_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

const poolDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.storage.example}
spec:
  group: storage.example
  scope: Cluster
  names: {plural: pools, kind: Pool}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// A pool is short of a replica from a node's reboot until catchUp after that node is
// back. For the first part of that time, its status has not noticed.
const unnoticed, catchUp = 2 * time.Second, 5 * time.Second

// pool stands in for a storage system with a replica on each node.
type pool struct {
	mu sync.Mutex
	// away is the node whose replica is missing, and back since when it is in service again.
	away     string
	back     time.Time
	degraded bool
	// rebooted lists the nodes in order, and overlaps those that went while a replica was missing.
	rebooted, overlaps []string
}

func (w *world) runPool() *pool {
	w.t.Helper()
	config, err := w.RESTConfig()
	require.NoError(w.t, err)
	client, err := dynamic.NewForConfig(config)
	require.NoError(w.t, err)
	create := func(resource dynamic.ResourceInterface, text string) bool {
		var object unstructured.Unstructured
		require.NoError(w.t, yaml.Unmarshal([]byte(text), &object.Object))
		_, err := resource.Create(w.Context(), &object, metav1.CreateOptions{})
		return err == nil
	}
	pools := client.Resource(schema.GroupVersionResource{Group: "storage.example", Version: "v1", Resource: "pools"})
	require.True(w.t, create(client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}), poolDefinition))
	w.WaitFor("the pool", func() bool {
		return create(pools, `{apiVersion: storage.example/v1, kind: Pool, metadata: {name: main}, status: {healthy: true}}`)
	})
	w.spec.Rollout.Checks = []cluster.Check{{Path: "rollout.checks[0]", APIVersion: "storage.example/v1", Kind: "Pool", Expr: "object.status.healthy"}}

	p, nodes := &pool{}, w.Kubernetes().CoreV1().Nodes()
	w.AddHook(sim.Hook{Match: sim.Method("Reboot"), Before: func(_ context.Context, call sim.Call) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.away != "" {
			p.overlaps = append(p.overlaps, call.Hostname+" beside "+p.away)
		}
		p.away, p.back, p.rebooted = call.Hostname, time.Time{}, append(p.rebooted, call.Hostname)
		return nil
	}})
	report := func(ctx context.Context, healthy bool) bool {
		_, err := pools.Patch(ctx, "main", types.MergePatchType, fmt.Appendf(nil, `{"status": {"healthy": %t}}`, healthy), metav1.PatchOptions{})
		return err == nil
	}
	var operator sync.WaitGroup
	ctx, stop := context.WithTimeout(w.t.Context(), 15*time.Minute)
	w.t.Cleanup(func() { stop(); operator.Wait() })
	operator.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			p.mu.Lock()
			switch {
			case p.away == "":
			case p.back.IsZero():
				if node, err := nodes.Get(ctx, p.away, metav1.GetOptions{}); err == nil && !node.Spec.Unschedulable {
					p.back = time.Now()
				}
			case !p.degraded:
				p.degraded = time.Since(p.back) > unnoticed && report(ctx, false)
			case time.Since(p.back) > catchUp && report(ctx, true):
				p.away, p.degraded = "", false
			}
			p.mu.Unlock()
		}
	})
	return p
}

// isDegradedAfter reports whether the status says so, after that many reboots.
func (p *pool) isDegradedAfter(reboots int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.rebooted) == reboots && p.degraded
}

func (w *world) requireUpgradedInTurn(p *pool) {
	w.t.Helper()
	const all = "cp-1 cp-2 cp-3 w-1 w-2 w-3"
	p.mu.Lock()
	defer p.mu.Unlock()
	require.Empty(w.t, p.overlaps)
	require.ElementsMatch(w.t, names(all), p.rebooted)
	w.requireTalos("v1.13.10", all)
	for _, name := range w.spec.Names(cluster.Worker) {
		w.requireInService(name)
	}
	require.Contains(w.t, w.node("cp-1").Labels, corev1.LabelNodeExcludeBalancers, "that label is Talos's")
}

func TestNoSecondNodeGoesDownWhileTheStorageCatchesUp(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 3, 0)
	p := w.runPool()
	w.spec.TalosVersion = version(t, "v1.13.10")
	w.mustUp()
	w.requireUpgradedInTurn(p)
	require.Contains(t, w.said.String(), ": drain w-2: rollout.checks[0]: Pool main does not meet `object.status.healthy`")
}

func TestNoSecondNodeGoesDownThoughTheUpdateIsKilled(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 3, 0)
	p := w.runPool()
	w.spec.TalosVersion = version(t, "v1.13.10")

	w.killAfter(sim.Method("Reboot"))
	w.killWhen(func() bool { return p.isDegradedAfter(2) })
	// The fourth node is back and uncordoned, and the status still says that all is well.
	w.killWhen(func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.rebooted) == 4 && !p.back.IsZero()
	})
	w.killAfter(upgrading)
	require.Contains(t, w.node("w-2").Labels, corev1.LabelNodeExcludeBalancers)
	w.mustUp()
	w.requireUpgradedInTurn(p)
}

func TestARebootWaitsForAVolumeUnlessDrainsAreOff(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 0)
	attachments := w.Kubernetes().StorageV1().VolumeAttachments()
	_, err := attachments.Create(w.Context(), &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "csi-1"},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: "csi.example", NodeName: "w-1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pv-db")}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	w.spec.WorkerPatches = patches(needsReboot)
	w.spec.Timeouts.Drain = 3 * time.Second
	w.upFails("cannot drain w-1: volume pv-db is still attached (VolumeAttachment csi-1). Waited 3s (timeouts.drain).", "w-1 was not taken down")
	require.Empty(t, w.Calls(sim.Method("Reboot")))
	w.requireInService("w-1")

	w.deploy(1, 1, "w-1")
	w.spec.Rollout.SkipDrain = true
	require.NoError(t, w.up())
	require.Equal(t, names("w-1"), w.callers(sim.Method("Reboot")))
	require.True(t, slices.ContainsFunc(w.Violations(), func(text string) bool { return strings.HasSuffix(text, "undrained: it was not cordoned") }), w.Violations())
	w.requireInService("w-1")
}
