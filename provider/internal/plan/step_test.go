package plan

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestAStepThatEndedDoesNotKeepItsPlanInMemory(t *testing.T) {
	for name, end := range map[string]func(Progress, Step){
		"succeeded": func(p Progress, step Step) { p.Succeed(step, time.Time{}) },
		"given up":  func(p Progress, step Step) { p.GiveUp(step, "refused", "") },
	} {
		progress, planned := NewProgress(), &state{}
		kept := weak.Make(planned)
		note := func(r *cluster.Record) { r.Bootstrapped = planned.bootstrapped }
		end(progress, Step{Kind: Apply, Begin: note, Finish: note})
		runtime.GC()
		require.True(t, kept.Value() == nil, name)
		require.True(t, progress.has(Who{}, Apply) || progress.failed(Who{}), name)
	}
}
