package render

import (
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// manifestSources are the settings from which Talos builds its manifests.
var manifestSources = []string{
	"cluster.token", "cluster.controlPlane.endpoint", "cluster.network", "cluster.proxy", "cluster.coreDNS",
	"cluster.inlineManifests", "cluster.extraManifests", "cluster.extraManifestHeaders", "cluster.externalCloudProvider",
	"machine.features.kubePrism", "machine.features.kubernetesTalosAPIAccess",
}

// manifestKinds are the documents of Talos 1.14 that add to those.
var manifestKinds = []string{proxyKind, networkKind, flannelKind, "KubePrismConfig", externalKind}

const externalKind = "KubeExternalManifestConfig"

func inspectManifests(t tree, config *cluster.Config) {
	var sources []any
	for _, source := range manifestSources {
		sources = append(sources, t.at(strings.Split(source, ".")...))
	}
	// A config that has none of them keeps its hash.
	for at, document := range (settingsReader{tree: t}).documents(manifestKinds...) {
		sources = append(sources, tree{at[0].key: document})
	}
	config.Manifests = hashOf(sources)
	for at, document := range (settingsReader{tree: t}).documents(externalKind) {
		if config.ManifestURLs == nil {
			config.ManifestURLs = map[string]string{}
		}
		config.ManifestURLs[at.String()] = document.text("url")
	}
	config.OwnManifests = slices.Contains(config.Newer, externalKind) || slices.ContainsFunc(
		[]string{"cluster.inlineManifests", "cluster.extraManifests", "cluster.network.cni.urls", "cluster.externalCloudProvider.manifests"},
		func(source string) bool { return t.at(strings.Split(source, ".")...) != nil })
}

// HidesManifests reports whether a secret patch may have put a value into any manifest.
func HidesManifests(config *cluster.Config) bool {
	return slices.ContainsFunc(manifestSources, config.Hides) || slices.ContainsFunc(config.Hidden, func(hidden string) bool {
		return slices.ContainsFunc(manifestKinds, func(kind string) bool { return strings.HasPrefix(hidden, kind) })
	})
}

// InlineManifests gives the text of each of a config's inline manifests, by name.
func InlineManifests(config *cluster.Config) (map[string]string, error) {
	t, _, err := readTree(config.Data)
	texts := map[string]string{}
	items, _ := t.at("cluster", "inlineManifests").([]any)
	for _, item := range items {
		manifest, _ := item.(tree)
		texts[manifest.text("name")] = manifest.text("contents")
	}
	return texts, err
}
