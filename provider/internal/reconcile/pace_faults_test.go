//go:build faults

package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestALongWaitMakesFewCalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	w.spec.WaitFor = cluster.LevelAPI
	defer impatient(&w.spec.Timeouts.Health, 2*time.Minute)()
	began := time.Now()
	w.upFails("Waited 2m0s")

	perMinute := func(from, to time.Duration) float64 {
		calls := w.Calls(func(call sim.Call) bool { return call.Time.Sub(began) >= from && call.Time.Sub(began) < to })
		return float64(len(calls)) / (to - from).Minutes()
	}
	first, late := perMinute(0, 10*time.Second), perMinute(time.Minute, 2*time.Minute)
	t.Logf("calls a minute: %.0f in the first 10 seconds, %.0f in the second minute", first, late)
	require.Less(t, late, 150.0)
	require.Greater(t, first, 4*late, "a short wait is as quick as ever")
}
