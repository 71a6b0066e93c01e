package machine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestADocumentOfTalos114ReachesOnlyAMachineThatRunsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, []sim.MachineOptions{{TalosVersion: "v1.14.1"}, {TalosVersion: "v1.13.9"}})
	with := func(i int, text string) machine.Spec {
		spec := s.spec(i, "cp-1")
		config, err := render.Apply(spec.Config.Data, []cluster.Patch{{Text: "{apiVersion: v1alpha1, kind: " + text + "}"}})
		require.NoError(t, err)
		require.NoError(t, machine.CheckAccess(s.client, config))
		spec.Config = config
		return spec
	}
	require.Contains(t, s.refused(with(1, "FilesystemTrimConfig, interval: 72h"), machine.Record{}), "it runs Talos v1.13.9, which cannot read FilesystemTrimConfig")

	spec := with(0, "KubeProxyConfig, config: {mode: ipvs}")
	record := s.up(spec, machine.Record{})
	require.Contains(t, string(s.At(0).ActiveConfig()), "kind: KubeProxyConfig")
	require.True(t, s.refresh(spec, record).Satisfies(spec))
}
