package cluster

import (
	"strings"

	"github.com/distribution/reference"
)

// Image is a container image reference whose tag is a version. It is never
// normalised: putting docker.io in front of a name would change a node's config.
type Image struct {
	Repository, Tag string
	// Flavor is a suffix of the kubelet's tag that is no part of the version.
	Flavor string
	Digest string
	// Malformed is set if the text is no reference. Repository then holds all of
	// it, since Talos accepts any text for an image that it never pulls.
	Malformed bool
}

// NodeImage is an image that a node has to hold.
type NodeImage struct {
	Reference string
	// ForPod is set if Kubernetes runs it. Talos keeps its own images apart from those.
	ForPod bool
}

// ParseImage splits a reference. String gives the same text back.
func ParseImage(text string) Image {
	parts := reference.ReferenceRegexp.FindStringSubmatch(text)
	if parts == nil {
		return Image{Repository: text, Malformed: text != ""}
	}
	image := Image{Repository: parts[1], Tag: parts[2], Digest: parts[3]}
	for _, flavor := range []string{"-fat", "-slim"} {
		if tag, found := strings.CutSuffix(parts[2], flavor); found {
			image.Tag, image.Flavor = tag, flavor
		}
	}
	return image
}

func (i Image) String() string {
	text := i.Repository
	if i.Tag != "" {
		text += ":" + i.Tag + i.Flavor
	}
	if i.Digest != "" {
		text += "@" + i.Digest
	}
	return text
}

// Version is zero if the tag is not a version.
func (i Image) Version() Version {
	version, _ := ParseVersion(i.Tag)
	return version
}

// At moves the image to a version, which a digest cannot follow.
func (i Image) At(version Version) Image {
	if !version.IsZero() && i.Repository != "" && !i.Malformed && i.Tag != version.String() {
		i.Tag, i.Digest = version.String(), ""
	}
	return i
}
