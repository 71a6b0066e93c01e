//go:build slow

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAProgramInTheDocumentsOfTalos114(t *testing.T) {
	t.Parallel()
	const contract = "generated with the defaults of 1.13"
	machines := withoutKubernetes(t, []sim.MachineOptions{{TalosVersion: "v1.14.1"}})
	s := newStack(t, machines)
	declare := func(interval string) {
		s.declare(clusterOf(oneNode, untilEtcd, "talosVersion: v1.14.1", `patches:
  - {apiVersion: v1alpha1, kind: FilesystemTrimConfig, interval: `+interval+`}
  - {apiVersion: v1alpha1, kind: KubeProxyConfig, enabled: false}
  - {apiVersion: v1alpha1, kind: KubeFlannelCNIConfig, $$patch: delete}
  - fn::secret: "{apiVersion: v1alpha1, kind: EtcFileConfig, name: token, contents: hunter2}"`))
	}
	declare("72h")
	s.preview().succeeds(contract, "Only Talos 1.14 can validate EtcFileConfig and FilesystemTrimConfig").omits("hunter2")
	s.up().succeeds().omits("hunter2")
	require.Regexp(t, `(?s)name: none.*disabled: true.*kind: FilesystemTrimConfig\ninterval: "?72h.*hunter2`, string(machines.At(0).ActiveConfig()))
	s.preview("--expect-no-changes").succeeds().omits("warning")

	declare("24h")
	s.preview().succeeds("~ FilesystemTrimConfig.interval: 72h -> 24h").omits(contract)
}
