//go:build slow

package reconcile_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// Each round begins under NOSPACE, and ends only once health finds no alarm.
func sweepDefragment(t *testing.T) func(*cut) {
	w := newWorld(t, 3, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	return func(c *cut) {
		require.NoError(t, w.At(0).RaiseEtcdAlarm(w.Context(), sim.AlarmNoSpace))
		w.spec.Defragment = fmt.Sprint("call-", c.call)
		c.killUp(w)
		w.ForgetCalls()
		w.mustUp()
		require.ElementsMatch(t, names("cp-1 cp-2 cp-3"), w.callers(sim.Method("EtcdDefragment")))
	}
}
