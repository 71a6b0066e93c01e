package e2e

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// withBucket serves the S3 bucket "vault" on loopback. The stack gets fixed
// credentials, so that the AWS SDK looks for none.
func (s *stack) withBucket() (url string, count func() int) {
	backend := s3mem.New()
	require.NoError(s.t, backend.CreateBucket("vault"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	s.t.Cleanup(server.Close)
	s.env = append(s.env, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true")
	return "s3://vault/etcd?endpoint=" + server.URL, func() int {
		objects, err := backend.ListBucket("vault", nil, gofakes3.ListBucketPage{})
		require.NoError(s.t, err)
		return len(objects.Contents)
	}
}

// secretsInFile is a property that reads the secrets from the stack's folder.
const secretsInFile = `secretsYaml: {"fn::readFile": secrets.yaml}`

func (s *stack) writeSecrets(made time.Time) *pki.Secrets {
	secrets, err := pki.Generate(cluster.NewestContract, made)
	require.NoError(s.t, err)
	s.write("secrets.yaml", secrets.YAML())
	return secrets
}

func TestASnapshotInABucketBringsALostClusterBack(t *testing.T) {
	t.Parallel()
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(1)})
	s := newStack(t, machines)
	bucket, snapshots := s.withBucket()
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	nightly := func(day string) string {
		return resource("nightly", "EtcdSnapshot", "talosconfig: ${cluster.talosconfig}", "to: "+bucket, "ageRecipients: ["+key.Recipient().String()+"]", "triggers: ["+day+"]")
	}

	s.declare(clusterOf(oneNode), nightly("monday"))
	s.up().succeeds()
	s.declare(clusterOf(oneNode), nightly("tuesday"))
	offline(t, machines, func() { s.preview().succeeds("1 to update") })
	require.Equal(t, 1, snapshots())
	s.up().succeeds()
	from := s.state().of("EtcdSnapshot").text("url")
	require.Regexp(t, `^s3://vault/etcd/nightly-\w+-\w+\.snapshot\.age\?endpoint=http://127`, from)

	machines.At(0).Swap()
	s.declare(clusterOf(oneNode, `restore: {id: once, from: "`+from+`", ageIdentity: `+key.String()+`}`))
	offline(t, machines, func() { s.preview().succeeds("verify the snapshot " + from).omits("AGE-SECRET-KEY") })
	s.up().succeeds("restore etcd on cp-1 from the snapshot").omits("AGE-SECRET-KEY")
	require.NotContains(t, s.plainState(), "AGE-SECRET-KEY")
	s.preview("--expect-no-changes").succeeds()
	require.Equal(t, 2, snapshots(), "deleting the resource keeps its snapshots")
	machines.RequireNoViolations()
}

func TestCredentialsAreRenewedAfterThirteenMonths(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(1))
	s := newStack(t, machines)
	// The CAs last ten years.
	secrets := s.writeSecrets(time.Now().AddDate(-9, -6, 0))
	s.declare(clusterOf(oneNode, untilEtcd, secretsInFile),
		resource("gate", "ClusterHealth", "talosconfig: ${cluster.talosconfig}", untilEtcd),
		resource("nightly", "EtcdSnapshot", "talosconfig: ${cluster.talosconfig}", "to: file://./backups"))
	s.up().succeeds()
	before := s.state()

	then, address := time.Now().AddDate(0, -13, 0), []string{machines.Address(0)}
	expired := map[string]string{}
	var err error
	expired["talosconfig"], err = secrets.Talosconfig(pki.TalosconfigOptions{ClusterName: "cluster", Endpoints: address, Nodes: address}, then)
	require.NoError(t, err)
	expired["kubeconfig"], err = secrets.Kubeconfig(pki.KubeconfigOptions{ClusterName: "cluster", Endpoint: before.of("Cluster").text("kubernetesEndpoint")}, then)
	require.NoError(t, err)
	export, err := os.ReadFile(s.path("export.json"))
	require.NoError(t, err)
	aged := string(export)
	for name, text := range expired {
		require.Contains(t, aged, asExported(before.of("Cluster").text(name)))
		aged = strings.ReplaceAll(aged, asExported(before.of("Cluster").text(name)), asExported(text))
	}
	s.pulumi("stack", "import", "--file", s.write("aged.json", aged)).succeeds()

	readOnly(t, machines, func() {
		s.refresh().succeeds()
		offline(t, machines, func() { s.preview().succeeds("the Talos CA expires on").omits("replace") })
		s.up().succeeds().omits("replace")
	})
	after := s.state()
	for name, text := range expired {
		require.NotEqual(t, text, after.of("Cluster").text(name))
	}
	require.Equal(t, "True", after.of("ClusterHealth").text("status"), "the new talosconfig works")
	require.Equal(t, before.of("EtcdSnapshot").text("url"), after.of("EtcdSnapshot").text("url"))
	require.FileExists(t, s.path(strings.TrimPrefix(after.of("EtcdSnapshot").text("url"), "file://")))
	s.preview("--expect-no-changes").succeeds()
}

// asExported is a secret string as an export with its secrets shown holds it.
func asExported(text string) string {
	once, _ := json.Marshal(text)
	twice, _ := json.Marshal(string(once))
	return string(twice)
}
