package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// imagePlaces says where each component's image is: in the main document, and
// from Talos 1.14 on in a document of its own.
var imagePlaces = [...]struct {
	field, kind string
	// in points into the config, or at nothing if the section is missing.
	in func(*v1alpha1.Config) *string
}{
	cluster.APIServer: {"cluster.apiServer.image", "KubeAPIServerConfig", func(c *v1alpha1.Config) *string {
		return &orZero(c.ClusterConfig.APIServerConfig).ContainerImage
	}},
	cluster.ControllerManager: {"cluster.controllerManager.image", "KubeControllerManagerConfig", func(c *v1alpha1.Config) *string {
		return &orZero(c.ClusterConfig.ControllerManagerConfig).ContainerImage
	}},
	cluster.Scheduler: {"cluster.scheduler.image", "KubeSchedulerConfig", func(c *v1alpha1.Config) *string {
		return &orZero(c.ClusterConfig.SchedulerConfig).ContainerImage
	}},
	cluster.Proxy: {"cluster.proxy.image", "KubeProxyConfig", func(c *v1alpha1.Config) *string {
		return &orZero(c.ClusterConfig.ProxyConfig).ContainerImage
	}},
	cluster.Kubelet: {"machine.kubelet.image", "KubeletConfig", func(c *v1alpha1.Config) *string {
		return &orZero(c.MachineConfig.MachineKubelet).KubeletImage
	}},
}

// declaredInstaller is the image that the inputs ask for, and whether any does.
func (g generator) declaredInstaller() (cluster.Image, bool) {
	choice := g.node.Installer.Over(g.spec.Installer)
	return cluster.ParseImage(choice.Image(g.spec.FactoryHost, g.talos())), choice != cluster.Installer{}
}

func (g generator) installer() cluster.Image {
	if g.InstallerImage != "" {
		return cluster.ParseImage(g.InstallerImage)
	}
	declared, _ := g.declaredInstaller()
	return declared
}

// generateImages sets the Spec's versions, with which the patches must agree.
func (g generator) generateImages(d *draft) {
	for _, place := range imagePlaces {
		reference := place.in(d.main)
		*reference = cluster.ParseImage(*reference).At(g.spec.KubernetesVersion).String()
	}
}

// settleImages moves to the Rendering's versions, which differ in an upgrade.
func (g generator) settleImages(d *draft) {
	for component, place := range imagePlaces {
		reference := place.in(d.main)
		*reference = cluster.ParseImage(*reference).At(g.Components[component]).String()
	}
	install, ours := ensure(&d.main.MachineConfig.MachineInstall), g.installer()
	if theirs := cluster.ParseImage(install.InstallImage); theirs.Repository == "" || theirs == ours.At(g.talos()) {
		install.InstallImage = ours.String()
	} else {
		install.InstallImage = theirs.At(cmp.Or(ours.Version(), g.talos())).String()
	}
}

func (g generator) imageClaims() []*claim {
	claims := []*claim{{
		read:   func(c *v1alpha1.Config) string { return orZero(c.MachineConfig.MachineInstall).InstallImage },
		object: g.objectToInstaller,
	}}
	for _, place := range imagePlaces {
		claims = append(claims, &claim{
			read: func(c *v1alpha1.Config) string { return *place.in(c) },
			object: func(value string, p *patch) string {
				if value == "" && (g.isControlPlane() || place.kind == "KubeletConfig") {
					return fmt.Sprintf("it removes %s, by which kubernetesVersion takes effect; keep that setting", place.field)
				}
				return objectToTag(place.field, value, p, "kubernetesVersion", g.spec.KubernetesVersion)
			},
		})
	}
	return claims
}

func (g generator) objectToInstaller(value string, p *patch) string {
	const field = "machine.install.image"
	declared, isDeclared := g.declaredInstaller()
	if repository := cluster.ParseImage(value).Repository; isDeclared && value != "" && repository != declared.Repository && repository != g.installer().Repository {
		return fmt.Sprintf("it sets %s to %s, but schematic, platform, secureBoot and installerImage choose %q; set it in one place, or make the two agree",
			field, p.quote(value), declared.Repository)
	}
	return objectToTag(field, value, p, "talosVersion", g.talos())
}

func objectToTag(field, value string, p *patch, input string, version cluster.Version) string {
	switch i := cluster.ParseImage(value); {
	case version.IsZero(), i.Tag == version.String(), i.Malformed && strings.HasSuffix(value, ":"+version.String()):
		return ""
	case i.Malformed:
		return fmt.Sprintf("it sets %s to %s, which is not an image reference; give one such as registry.example/name:%s", field, p.quote(value), version)
	case i.Tag == "" && i.Digest == "":
		return ""
	}
	return fmt.Sprintf("it sets %s to %s, but %s is %s; use that as the tag, or leave out the tag and digest so that the image follows %s",
		field, p.quote(value), input, version, input)
}
