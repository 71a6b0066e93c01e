//go:build slow

package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func (w *world) reinstall(value string, nodes ...string) {
	for _, name := range nodes {
		w.edit(name, func(n *cluster.Node) { n.Reinstall = value })
	}
}

// keepAsUserData has a node's platform supply its present config, without the mark.
func (w *world) keepAsUserData(name string) {
	config, err := render.WithMark(&cluster.Config{Data: w.machine(name).ActiveConfig()}, cluster.Mark{})
	require.NoError(w.t, err)
	w.machine(name).SetUserData(config)
}

func TestANodeThatComesBackFromItsResetIsRemovedAgainAndPoweredOff(t *testing.T) {
	t.Parallel()
	w := running(t, 2, 1, 0)
	w.keepAsUserData("cp-2")
	w.machine("w-1").KeepConfig()
	w.drop("cp-2", "w-1")
	w.converge()
	for i, name := range names("cp-2 w-1") {
		require.Contains(t, w.said.String(), "warning: "+name+" came back from its reset with a config, which it has from its user data or from talos.config=")
		// It falls silent before its disk is wiped.
		w.WaitForStage(sim.StageOff, w.At(i+1))
		require.Nil(t, w.At(i+1).PersistedConfig())
	}
	require.NotContains(t, w.said.String(), "Check that it was wiped")
}
