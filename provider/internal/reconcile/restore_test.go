package reconcile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// vault is a folder of encrypted snapshots.
type vault struct {
	dir, key string
	cluster.Backup
}

func newVault(t *testing.T) *vault {
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	dir := t.TempDir()
	return &vault{dir: dir, key: identity.String(), Backup: cluster.Backup{To: "file://" + dir, AgeRecipients: []string{identity.Recipient().String()}}}
}

// files lists the URLs of the snapshots whose names hold a text.
func (v *vault) files(text string) []string {
	paths, _ := filepath.Glob(filepath.Join(v.dir, "*"+text+"*"))
	for i := range paths {
		paths[i] = "file://" + paths[i]
	}
	return paths
}

func (v *vault) restore(id, from string) *cluster.Restore {
	return &cluster.Restore{ID: id, From: from, AgeIdentity: v.key}
}

func (w *world) takeSnapshot(v *vault, role string, timeout time.Duration) (reconcile.TakenSnapshot, error) {
	w.t.Helper()
	client, err := w.secrets.TalosClient(role, time.Now(), time.Hour)
	require.NoError(w.t, err)
	request := reconcile.SnapshotRequest{Talosconfig: pki.Talosconfig{Client: client}, Name: "nightly", Timeout: timeout}
	for _, name := range w.spec.Names(cluster.ControlPlane) {
		request.Talosconfig.Endpoints = append(request.Talosconfig.Endpoints, w.spec.Nodes[name].Address)
	}
	request.Target, err = backup.ParseTarget(v.To, v.AgeRecipients)
	require.NoError(w.t, err)
	return reconcile.TakeSnapshot(w.Context(), w.env(), request)
}

// snapshot takes one with the least role that may, and gives its URL.
func (w *world) snapshot(v *vault) string {
	w.t.Helper()
	taken, err := w.takeSnapshot(v, "os:etcd:backup", time.Minute)
	require.NoError(w.t, err)
	require.False(w.t, taken.Copied)
	return taken.URL
}

// valuables writes a ConfigMap and a Secret, and returns the check that both read.
func (w *world) valuables() (requireKept func()) {
	w.t.Helper()
	requireConfigMap := w.Sentinel()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "valuable-"}, StringData: map[string]string{"password": "hunter2"}}
	secret, err := w.Kubernetes().CoreV1().Secrets("default").Create(w.Context(), secret, metav1.CreateOptions{})
	require.NoError(w.t, err)
	return func() {
		w.t.Helper()
		requireConfigMap()
		read, err := w.Kubernetes().CoreV1().Secrets("default").Get(w.Context(), secret.Name, metav1.GetOptions{})
		require.NoError(w.t, err)
		require.Equal(w.t, "hunter2", string(read.Data["password"]))
	}
}

func (w *world) swap(nodes string) {
	for _, name := range names(nodes) {
		w.machine(name).Swap()
	}
}

// restoreIsRefused requires a failure before any machine was asked to change.
func (w *world) restoreIsRefused(restore *cluster.Restore, phrases ...string) {
	w.t.Helper()
	w.ForgetCalls()
	w.spec.Restore = restore
	w.upFails(phrases...)
	require.Empty(w.t, w.Calls(sim.Changing))
}

func TestAClusterThatLostTwoOfThreeControlPlanesIsRestored(t *testing.T) {
	t.Parallel()
	w, v := running(t, 3, 1, 1), newVault(t)
	requireKept := w.valuables()
	from := w.snapshot(v)
	// This worker's Node is not in the snapshot.
	w.declare("w-2", 4)
	w.mustUp()
	w.swap("cp-1 cp-3")

	w.spec.Backup = &v.Backup
	whole, err := os.ReadFile(strings.TrimPrefix(from, "file://"))
	require.NoError(t, err)
	cut := filepath.Join(t.TempDir(), "cut")
	require.NoError(t, os.WriteFile(cut, whole[:len(whole)/2], 0o600))
	w.restoreIsRefused(v.restore("first", "file://"+cut), "it is cut short")
	w.restoreIsRefused(newVault(t).restore("first", from), "it is encrypted to another key than ageIdentity")

	// By now the folder also holds what the refused restores saved of cp-2.
	w.spec.Restore = v.restore("first", v.To)
	require.Contains(t, w.preview().Text, "if etcd has no quorum, restore etcd on cp-1 from the snapshot")
	w.killAfter(sim.Method("Reset"))
	require.Contains(t, w.said.String(), "The restore takes the snapshot "+from+", the newest there.")
	require.NoError(t, os.WriteFile(filepath.Join(v.dir, "later-29990101T000000Z.snapshot"), nil, 0o600))
	w.mustUp()
	require.Contains(t, w.said.String(), "The restore takes the snapshot "+from+", with which it began.")

	requireKept()
	w.requireCluster(names("cp-1 cp-2 cp-3"), names("cp-1 cp-2 cp-3 w-1 w-2"))
	require.NotEmpty(t, v.files("cp-2-before-restore"), "what survived was saved")
	resets := w.Calls(sim.Method("Reset"))
	require.Len(t, resets, 1, "no worker is reset")
	require.Equal(t, "cp-2 [EPHEMERAL]", resets[0].Hostname+" ["+strings.Join(resets[0].Partitions, " ")+"]")
	require.Equal(t, names("cp-1"), w.callers(sim.Method("Bootstrap")))
	require.ElementsMatch(t, names("w-1 w-2"), w.callers(sim.Method("ServiceRestart")))

	w.ForgetCalls()
	w.mustUp()
	require.Empty(t, w.Calls(sim.Changing), "the restore is left in the program")
}
