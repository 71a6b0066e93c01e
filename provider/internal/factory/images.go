package factory

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/platforms"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Build is one schematic made for one kind of machine.
type Build struct {
	Schematic  string
	Talos      cluster.Version
	Platform   string
	Arch       string
	SecureBoot bool
}

// Images are the places of a Build. One that the platform cannot boot is empty.
type Images struct {
	Installer string

	ISO, Disk, PXE                  string
	Kernel, Initramfs, Cmdline, UKI string
}

// ParseArch reads a processor architecture, under Go's name or the kernel's.
func ParseArch(text string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "amd64", "x86_64", "x86-64", "x86":
		return platforms.ArchAmd64, nil
	case "arm64", "aarch64", "arm":
		return platforms.ArchArm64, nil
	}
	return "", fmt.Errorf("%q is not an architecture of Talos; use amd64 or arm64", text)
}

// Locate works out where a factory serves a build. It asks nobody, so the
// schematic must have been registered for the URLs to answer.
func Locate(factory *url.URL, build Build) (Images, error) {
	known := append(platforms.CloudPlatforms(), platforms.MetalPlatform())
	i := slices.IndexFunc(known, func(p platforms.Platform) bool { return p.Name == build.Platform })
	if i < 0 {
		return Images{}, fmt.Errorf("%q is not a platform of Talos; use one such as metal or nocloud", build.Platform)
	}
	// Machinery's list of architectures is not checked: it lacks arm64 for hcloud.
	platform, arch := known[i], build.Arch

	// The URLs are not secret, so they go without the factory's password.
	public := *factory
	public.User = nil
	at := func(kind, file string) string {
		return public.JoinPath(kind, build.Schematic, build.Talos.String(), file).String()
	}
	choose := func(method platforms.BootMethod, kind string, plain, secure func(platforms.Arch) string) string {
		switch {
		case !slices.Contains(platform.BootMethods, method):
			return ""
		case build.SecureBoot:
			return at(kind, secure(arch))
		}
		return at(kind, plain(arch))
	}
	images := Images{
		Installer: cluster.Installer{Schematic: build.Schematic, Platform: platform.Name, SecureBoot: &build.SecureBoot}.Image(factory.Host, build.Talos),
		ISO:       choose(platforms.BootMethodISO, "image", platform.ISOPath, platform.SecureBootISOPath),
		Disk:      choose(platforms.BootMethodDiskImage, "image", platform.DiskImageDefaultPath, platform.SecureBootDiskImageDefaultPath),
		PXE:       choose(platforms.BootMethodPXE, "pxe", platform.PXEScriptPath, platform.SecureBootPXEScriptPath),
		UKI:       choose(platforms.BootMethodPXE, "image", platform.UKIPath, platform.SecureBootUKIPath),
	}
	// SecureBoot starts only a signed UKI, never a bare kernel.
	if images.PXE != "" && !build.SecureBoot {
		images.Kernel = at("image", platform.KernelPath(arch))
		images.Initramfs = at("image", platform.InitramfsPath(arch))
		images.Cmdline = at("image", platform.CmdlinePath(arch))
	}
	return images, nil
}
