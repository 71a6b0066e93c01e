package hetzner

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const floatingIPToken = "hetzner:FloatingIp"

// FloatingIPArgs are the inputs of FloatingIp.
type FloatingIPArgs struct {
	Owned
	Location string `pulumi:"location"`
}

// Annotate describes the inputs.
func (f *FloatingIPArgs) Annotate(a infer.Annotator) {
	a.Describe(&f.Location, handed("Its home location", "does nothing: the address works in the whole network zone"))
}

// FloatingIPState are the outputs of FloatingIp.
type FloatingIPState struct {
	Held
	Address string `pulumi:"address"`
}

// Annotate describes the outputs.
func (f *FloatingIPState) Annotate(a infer.Annotator) { a.Describe(&f.Address, "The IPv4 address.") }

func floatingIP() infer.InferredResource {
	return inferx.Resource[FloatingIPArgs, FloatingIPState](inferx.Meta{
		Token: floatingIPToken, Description: child + "The floating IP of one number in a pool, whichever server has that number.",
	}, object[FloatingIPState, *FloatingIPState]{
		noun: "floating IP",
		ensure: func(ctx context.Context, c call[FloatingIPState]) (err error) {
			c.State.Address, err = c.cloud.EnsureFloatingIP(ctx, c.ref, c.Inputs.Get("location").TextOr(""))
			return err
		},
		read: func(ctx context.Context, c call[FloatingIPState]) (bool, error) {
			_, err := c.cloud.ReadFloatingIP(ctx, *c.ref)
			return true, err
		},
		remove: func(ctx context.Context, c call[FloatingIPState]) error { return c.cloud.DeleteFloatingIP(ctx, *c.ref) },
		dropped: func(ctx context.Context, c call[FloatingIPState]) (bool, error) {
			// Talos never unassigns the shared one.
			if fleet.IsSharedIP(c.ref.Name) {
				return leftTheProgram(ctx, c.ref.Name), nil
			}
			server, err := c.cloud.ReadFloatingIP(ctx, *c.ref)
			return server == 0, err
		},
	})
}
