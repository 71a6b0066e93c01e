//go:build faults

package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestScheduledBackupsComeAndGoAndTheirKeysStaySecret(t *testing.T) {
	t.Parallel()
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(1)})
	s, ctx := newStack(t, machines), t.Context()
	bucket, _ := s.withBucket()
	const keyID, first, second = "AKIAVERYPRIVATE", "first-private-key", "second-private-key"
	const own = `controlPlanePatches: [{machine: {features: {kubernetesTalosAPIAccess: {enabled: true, allowedRoles: ["os:reader"], allowedKubernetesNamespaces: [ops]}}}}]`
	hidden := []string{keyID, first, second, base64.StdEncoding.EncodeToString([]byte(first))}
	// The program does not mark the keys as secret. A new key comes with a new Talos CA.
	declare := func(key string) {
		s.declare(clusterOf(oneNode, own, `rotate: {talosCa: `+key[:3]+`}`,
			`backup: {to: "`+bucket+`", schedule: "@hourly", credentials: {accessKeyId: `+keyID+`, secretAccessKey: `+key+`}}`))
	}
	secret := func(name, key string) (string, error) {
		read, err := machines.Kubernetes().CoreV1().Secrets(cluster.BackupNamespace).Get(ctx, name, metav1.GetOptions{})
		return string(read.Data[key]), err
	}

	declare(first)
	s.up().succeeds("deploy the CronJob").omits(hidden...)
	text, err := secret("talos-backup", "config")
	require.NoError(t, err)
	issued, err := pki.ParseTalosconfig(text)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(issued.Client.Cert, issued.Client.Key)
	require.NoError(t, err)
	require.Equal(t, []string{"os:etcd:backup"}, pair.Leaf.Subject.Organization)

	declare(second)
	offline(t, machines, func() { s.preview().succeeds("deploy the CronJob").omits(hidden...) })
	s.up("--diff").succeeds().omits(hidden...)
	text, err = secret("talos-backup-s3", "AWS_SECRET_ACCESS_KEY")
	require.NoError(t, err)
	require.Equal(t, second, text)
	admin, err := pki.ParseTalosconfig(s.state().of("ClusterNodes").text("talosconfig"))
	require.NoError(t, err)
	require.NotEqual(t, issued.Client.CA, admin.Client.CA)
	text, err = secret("talos-backup", "config")
	require.NoError(t, err)
	s.talosctl(t, "--talosconfig", s.write("talosconfig", text), "-e", machines.Address(0), "-n", machines.Address(0), "etcd", "snapshot", "etcd.snapshot").succeeds()
	for _, value := range hidden {
		require.NotContains(t, s.plainState(), value)
	}

	jobs := machines.Kubernetes().BatchV1().CronJobs(cluster.BackupNamespace)
	job, err := jobs.Get(ctx, cluster.BackupJobName, metav1.GetOptions{})
	require.NoError(t, err)
	job.Status.LastSuccessfulTime = &metav1.Time{Time: time.Now().Add(-3 * time.Hour)}
	_, err = jobs.UpdateStatus(ctx, job, metav1.UpdateOptions{})
	require.NoError(t, err)
	s.refresh().succeeds(`more than two periods of "@hourly" ago`).omits(hidden...)
	s.preview("--expect-no-changes").succeeds()

	s.declare(clusterOf(oneNode, own))
	s.up().succeeds("remove the CronJob")
	_, err = jobs.Get(ctx, cluster.BackupJobName, metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), err)
	_, err = secret("talos-backup-s3", "")
	require.True(t, apierrors.IsNotFound(err), err)
	machines.RequireNoViolations()
}

func TestARestoreFromAFolderBringsBackAnAutoscaledNodeThatIsNewerThanTheSnapshot(t *testing.T) {
	t.Parallel()
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{}))
	burst := func(least int) string {
		return fmt.Sprintf(`workerPools: {burst: {autoscale: {min: %d, max: 3}, serverType: cx33}}`, least)
	}
	s.declareCluster(burst(1))
	s.up().succeeds()
	controlPlane := s.cloud.Machine(s.servers("cp")[0])
	require.NoError(t, os.Mkdir(s.path("backups"), 0o700))
	talosconfig := s.write("talosconfig", s.state().of("ClusterNodes").text("talosconfig"))
	s.talosctl(t, "--talosconfig", talosconfig, "--nodes", controlPlane.Address(), "etcd", "snapshot", "backups/etcd.snapshot").succeeds()
	s.declareCluster(burst(2))
	s.up().succeeds()
	servers := s.servers("burst")

	controlPlane.Wipe()
	s.declareCluster(burst(2), `restore: {id: once, from: "file://./backups"}`)
	s.up().succeeds("The restore takes the snapshot file://./backups/etcd.snapshot, the newest there", "restarted the kubelet of")
	require.Equal(t, servers, s.servers("burst"))
	s.requireSize("burst", 2)
	s.previewOffline("--expect-no-changes")
}
