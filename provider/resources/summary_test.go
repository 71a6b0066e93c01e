package resources

import (
	"fmt"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

func TestTheSummaryIsOneLineOfWhatWasRead(t *testing.T) {
	const usual = "{talosVersion: v1.13.9, kubernetesVersion: v1.36.3}"
	many := ""
	for i := range 500 {
		many += fmt.Sprintf("w-%d: {talosVersion: v1.13.%d},", i, min(i, 9))
	}
	for nodes, want := range map[string]string{
		"a: " + usual + ", b: " + usual: "well; Talos v1.13.9; Kubernetes v1.36.3",
		"a: " + usual + ", dead: {}":    "well; Talos v1.13.9 on 1; Kubernetes v1.36.3 on 1",
		"dead: {}":                      "well",
		"a: {rebootPending: true}":      "well; a reboot is pending on 1 node",
		many:                            "well; Talos v1.13.9 on 491, v1.13.0 on 1, v1.13.1 on 1 and 7 more",
	} {
		in := inputsOf(t, "{summary: well, nodeStatus: {"+nodes+"}}")
		require.Equal(t, property.New(want), summarize(in.Get("summary"), in.Get("nodeStatus")))
	}
}

func TestTheSummaryIsAsSecretAndAsUnknownAsItsSources(t *testing.T) {
	of := func(verdict property.Value) property.Value {
		in := inferx.NewInput(property.Map{}.Set("summary", verdict))
		return summarize(in.Get("summary"), in.Get("nodeStatus"))
	}
	require.True(t, of(property.New("w-1 is down").WithSecret(true)).Secret())
	require.True(t, of(inferx.Unknown).IsComputed())
}
