package render_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func scheduled(spec *cluster.Spec) {
	spec.Backup = &cluster.Backup{To: "s3://vault", Schedule: "@daily", Credentials: cluster.S3Keys{AccessKeyID: "id", SecretAccessKey: "hunter2"}}
}

func TestScheduledBackupsAddTheirGrantToTheUsersOwn(t *testing.T) {
	const role, namespace = cluster.BackupRole, cluster.BackupNamespace
	for _, test := range []struct {
		own               []option
		roles, namespaces []string
	}{
		{nil, []string{role}, []string{namespace}},
		{
			[]option{patches(`{machine: {features: {kubernetesTalosAPIAccess: {enabled: true, allowedRoles: ["os:reader", "os:etcd:backup"], allowedKubernetesNamespaces: [ops]}}}}`)},
			[]string{"os:reader", role}, []string{"ops", namespace},
		},
		{
			[]option{on114, documents(`KubeTalosAPIAccessConfig, allowedRoles: ["os:reader"], allowedKubernetesNamespaces: [ops]`)},
			[]string{"os:reader", role}, []string{"ops", namespace},
		},
	} {
		data := rendered(t, "cp", append(test.own, scheduled)...).Data
		config, err := configloader.NewFromBytes(data)
		require.NoError(t, err)
		access := config.Machine().Features().KubernetesTalosAPIAccess()
		require.True(t, access.Enabled())
		require.Equal(t, test.roles, access.AllowedRoles())
		require.Equal(t, test.namespaces, access.AllowedKubernetesNamespaces())
		require.NotContains(t, string(data), "hunter2")
	}
	require.Equal(t, text(t, "w"), text(t, "w", scheduled))
}

func TestScheduledBackupsTurnOnNoGrantThatAPatchLeftOff(t *testing.T) {
	for _, section := range []string{`{enabled: false}`, `{allowedRoles: ["os:admin"], allowedKubernetesNamespaces: [ops]}`} {
		require.Contains(t, refusal(t, "cp", scheduled, patches(`{machine: {features: {kubernetesTalosAPIAccess: `+section+`}}}`)), "which a patch sets and leaves off")
	}
}
