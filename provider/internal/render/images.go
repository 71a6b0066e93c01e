package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// image is a container image reference whose tag is a version.
type image struct {
	repository, tag string
	// flavor is a suffix of the tag that is no part of the version.
	flavor string
	digest string
}

func parseImage(reference string) image {
	var i image
	i.repository, i.digest, _ = strings.Cut(reference, "@")
	if colon := strings.LastIndex(i.repository, ":"); colon > strings.LastIndex(i.repository, "/") {
		i.repository, i.tag = i.repository[:colon], i.repository[colon+1:]
	}
	for _, flavor := range []string{"-fat", "-slim"} {
		if tag, found := strings.CutSuffix(i.tag, flavor); found {
			i.tag, i.flavor = tag, flavor
		}
	}
	return i
}

func (i image) String() string {
	reference := i.repository
	if i.tag != "" {
		reference += ":" + i.tag + i.flavor
	}
	if i.digest != "" {
		reference += "@" + i.digest
	}
	return reference
}

// version is zero if the tag is not a version.
func (i image) version() cluster.Version {
	version, _ := cluster.ParseVersion(i.tag)
	return version
}

// at moves the image to a version, which a digest cannot follow.
func (i image) at(version cluster.Version) image {
	if !version.IsZero() && i.repository != "" && i.tag != version.String() {
		i.tag, i.digest = version.String(), ""
	}
	return i
}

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
func (r recipe) declaredInstaller() (image, bool) {
	choice := r.node.Installer.Over(r.spec.Installer)
	return parseImage(choice.Image(r.spec.FactoryHost, r.spec.TalosVersion)), choice != cluster.Installer{}
}

func (r recipe) installer() image {
	if r.InstallerImage != "" {
		return parseImage(r.InstallerImage)
	}
	declared, _ := r.declaredInstaller()
	return declared
}

// generateImages sets the Spec's versions, with which the patches must agree.
func (r recipe) generateImages(d *draft) {
	for _, place := range imagePlaces {
		reference := place.in(d.main)
		*reference = parseImage(*reference).at(r.spec.KubernetesVersion).String()
	}
}

// settleImages moves to the Rendering's versions, which differ in an upgrade.
func (r recipe) settleImages(d *draft) {
	for component, place := range imagePlaces {
		reference := place.in(d.main)
		*reference = parseImage(*reference).at(r.Components[component]).String()
	}
	install, ours := ensure(&d.main.MachineConfig.MachineInstall), r.installer()
	if theirs := parseImage(install.InstallImage); theirs.repository == "" || theirs == ours.at(r.spec.TalosVersion) {
		install.InstallImage = ours.String()
	} else {
		install.InstallImage = theirs.at(cmp.Or(ours.version(), r.spec.TalosVersion)).String()
	}
}

func (r recipe) imageClaims() []*claim {
	claims := []*claim{{
		read:   func(c *v1alpha1.Config) string { return orZero(c.MachineConfig.MachineInstall).InstallImage },
		object: r.objectToInstaller,
	}}
	for _, place := range imagePlaces {
		claims = append(claims, &claim{
			read: func(c *v1alpha1.Config) string { return *place.in(c) },
			object: func(value string, p *patch) string {
				if value == "" && (r.isControlPlane() || place.kind == "KubeletConfig") {
					return fmt.Sprintf("it removes %s, by which kubernetesVersion takes effect; keep that setting", place.field)
				}
				return objectToTag(place.field, value, p, "kubernetesVersion", r.spec.KubernetesVersion)
			},
		})
	}
	return claims
}

func (r recipe) objectToInstaller(value string, p *patch) string {
	const field = "machine.install.image"
	declared, isDeclared := r.declaredInstaller()
	if repository := parseImage(value).repository; isDeclared && value != "" && repository != declared.repository && repository != r.installer().repository {
		return fmt.Sprintf("it sets %s to %s, but schematic, platform, secureBoot and installerImage choose %q; set it in one place, or make the two agree",
			field, p.quote(value), declared.repository)
	}
	return objectToTag(field, value, p, "talosVersion", r.spec.TalosVersion)
}

func objectToTag(field, value string, p *patch, input string, version cluster.Version) string {
	if i := parseImage(value); version.IsZero() || i.tag == version.String() || i.tag == "" && i.digest == "" {
		return ""
	}
	return fmt.Sprintf("it sets %s to %s, but %s is %s; use that as the tag, or leave out the tag and digest so that the image follows %s",
		field, p.quote(value), input, version, input)
}
