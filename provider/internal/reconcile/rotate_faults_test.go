//go:build slow && faults

package reconcile_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// follower writes and reads with the kubeconfig of the last update that succeeded.
type follower struct {
	w      *world
	client atomic.Pointer[kubernetes.Clientset]
	// acknowledged counts the writes that the API has accepted, each under the next number.
	acknowledged atomic.Int64
}

func (f *follower) takeOutputs() {
	kubeconfig, err := f.w.secrets.Kubeconfig(pki.KubeconfigOptions{Endpoint: f.w.record.Pins.Endpoint}, time.Now())
	require.NoError(f.w.t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	require.NoError(f.w.t, err)
	config.Dial, config.Timeout = loopback, 3*time.Second
	f.client.Store(kubernetes.NewForConfigOrDie(config))
}

func (f *follower) run(ctx context.Context) {
	for attempt := 0; attempt < 2000 && pause.For(ctx, 500*time.Millisecond) == nil; attempt++ {
		maps := f.client.Load().CoreV1().ConfigMaps("default")
		meta := metav1.ObjectMeta{Name: fmt.Sprint("write-", attempt), Labels: map[string]string{"write": fmt.Sprint(f.acknowledged.Load())}}
		if _, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{}); err != nil {
			continue
		}
		f.acknowledged.Add(1)
		if read, err := maps.Get(ctx, meta.Name, metav1.GetOptions{}); err == nil {
			assert.Equal(f.w.t, meta.Labels, read.Labels)
		}
	}
}

func TestBothCAsAreRotatedUnderAClientThatFollowsTheOutputs(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 2, 0)
	f := &follower{w: w}
	f.takeOutputs()
	ctx, stop := context.WithCancel(t.Context())
	var client sync.WaitGroup
	defer client.Wait()
	defer stop()
	client.Go(func() { f.run(ctx) })
	awaitWrite := func() {
		before := f.acknowledged.Load()
		w.WaitFor("a write", func() bool { return f.acknowledged.Load() > before })
	}
	awaitWrite()

	old := w.rotate(pki.Triggers{TalosCA: "1", KubernetesCA: "1"})
	require.Contains(t, w.preview().Text, "switch cp-1 to the new Talos and Kubernetes CAs")
	t.Log("The run dies when one control plane has dropped the old Kubernetes CA, and the others have not.")
	applies := 0
	w.killAfter(func(call sim.Call) bool {
		if call.Method == "ApplyConfiguration" {
			applies++
		}
		return call.Method == "ApplyConfiguration" && applies == 5+5+3+2+1
	})
	w.converge()
	w.requireRotated(old)
	require.Empty(t, w.Calls(sim.Method("Reboot")))

	f.takeOutputs()
	awaitWrite()
	stop()
	client.Wait()
	list, err := f.client.Load().CoreV1().ConfigMaps("default").List(w.Context(), metav1.ListOptions{LabelSelector: "write"})
	require.NoError(t, err)
	found := map[string]bool{}
	for _, written := range list.Items {
		found[written.Labels["write"]] = true
	}
	for i := range f.acknowledged.Load() {
		require.True(t, found[fmt.Sprint(i)], "write %d was lost", i)
	}
	t.Logf("%d writes were acknowledged and kept", f.acknowledged.Load())
}

func TestASnapshotFromBeforeARotationRestoresAfterIt(t *testing.T) {
	t.Parallel()
	w, v := running(t, 1, 1, 0), newVault(t)
	requireKept := w.valuables()
	snapshot := w.snapshot(v)
	old := w.rotate(pki.Triggers{TalosCA: "1", KubernetesCA: "1", Tokens: "1"})
	w.converge()
	w.requireRotated(old)

	w.spec.Restore = v.restore("first", snapshot)
	w.swap("cp-1")
	w.converge()
	requireKept()
	w.requireRotated(old)
}
