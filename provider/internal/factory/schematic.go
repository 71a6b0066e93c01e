// Package factory knows the Talos Image Factory: the ID of a schematic, the
// places of its images, and the one call that registers it.
package factory

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Schematic says what an image holds beyond plain Talos. The order of its lists
// is part of its ID.
type Schematic struct {
	Extensions      []string
	ExtraKernelArgs []string
	Overlay         Overlay
}

// Overlay adds the support for a single-board computer.
type Overlay struct {
	Image   string         `yaml:"image,omitempty"`
	Name    string         `yaml:"name,omitempty"`
	Options map[string]any `yaml:"options,omitempty"`
}

// YAML is the schematic as the factory stores it. The factory hashes these
// bytes, so the order of the fields and the indentation matter.
func (s Schematic) YAML() ([]byte, error) {
	var stored struct {
		Overlay       Overlay `yaml:"overlay,omitempty"`
		Customization struct {
			ExtraKernelArgs  []string `yaml:"extraKernelArgs,omitempty"`
			SystemExtensions struct {
				Official []string `yaml:"officialExtensions,omitempty"`
			} `yaml:"systemExtensions,omitempty"`
		} `yaml:"customization"`
	}
	stored.Overlay = s.Overlay
	stored.Customization.ExtraKernelArgs = s.ExtraKernelArgs
	stored.Customization.SystemExtensions.Official = s.Extensions

	text, err := yaml.Marshal(stored)
	if err != nil {
		return nil, fmt.Errorf("encode the schematic: %w", err)
	}
	return text, nil
}

// ID is the ID that the factory will give the schematic.
func (s Schematic) ID() (string, error) {
	text, err := s.YAML()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:]), nil
}

var catalogName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*(/[a-z0-9][a-z0-9._-]*)+$`)

// ParseName reads the name of an extension or of an overlay's image. A bare one
// is Sidero Labs's.
func ParseName(text string) (string, error) {
	name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "ghcr.io/")
	if !strings.Contains(name, "/") {
		name = "siderolabs/" + name
	}
	if !catalogName.MatchString(name) {
		return "", fmt.Errorf("%q is not a name in the Image Factory's catalog; give one such as siderolabs/iscsi-tools, with no tag, since the Talos version chooses the release", text)
	}
	return name, nil
}
