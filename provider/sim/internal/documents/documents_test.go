package documents_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/documents"
)

func TestEveryCAOfTheAPIServersDocumentIsTrusted(t *testing.T) {
	for _, fields := range []string{"issuingCA: {cert: one, key: secret}, acceptedCAs: [two, three]", "acceptedCAs: [one, two, three]"} {
		read, err := documents.Read([]byte("version: v1alpha1\n---\n{apiVersion: v1alpha1, kind: KubeAPIServerCAConfig, " + fields + "}"))
		require.NoError(t, err)
		config, err := configloader.NewFromBytes(read.Legacy)
		require.NoError(t, err)

		trusted := []string{string(config.Cluster().IssuingCA().Crt)}
		for _, ca := range config.Cluster().AcceptedCAs() {
			trusted = append(trusted, string(ca.Crt))
		}
		require.Equal(t, []string{"one", "two", "three"}, trusted, fields)
	}
}
