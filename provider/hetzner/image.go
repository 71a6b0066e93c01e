package hetzner

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

const imageToken = "hetzner:Image"

// platform is Talos's name for Hetzner Cloud.
const platform = "hcloud"

// ImageArgs are the inputs of Image.
type ImageArgs struct {
	Owned
	TalosVersion string   `pulumi:"talosVersion"`
	Schematic    string   `pulumi:"schematic"`
	Offers       []string `pulumi:"offers"`
}

// Annotate describes the inputs.
func (i *ImageArgs) Annotate(a infer.Annotator) {
	const change = "does nothing: another image has another name"
	a.Describe(&i.TalosVersion, handed("The Talos release", change))
	a.Describe(&i.Schematic, handed("The ID of the schematic", change))
	a.Describe(&i.Offers, handed(describeOffers, "builds a snapshot for an architecture that has none"))
}

func image() infer.InferredResource {
	return inferx.Resource[ImageArgs, Held](inferx.Meta{
		Token:       imageToken,
		Description: child + "A snapshot of one Talos release and schematic for each architecture in use, written through the rescue system of a temporary server.",
	}, object[Held, *Held]{
		noun:   "snapshot",
		wanted: func(in inferx.Input) any { return readOffers(in) },
		ensure: ensureImage,
		read: func(ctx context.Context, c call[Held]) (bool, error) {
			return c.cloud.ReadImage(ctx, *c.ref, readOffers(c.Inputs))
		},
		remove: func(ctx context.Context, c call[Held]) error { return c.cloud.DeleteImage(ctx, *c.ref) },
		dropped: func(ctx context.Context, c call[Held]) (bool, error) {
			return sessionOf(ctx).seen.imageDropped(c.ref.Name), nil
		},
	})
}

func ensureImage(ctx context.Context, c call[Held]) error {
	build := factory.Build{Talos: inferx.Parse(c.Inputs.Get("talosVersion"), cluster.ParseVersion), Schematic: c.Inputs.Get("schematic").TextOr(""), Platform: platform}
	err := c.cloud.EnsureImage(ctx, *c.ref, cloud.Image{
		Description: "Talos " + build.Talos.String() + " (" + c.ref.Name + ")",
		Offers:      readOffers(c.Inputs),
		URL: func(arch string) (string, error) {
			build := build
			build.Arch = arch
			images, err := factory.Locate(resources.Factory(ctx), build)
			return images.Disk, err
		},
	}, inferx.Log(ctx))
	// One architecture's snapshot may have been made.
	return inferx.Partial(err)
}
