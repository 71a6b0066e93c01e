package provider_test

import (
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/stretchr/testify/require"
)

const oneControlPlane = fromIntent + `nodes: {cp: {role: controlplane, address: 192.0.2.1}}, `

func TestBadBackupAndRestoreInputsAreAllNamed(t *testing.T) {
	require.ElementsMatch(t, []string{
		"backup.to: it is not a URL; give a URL such as file:///var/backups/etcd, file://./backups or s3://bucket/etcd?region=eu-central-1",
		"backup.ageRecipients[0]: it is a private key; give the public one, which `age-keygen -y` prints",
		"restore.id: it is empty; name the restore, such as by today's date",
		"restore.from: the scheme gs is not supported; give a URL such as file:///var/backups/etcd, file://./backups or s3://bucket/etcd?region=eu-central-1",
		"restore.ageIdentity: it is not an age identity; give the text of the key file, with its AGE-SECRET-KEY- line",
	}, faultsOf(t, serve(t), "ClusterNodes", values(t, oneControlPlane+`
  backup: {to: /var/backups, ageRecipients: [AGE-SECRET-KEY-1]}, restore: {id: " ", from: "gs://vault", ageIdentity: age1}}`)))
}

func TestBackupAndRestoreInputsMayBeUnknown(t *testing.T) {
	server := serve(t)
	for _, text := range []string{`backup: "?", restore: "?"}`, `backup: {to: "?", ageRecipients: ["?"]}, restore: {id: "?", from: "?", ageIdentity: "?"}}`,
		`backup: {to: "?", schedule: "@daily", credentials: "?"}}`, `backup: {to: "s3://vault?endpoint=s3.example.com", schedule: "?", credentials: {accessKeyId: "?", secretAccessKey: "?"}}}`} {
		inputs := values(t, oneControlPlane+text)
		require.Empty(t, faultsOf(t, server, "ClusterNodes", inputs))
		_, err := server.Create(p.CreateRequest{Urn: urnOf("ClusterNodes"), Properties: inputs, DryRun: true})
		require.NoError(t, err)
	}
	inputs := values(t, `{talosconfig: "?", to: "?", ageRecipients: "?", triggers: ["?"]}`)
	require.Empty(t, faultsOf(t, server, "EtcdSnapshot", inputs))
	previewed, err := server.Create(p.CreateRequest{Urn: urnOf("EtcdSnapshot"), Properties: inputs, DryRun: true})
	require.NoError(t, err)
	require.True(t, previewed.Properties.Get("url").IsComputed())
}
