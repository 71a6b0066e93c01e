package e2e

import (
	"encoding/json"
	"os"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
)

// savedResource is a resource in exported state, with its secrets in the clear.
type savedResource struct {
	Type, ID        string
	Inputs, Outputs map[string]any
	Dependencies    []string
}

type state []savedResource

func (s *stack) state() state {
	s.t.Helper()
	s.pulumi("stack", "export", "--show-secrets", "--file", "export.json").succeeds()
	text, err := os.ReadFile(s.path("export.json"))
	require.NoError(s.t, err)
	var export struct{ Deployment struct{ Resources state } }
	require.NoError(s.t, json.Unmarshal(text, &export))
	for _, saved := range export.Deployment.Resources {
		reveal(saved.Inputs)
		reveal(saved.Outputs)
	}
	return export.Deployment.Resources
}

// reveal replaces each secret within a value by its plaintext.
func reveal(value any) any {
	switch value := value.(type) {
	case map[string]any:
		if plaintext, ok := value["plaintext"].(string); ok {
			var inner any
			_ = json.Unmarshal([]byte(plaintext), &inner)
			return reveal(inner)
		}
		for key, entry := range value {
			value[key] = reveal(entry)
		}
	case []any:
		for i, item := range value {
			value[i] = reveal(item)
		}
	}
	return value
}

// of is the first resource of one of the provider's types, or the zero value.
func (s state) of(typeName string) savedResource {
	for _, saved := range s {
		if saved.Type == provider.Name+":index:"+typeName {
			return saved
		}
	}
	return savedResource{}
}

// output is the output at a path of keys, or nil.
func (r savedResource) output(path ...string) any {
	var value any = r.Outputs
	for _, key := range path {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// text is a string output.
func (r savedResource) text(path ...string) string {
	text, _ := r.output(path...).(string)
	return text
}

// plainState is the state as the backend holds it, with secrets encrypted.
func (s *stack) plainState() string {
	s.t.Helper()
	return s.pulumi("stack", "export").succeeds().output
}
