package reconcile

import (
	"context"

	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// reset can be repeated: Talos ignores a second while the first runs, and a machine
// that has been wiped no longer has the ID that the call proves.
func (e *executor) reset(ctx context.Context, step plan.Step) error {
	return e.call(ctx, step.Machine, func(ctx context.Context, c *talos.Client) error {
		switch {
		case step.WholeDisk:
			return c.WipeSystemDisk(ctx, step.Graceful)
		case step.PowerOff:
			return c.ResetAndPowerOff(ctx, step.Graceful)
		}
		return c.Reset(ctx, step.Graceful)
	})
}
