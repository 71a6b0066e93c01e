package sim

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const platformMetal = "metal"

// release is what differs between the Talos minors that can be simulated.
type release struct {
	oldestKubernetes, newestKubernetes int // minors
	coreDNS, flannel                   string
}

var releases = map[int]release{
	10: {oldestKubernetes: 28, newestKubernetes: 33, coreDNS: "v1.12.1", flannel: "v0.26.7"},
	11: {oldestKubernetes: 29, newestKubernetes: 34, coreDNS: "v1.12.4", flannel: "v0.27.4"},
	12: {oldestKubernetes: 30, newestKubernetes: 35, coreDNS: "v1.13.2", flannel: "v0.27.4"},
	13: {oldestKubernetes: 31, newestKubernetes: 36, coreDNS: "v1.14.6", flannel: "0.28.8"},
	14: {oldestKubernetes: 32, newestKubernetes: 37, coreDNS: "v1.14.6", flannel: "0.28.9"},
}

type talosVersion struct {
	tag   string
	minor int
}

var versionPattern = regexp.MustCompile(`^v1\.(\d+)\.\d+(-[\w.-]+)?$`)

// minorOf reads a Talos or Kubernetes tag.
func minorOf(tag string) (int, bool) {
	match := versionPattern.FindStringSubmatch(tag)
	if match == nil {
		return 0, false
	}
	minor, err := strconv.Atoi(match[1])
	return minor, err == nil
}

func parseTalosVersion(tag string) (talosVersion, error) {
	minor, _ := minorOf(tag)
	if _, ok := releases[minor]; !ok {
		return talosVersion{}, fmt.Errorf("the simulator has Talos v1.10.x to v1.14.x, not %q", tag)
	}
	return talosVersion{tag: tag, minor: minor}, nil
}

// image is a build of Talos.
type image struct {
	version   talosVersion
	schematic string
	platform  string
	signed    bool // for SecureBoot
	// kernelArgs are those of machine.install that the installer gave its boot entry.
	kernelArgs string
}

var factoryInstaller = regexp.MustCompile(`/(?:([\w-]+)-)?installer(-secureboot)?/([0-9a-f]{64})$`)

// splitImage separates a reference's repository and tag.
func splitImage(reference string) (repository, tag string) {
	reference, _, _ = strings.Cut(reference, "@")
	if colon := strings.LastIndex(reference, ":"); colon > strings.LastIndex(reference, "/") {
		return reference[:colon], reference[colon+1:]
	}
	return reference, "latest"
}

// installedBy works out what an installer would install, from its reference
// alone. Every registry has every image, except that the fake Image Factory has
// only the schematics that were posted to it.
func (b *boot) installedBy(reference string) (image, error) {
	repository, tag := splitImage(reference)
	version, err := parseTalosVersion(tag)
	if err != nil {
		return image{}, fmt.Errorf("failed to pull image %q: not found: %w", reference, err)
	}

	pulled := image{version: version, platform: b.image.platform, signed: strings.Contains(repository, "secureboot")}
	if match := factoryInstaller.FindStringSubmatch(repository); match != nil {
		pulled.schematic = match[3]
		if match[1] != "" {
			pulled.platform = match[1]
		}
	}

	factory := b.m.sim.factory
	_, known := factory.Extensions(pulled.schematic)
	if strings.HasPrefix(repository, factory.Host()+"/") && !known && pulled.schematic != b.hardware.Schematic {
		return image{}, fmt.Errorf("failed to pull image %q: not found: no such schematic", reference)
	}
	return pulled, nil
}
