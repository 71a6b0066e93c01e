package resources

import (
	"cmp"
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// GetImageUrls is the function that locates a schematic's images.
func GetImageUrls() infer.InferredFunction {
	return inferx.Function[ImageUrlsArgs](inferx.Meta{
		Token:       "index:getImageUrls",
		Description: "Gives the places of Talos's boot media and installer at the Image Factory. It works offline, so it does not check that the release or the schematic exists.",
	}, getImageUrls)
}

// ImageUrlsArgs are the arguments of getImageUrls.
type ImageUrlsArgs struct {
	TalosVersion string  `pulumi:"talosVersion"`
	Schematic    *string `pulumi:"schematic,optional"`
	Platform     *string `pulumi:"platform,optional"`
	Arch         *string `pulumi:"arch,optional"`
	SecureBoot   *bool   `pulumi:"secureBoot,optional"`
}

// Annotate describes the arguments.
func (i *ImageUrlsArgs) Annotate(a infer.Annotator) {
	a.Describe(&i.TalosVersion, "The Talos release, such as `v1.13.9`. Required. Keep it apart from a cluster's `talosVersion`, or an upgrade would replace the machines that boot from the image.")
	a.Describe(&i.Schematic, "A schematic's ID. Defaults to that of plain Talos.")
	a.Describe(&i.Platform, "The Talos platform, such as `nocloud` or `hcloud`. Defaults to `metal`.")
	a.Describe(&i.Arch, "`amd64` or `arm64`. Defaults to `amd64`.")
	a.Describe(&i.SecureBoot, "Whether to give the images that are signed for SecureBoot. Defaults to false.")
}

// ImageUrls is the result of getImageUrls.
type ImageUrls struct {
	Installer string `pulumi:"installer"`
	ISO       string `pulumi:"iso,optional"`
	DiskImage string `pulumi:"diskImage,optional"`
	PXE       string `pulumi:"pxe,optional"`
	Kernel    string `pulumi:"kernel,optional"`
	Initramfs string `pulumi:"initramfs,optional"`
	Cmdline   string `pulumi:"cmdline,optional"`
	UKI       string `pulumi:"uki,optional"`
}

// Annotate describes the result.
func (i *ImageUrls) Annotate(a infer.Annotator) {
	const ifBooted, ifNetwork = ", if the platform boots from one.", ", if the platform boots from the network, and without SecureBoot."
	a.Describe(&i.Installer, "The installer's image reference, with its tag, as `talosctl upgrade` takes it. A `Cluster` takes the `schematic` instead.")
	a.Describe(&i.ISO, "The URL of the ISO"+ifBooted)
	a.Describe(&i.DiskImage, "The URL of the disk image in the platform's format"+ifBooted)
	a.Describe(&i.PXE, "The URL of the iPXE script"+ifBooted)
	a.Describe(&i.Kernel, "The URL of the kernel"+ifNetwork)
	a.Describe(&i.Initramfs, "The URL of the initramfs"+ifNetwork)
	a.Describe(&i.Cmdline, "The URL of the kernel's command line"+ifNetwork)
	a.Describe(&i.UKI, "The URL of the unified kernel image, if the platform boots from the network.")
}

func getImageUrls(ctx context.Context, in inferx.Input) (ImageUrls, error) {
	build := factory.Build{
		// Any release will do: a machine may boot an older one than it ends up with.
		Talos:     inferx.Parse(in.Get("talosVersion"), cluster.ParseVersion),
		Schematic: cmp.Or(inferx.Parse(in.Get("schematic"), parseSchematicID), cluster.PlainSchematic),
		Platform:  cmp.Or(inferx.Parse(in.Get("platform"), parsePlatform), "metal"),
		Arch:      cmp.Or(inferx.Parse(in.Get("arch"), factory.ParseArch), "amd64"),
	}
	build.SecureBoot, _ = in.Get("secureBoot").Bool()
	images, err := factory.Locate(configOf(ctx).factory, build)
	return ImageUrls{
		Installer: images.Installer, ISO: images.ISO, DiskImage: images.Disk, PXE: images.PXE,
		Kernel: images.Kernel, Initramfs: images.Initramfs, Cmdline: images.Cmdline, UKI: images.UKI,
	}, err
}
