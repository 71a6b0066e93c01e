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
	Servers      []string `pulumi:"servers,optional"`
	Autoscaled   *bool    `pulumi:"autoscaled,optional"`
}

// Annotate describes the inputs.
func (i *ImageArgs) Annotate(a infer.Annotator) {
	const change = "does nothing: another image has another name"
	a.Describe(&i.TalosVersion, handed("The Talos release", change))
	a.Describe(&i.Schematic, handed("The ID of the schematic", change))
	a.Describe(&i.Offers, handed(describeOffers, "builds a snapshot for an architecture that has none"))
	a.Describe(&i.Servers, "The names of the servers whose pools boot it. If they all exist, a build for which Hetzner has no server can wait. Defaults to none. Changing them builds nothing.")
	a.Describe(&i.Autoscaled, "Whether an autoscaled pool boots it, so that its build cannot wait. Defaults to false. Changing it builds nothing.")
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
	source := factory.Client{URL: resources.Factory(ctx), Dial: resources.Env(ctx).Dial}
	err := c.cloud.EnsureImage(ctx, *c.ref, cloud.Image{
		Description: "Talos " + build.Talos.String() + " (" + c.ref.Name + ")",
		Offers:      readOffers(c.Inputs),
		URL: func(arch string) (string, error) {
			build := build
			build.Arch = arch
			images, err := factory.Locate(source.URL, build)
			return images.Disk, err
		},
		Download: source.Download,
		Private:  source.URL.User != nil,
		CanWait:  func(ctx context.Context) bool { return bootsNoServer(ctx, c) },
	}, inferx.Log(ctx))
	// One architecture's snapshot may have been made.
	return inferx.Partial(err)
}

// bootsNoServer reports whether the update can do without an image. A node is upgraded from
// its installer, but the autoscaler may order a server at any time, and the old snapshot goes.
func bootsNoServer(ctx context.Context, c call[Held]) bool {
	if autoscaled, _ := c.Inputs.Get("autoscaled").Bool(); autoscaled {
		return false
	}
	existing, err := c.cloud.OwnServers(ctx, c.ref.Owner)
	return err == nil && len(without(readTexts(c.Inputs.Get("servers")), existing)) == 0
}
