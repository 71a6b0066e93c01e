package hetzner

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// renewAutoscaled lets ClusterNodes do the work of Autoscaler between two passes of a
// rotation, which Pulumi would call only after the last. It is nil if no pool is autoscaled.
func (c *construction) renewAutoscaled(settings inferx.Input) resources.RenewAutoscaled {
	if !slices.ContainsFunc(c.pools, func(p pool) bool { return p.Autoscaled }) {
		return nil
	}
	in := inferx.NewInput(property.NewMap(with(c.autoscalerInputs(settings), values{"name": property.New(c.prefix)})))
	return func(ctx context.Context, running reconcile.Job, credentials cluster.Credentials) error {
		job := resources.ReadSettings(ctx, in)
		job.Secrets, job.Record = running.Secrets, running.Record
		scaler, pools, err := autoscalerOf(ctx, in, job, credentials)
		if err != nil {
			return err
		}
		defer pools.Close()
		return pools.Renew(ctx, scaler.with(scaler.access))
	}
}
