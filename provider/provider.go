// Package provider assembles the talos-native Pulumi provider.
package provider

import (
	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/middleware/schema"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// Name is the provider's package name in Pulumi.
const Name = "talos-native"

// Version is the provider's version.
var Version = version.Number

const (
	repository  = "talos-native/pulumi-talos-native"
	goSDK       = "github.com/" + repository + "/sdk/go/talosnative"
	description = "Turns machines into a Talos Linux Kubernetes cluster, and keeps it that way."
)

// New assembles the provider.
func New() p.Provider {
	return inferx.Provider(infer.Options{
		Metadata: schema.Metadata{
			DisplayName: "Talos Native",
			Description: description,
			Keywords:    []string{"pulumi", "talos", "kubernetes", "hetzner", "category/infrastructure", "kind/native"},
			License:     "Apache-2.0",
			Publisher:   "talos-native",
			Homepage:    "https://github.com/" + repository,
			Repository:  "https://github.com/" + repository,
			LogoURL:     "https://raw.githubusercontent.com/" + repository + "/main/docs/logo.svg",
			// The URL is part of a default provider's name, so a change moves every stack to another provider.
			PluginDownloadURL: "github://api.github.com/" + repository,
			LanguageMap: map[string]any{
				"go": map[string]any{
					"importBasePath": goSDK, "respectSchemaVersion": true,
					// From another module the generator calls an enum's package by the provider's name, hyphen and all.
					"packageImportAliases": map[string]string{goSDK + "/" + Name: "talosnative"},
				},
				"nodejs": map[string]any{"packageName": "@talos-native/pulumi", "packageDescription": description, "respectSchemaVersion": true},
				// Without a name of its own, an SDK made from a git URL would take the repository's owner into it.
				"python": map[string]any{"packageName": "pulumi_talos_native", "respectSchemaVersion": true, "pyproject": map[string]any{"enabled": true}},
			},
		},
		Config:     infer.Config(&resources.Config{}),
		Components: []infer.InferredComponent{resources.Cluster(), hetzner.Cluster()},
		Resources: append(hetzner.Children(),
			resources.ClusterHealth(),
			resources.ClusterNodes(hetzner.CloudOf),
			resources.EtcdSnapshot(),
			resources.Intent(),
			resources.MachineConfigApply(),
			resources.Schematic(),
			resources.Secrets(),
		),
		Functions: []infer.InferredFunction{
			resources.GetClientConfig(),
			resources.GetImageUrls(),
			resources.GetMachineConfig(),
		},
		ModuleMap: map[tokens.ModuleName]tokens.ModuleName{"resources": "index"},
	})
}
