package plan_test

import (
	"cmp"
	"maps"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configpatcher"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// generateElsewhere makes the running cluster one that another tool built from
// the program's patches, with Talos's own generator and patcher. State is empty again.
func (s *story) generateElsewhere(talos string) {
	contract, err := config.ParseContractFromVersion(talos)
	require.NoError(s.t, err)
	input, err := generate.NewInput("legacy", s.record.Pins.Endpoint, s.spec.KubernetesVersion.String()[1:],
		generate.WithSecretsBundle(pki.Placeholder().Bundle()), generate.WithVersionContract(contract),
		generate.WithInstallDisk("/dev/sda"), generate.WithInstallImage("ghcr.io/siderolabs/installer:"+talos))
	require.NoError(s.t, err)

	for _, name := range slices.Sorted(maps.Keys(s.spec.Nodes)) {
		node := s.spec.Nodes[name]
		role, ofRole := machinetype.TypeWorker, s.spec.WorkerPatches
		if node.Role == cluster.ControlPlane {
			role, ofRole = machinetype.TypeControlPlane, s.spec.ControlPlanePatches
		}
		generated, err := input.Config(role)
		require.NoError(s.t, err)
		data, err := generated.EncodeBytes(encoder.WithComments(encoder.CommentsDisabled))
		require.NoError(s.t, err)
		for _, source := range slices.Concat(s.spec.Patches, ofRole, node.Patches) {
			patch, err := configpatcher.LoadPatch([]byte(source.Text))
			require.NoError(s.t, err)
			patched, err := configpatcher.Apply(configpatcher.WithBytes(data), []configpatcher.Patch{patch})
			require.NoError(s.t, err)
			data, err = patched.Bytes()
			require.NoError(s.t, err)
		}
		m := s.at(node.Address.Host)
		m.config, err = render.Inspect(data)
		require.NoError(s.t, err)
		m.outsider, m.ownName = true, name
		require.Equal(s.t, name, cmp.Or(m.config.Hostname, name), "a patch must keep the name of the Node")
	}
	s.record, s.last = cluster.Record{Owner: "adopter", IntentToken: "another intent"}, nil
	s.rest()
}
