package reconcile

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

func TestAPullHidesWhatTheSecretPatchOfAnUnfinishedUpdateMayHaveSet(t *testing.T) {
	step := plan.Step{Machine: &cluster.Machine{Config: &cluster.Config{Data: []byte("endpoints: [{url: 'https://mirror.hidden.example'}]")}}}
	const words = "lookup mirror.hidden.example: no such host"
	for knowsPatches, want := range map[bool]string{true: words, false: "lookup [secret]: no such host"} {
		e := executor{connector: &talos.Connector{KnowsPatches: knowsPatches}}
		require.Equal(t, want, e.quoting(step)(words))
	}
}
