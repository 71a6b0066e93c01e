//go:build slow

package reconcile_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestASnapshotComesBeforeEachRiskyStepOrTheStepIsNotTaken(t *testing.T) {
	t.Parallel()
	w, v := running(t, 3, 0, 0), newVault(t)
	w.spec.Backup = &cluster.Backup{To: "file://" + os.DevNull + "/backups"}
	w.spec.Patches = patches(`{machine: {nodeLabels: {harmless: "yes"}}}`)
	w.mustUp()

	w.ForgetCalls()
	w.drop("cp-3")
	w.spec.KubernetesVersion = version(t, "v1.35.3")
	w.upFails("cannot save a snapshot of etcd", "not a directory", "remove backup to go on without a snapshot")
	require.Empty(t, w.Calls(sim.Changing, func(call sim.Call) bool { return call.Method != "ImageService.Pull" }))

	w.spec.Backup = &v.Backup
	preview := w.preview().Text
	require.Contains(t, preview, "2. save a snapshot of etcd to "+v.To+" before the removal of cp-3\n  3. drain cp-3")
	require.Equal(t, 1, strings.Count(preview, "before the Kubernetes upgrade"))
	// The first stream breaks off, and another is asked for.
	w.AddHook(sim.Hook{Match: sim.Method("EtcdSnapshot"), Times: 1, LoseReply: true})
	expect := func(method, file string) {
		w.AddHook(sim.Hook{Match: sim.Method(method), Before: func(context.Context, sim.Call) error {
			if len(v.files(file)) != 1 {
				t.Errorf("%s came with the files %v", method, v.files(""))
			}
			return nil
		}})
	}
	expect("EtcdLeaveCluster", "before-the-removal-of-cp-3")
	expect("ApplyConfiguration", "before-the-Kubernetes-upgrade")
	w.killAfter(sim.Method("ApplyConfiguration"))
	require.Len(t, v.files(""), 2)
	require.Equal(t, names("cp-1 cp-2"), w.Status().EtcdMembers)
}

func TestACopyOfTheDatabaseInPlaceOfASnapshotIsWarnedOf(t *testing.T) {
	t.Parallel()
	w, v := newWorld(t, 1, 0, sim.Options{NoKubernetes: true}), newVault(t)
	w.mustUp()
	w.machine("cp-1").Inject(sim.EtcdCrashLoop)
	w.WaitFor("etcd to stop", func() bool {
		seen, _ := w.talos(0).Member(w.Context())
		return !seen.Voting()
	})
	w.spec.Backup, w.spec.TalosVersion = &v.Backup, version(t, "v1.13.10")
	w.killAfter(sim.Method("LifecycleService.Upgrade"))
	require.Len(t, v.files("before-the-Talos-upgrade"), 1)
	w.requireSaid("warning: No etcd member serves, so a copy of the database of cp-1 is saved as "+v.To, "It may lack the cluster's last writes.")
}

func TestOverwriteRollsTheDifferenceOutAndCountsAMemberThatIsNotOurs(t *testing.T) {
	t.Parallel()
	w := onTalos(t, "v1.12.11", 3, 0, 0)
	w.buildWithTalosctl("live.yaml", "--install-image", "ghcr.io/siderolabs/installer:v1.12.11")
	stranger, boots := w.machine("cp-3"), w.boots()
	name := stranger.Status().Hostname
	w.drop("cp-3")

	w.spec.Adopt = cluster.AdoptOverwrite
	w.mustUp()
	boots[0], boots[1] = boots[0]+1, boots[1]+1
	require.Equal(t, boots, w.boots(), "each reboots once, for the new name of its etcd member")
	require.Contains(t, w.said.String(), "is renamed to cp-1")
	require.Equal(t, names("cp-1 cp-2 "+name), w.Status().KubernetesNodes)

	stranger.PowerOff()
	w.spec.Patches = patches(`{machine: {env: {NEEDS: a-reboot}}}`)
	patient := impatient(&w.spec.Timeouts.Health, 3*time.Second)
	w.upFails("would leave 1 of 3 etcd members healthy")
	patient()
	require.Equal(t, boots, w.boots())

	require.Len(t, w.Status().EtcdMembers, 3)
	require.Empty(t, w.Calls(sim.Changing, func(call sim.Call) bool { return call.Address == stranger.Address() }))
	_, err := w.Kubernetes().CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
}
