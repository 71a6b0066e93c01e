package reconcile

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestTheCountNeverFallsAndEndsAtItsTotal(t *testing.T) {
	step := func(kind plan.Kind) plan.Step { return plan.Step{Kind: kind, Who: plan.Who{Name: "cp-1"}} }
	drain, upgrade, await, label, health := step(plan.Drain), step(plan.Upgrade), step(plan.Await), step(plan.Label), plan.Step{Kind: plan.AwaitHealth}
	c := count{done: map[stepKey]bool{}}
	follows := func(want, why string, running plan.Step, steps ...plan.Step) {
		t.Helper()
		under := map[plan.Who]plan.Step{}
		if running.Kind != "" {
			under[running.Who] = running
		}
		c.follow(steps, under)
		require.Equal(t, want, c.String(), why)
	}
	var none plan.Step

	follows("1 of 3", "a running step is counted once", drain, drain, upgrade, health)
	c.succeeded(drain)
	follows("2 of 3", "a step whose effect does not show yet is not counted again", none, drain, upgrade, health)
	follows("2 of 3", "a running step may have left the plan", upgrade, health)
	c.succeeded(upgrade)
	follows("2 of 3", "the upgrade lasts until the node is back", none, await, health)
	follows("3 of 4", "a look has found more work", none, label, health)
	follows("3 of 4", "the node is down again, and the plan is shorter", none, await, health)
	c.close()
	follows("4 of 4", "the last marks of a create are no steps", step(plan.Claim), step(plan.Claim), health)
}
