// Package factory knows the Talos Image Factory: the ID of a schematic, the
// places of its images, and the calls that register it and download them.
package factory

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Schematic says what an image holds beyond plain Talos. The factory hashes its
// YAML, so the order of the fields and of the lists is part of its ID.
type Schematic struct {
	// Owner is the user of a factory that signs users in.
	Owner         string        `yaml:"owner,omitempty"`
	Overlay       Overlay       `yaml:"overlay,omitempty"`
	Customization Customization `yaml:"customization"`
}

// Overlay adds the support for a single-board computer.
type Overlay struct {
	Image   string         `yaml:"image,omitempty"`
	Name    string         `yaml:"name,omitempty"`
	Options map[string]any `yaml:"options,omitempty"`
}

// Customization is what does not depend on the board.
type Customization struct {
	EmbeddedConfig   string      `yaml:"embeddedMachineConfiguration,omitempty"`
	ExtraKernelArgs  []string    `yaml:"extraKernelArgs,omitempty"`
	Meta             []MetaValue `yaml:"meta,omitempty"`
	SystemExtensions struct {
		Official []string `yaml:"officialExtensions,omitempty"`
	} `yaml:"systemExtensions,omitempty"`
	Bootloader string `yaml:"bootloader,omitempty"`
	SecureBoot struct {
		EnrollKeys                   string `yaml:"enrollKeys,omitempty"`
		IncludeWellKnownCertificates bool   `yaml:"includeWellKnownCertificates,omitempty"`
	} `yaml:"secureboot,omitempty"`
	DiskImage struct {
		SectorSize uint `yaml:"sectorSize,omitempty"`
	} `yaml:"diskImage,omitempty"`
}

// MetaValue is a first entry of the META partition.
type MetaValue struct {
	Key   uint8  `yaml:"key"`
	Value string `yaml:"value"`
}

// YAML is the schematic as the factory stores it, indentation included.
func (s Schematic) YAML() ([]byte, error) {
	text, err := yaml.Marshal(s)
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
