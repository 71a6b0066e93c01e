package cluster

import (
	"cmp"
	"fmt"
	"regexp"
)

// PlainSchematic is the Image Factory's ID for Talos with nothing added.
const PlainSchematic = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"

// DefaultFactoryHost is the public Image Factory.
const DefaultFactoryHost = "factory.talos.dev"

// Installer chooses the image that installs and upgrades Talos: a Repository,
// or else the Image Factory's by the other three fields. Zero fields are unset.
type Installer struct {
	Schematic  string `json:"schematic,omitempty"`
	Platform   string `json:"platform,omitempty"`
	SecureBoot *bool  `json:"secureBoot,omitempty"`
	Repository string `json:"repository,omitempty"`
}

// Over fills the unset fields from a less specific choice. A schematic
// overrides the repository beneath it, as a repository does a schematic.
func (i Installer) Over(base Installer) Installer {
	if i.Schematic == "" {
		i.Repository = cmp.Or(i.Repository, base.Repository)
	}
	i.Schematic = cmp.Or(i.Schematic, base.Schematic)
	i.Platform = cmp.Or(i.Platform, base.Platform)
	i.SecureBoot = cmp.Or(i.SecureBoot, base.SecureBoot)
	return i
}

// Image is the installer's reference for a Talos version.
func (i Installer) Image(factoryHost string, talos Version) string {
	if i.Repository != "" {
		return i.Repository + ":" + talos.String()
	}
	name := cmp.Or(i.Platform, "metal") + "-installer"
	if i.SecureBoot != nil && *i.SecureBoot {
		name += "-secureboot"
	}
	return fmt.Sprintf("%s/%s/%s:%s", cmp.Or(factoryHost, DefaultFactoryHost), name, cmp.Or(i.Schematic, PlainSchematic), talos)
}

var factoryImage = regexp.MustCompile(`installer(?:-secureboot)?/([0-9a-f]{64})$`)

// SchematicOf is the schematic ID in an installer's reference, or empty if the
// image is not an Image Factory's.
func SchematicOf(image string) string {
	if match := factoryImage.FindStringSubmatch(ParseImage(image).Repository); match != nil {
		return match[1]
	}
	return ""
}
