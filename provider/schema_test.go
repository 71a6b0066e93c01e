package provider_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
)

func packageSpec(t *testing.T) schema.PackageSpec {
	t.Helper()
	text, err := provider.Schema(t.Context())
	require.NoError(t, err)
	var spec schema.PackageSpec
	require.NoError(t, json.Unmarshal(text, &spec))
	return spec
}

// A use is where a property occurs, which decides what its description must say.
type use int

const (
	output use = iota
	argument
	input
)

// eachProperty visits every property that a user can reach, nested ones included.
func eachProperty(spec schema.PackageSpec, visit func(path string, property schema.PropertySpec, as use)) {
	var walk func(path string, properties map[string]schema.PropertySpec, as use)
	walk = func(path string, properties map[string]schema.PropertySpec, as use) {
		for name, property := range properties {
			visit(path+"."+name, property, as)
			element := property.TypeSpec
			if element.Items != nil {
				element = *element.Items
			} else if element.AdditionalProperties != nil {
				element = *element.AdditionalProperties
			}
			walk(path+"."+name, spec.Types[strings.TrimPrefix(element.Ref, "#/types/")].Properties, as)
		}
	}
	walk("config", spec.Config.Variables, input)
	for token, resource := range spec.Resources {
		walk(token, resource.InputProperties, input)
		walk(token, resource.Properties, output)
	}
	for token, function := range spec.Functions {
		walk(token, function.Inputs.Properties, argument)
		if function.Outputs != nil {
			walk(token, function.Outputs.Properties, output)
		} else {
			walk(token, function.ReturnType.ObjectTypeSpec.Properties, output)
		}
	}
}

func TestTheSchemaBindsAndHasNoVersion(t *testing.T) {
	spec := packageSpec(t)
	require.Empty(t, spec.Version)
	_, diagnostics, err := schema.BindSpec(spec, schema.NewNullLoader(), schema.ValidationOptions{})
	require.NoError(t, err)
	require.Empty(t, diagnostics)
}

func TestEverythingInTheSchemaIsDescribed(t *testing.T) {
	spec := packageSpec(t)
	for token, resource := range spec.Resources {
		assert.NotEmpty(t, resource.Description, token)
	}
	for token, function := range spec.Functions {
		assert.NotEmpty(t, function.Description, token)
	}
	for token, declared := range spec.Types {
		assert.True(t, declared.Description != "" || len(declared.Enum) > 0, "%s has no description", token)
		for _, value := range declared.Enum {
			assert.NotEmpty(t, value.Description, "%s: %v", token, value.Value)
		}
	}
	eachProperty(spec, func(path string, property schema.PropertySpec, as use) {
		assert.NotEmpty(t, property.Description, path)
		if as >= argument {
			assert.Regexp(t, `Required|Defaults to`, property.Description, "%s must give its default", path)
		}
		if as == input {
			assert.Regexp(t, `[Cc]hanging (it|them)`, property.Description, "%s must say what a change does", path)
		}
	})
}

func TestEveryCredentialIsSecret(t *testing.T) {
	credential := regexp.MustCompile(`(?i)\.(secretsYaml|kubeconfig|talosconfig|machineConfig|proxy|\w*password|\w*Passphrase|secretAccessKey|\w*Identity|\w+Token)$`)
	found := 0
	eachProperty(packageSpec(t), func(path string, property schema.PropertySpec, _ use) {
		// The token of a mark is on every Node for all to read.
		if credential.MatchString(path) && !strings.HasSuffix(path, ".intentToken") {
			found++
			assert.True(t, property.Secret, path)
		}
	})
	require.Positive(t, found)
}

// A resource is internal unless it is named here, so a new child cannot be left unmarked.
func TestEveryChildIsMarkedInternal(t *testing.T) {
	public := []string{"index:Cluster", "hetzner:Cluster", "index:ClusterHealth", "index:EtcdSnapshot", "index:MachineConfigApply", "index:Schematic", "index:Secrets"}
	_, reference, _ := strings.Cut(committed(t, "docs/reference.md"), "\n## Internal resources\n")
	for token, resource := range packageSpec(t).Resources {
		token = strings.TrimPrefix(token, provider.Name+":")
		internal := !slices.Contains(public, token)
		assert.Equal(t, internal, strings.HasPrefix(resource.Description, "Internal: a child of "), token)
		assert.Equal(t, internal, strings.Contains(reference, "| `"+strings.TrimPrefix(token, "index:")+"` |"), token)
		// An SDK would repeat it as a warning in an update.
		assert.Empty(t, resource.DeprecationMessage, token)

		module, name, _ := strings.Cut(strings.TrimPrefix(token, "index"), ":")
		camel := strings.ToLower(name[:1]) + name[1:]
		snake := strings.ToLower(regexp.MustCompile(`[A-Z]`).ReplaceAllString(camel, "_$0"))
		for sdk, file := range map[string]string{"go/talosnative": camel + ".go", "nodejs": camel + ".ts", "python/pulumi_talos_native": snake + ".py"} {
			assert.Equal(t, internal, strings.Contains(committed(t, "sdk", sdk, module, file), "Internal: a child of "), "%s in sdk/%s", token, sdk)
		}
	}
}

func TestTheRegistryFindsWhatItAsksFor(t *testing.T) {
	spec := packageSpec(t)
	repository := strings.TrimPrefix(spec.Repository, "https://github.com/")
	assert.Contains(t, committed(t, "go.mod"), "module github.com/"+repository+"\n")
	assert.Equal(t, "github://api.github.com/"+repository, spec.PluginDownloadURL)
	assert.NotEmpty(t, spec.Publisher)
	_, logo, _ := strings.Cut(spec.LogoURL, repository+"/main/")
	assert.Contains(t, committed(t, logo), "<svg ")

	overview := committed(t, "docs/_index.md")
	assert.Regexp(t, `\A---\ntitle: `+spec.DisplayName+`\nmeta_desc: .+\nlayout: package\n---\n`, overview)
	for setting := range spec.Config.Variables {
		assert.Contains(t, overview, "| `"+setting+"` |")
	}
}

func committed(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", filepath.Join(path...)))
	require.NoError(t, err)
	return string(text)
}
