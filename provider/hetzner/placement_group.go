package hetzner

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const placementGroupToken = "hetzner:PlacementGroup"

func placementGroup() infer.InferredResource {
	return inferx.Resource[Owned, Held](inferx.Meta{
		Token: placementGroupToken, Description: child + "Keeps up to ten servers of a pool on separate hosts.",
	}, object[Held, *Held]{
		noun:   "placement group",
		ensure: func(ctx context.Context, c call[Held]) error { return c.cloud.EnsurePlacementGroup(ctx, c.ref) },
		read: func(ctx context.Context, c call[Held]) (bool, error) {
			return true, c.cloud.ReadPlacementGroup(ctx, *c.ref)
		},
		remove: func(ctx context.Context, c call[Held]) error { return c.cloud.DeletePlacementGroup(ctx, *c.ref) },
		// One that still has servers is kept in any case.
		dropped: func(context.Context, call[Held]) (bool, error) { return true, nil },
	})
}
