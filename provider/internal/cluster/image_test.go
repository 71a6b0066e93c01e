package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestAnImageKeepsAllButItsVersion(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for text, moved := range map[string]string{
		"":                                       "",
		"kubelet":                                "kubelet:v1.36.3",
		"registry.example:5000/kubelet":          "registry.example:5000/kubelet:v1.36.3",
		"[2001:db8::1]:5000/kubelet:v1.35.0":     "[2001:db8::1]:5000/kubelet:v1.36.3",
		"ghcr.io/siderolabs/kubelet:v1.35.0-fat": "ghcr.io/siderolabs/kubelet:v1.36.3-fat",
		"a.example/k:v1.35.0-slim" + digest:      "a.example/k:v1.36.3-slim",
		"a.example/k:v1.36.3" + digest:           "a.example/k:v1.36.3" + digest,
		"https://a.example/k:v1.35.0":            "https://a.example/k:v1.35.0",
	} {
		image := cluster.ParseImage(text)
		require.Equal(t, text, image.String())
		require.Equal(t, moved, image.At(cluster.Version{Major: 1, Minor: 36, Patch: 3}).String())
	}
}

func TestOnlyAFactoryInstallerHasASchematic(t *testing.T) {
	for text, want := range map[string]string{
		"factory.talos.dev/installer/" + cluster.PlainSchematic + ":v1.13.9":                cluster.PlainSchematic,
		"127.0.0.1:8080/hcloud-installer-secureboot/" + cluster.PlainSchematic + ":v1.13.9": cluster.PlainSchematic,
		"a.example/mirror/" + cluster.PlainSchematic + ":v1.13.9":                           "",
		"ghcr.io/siderolabs/installer:v1.13.9@sha256:" + cluster.PlainSchematic:             "",
	} {
		require.Equal(t, want, cluster.SchematicOf(text), text)
	}
}
