package e2e

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
)

// savedResource is a resource in exported state, with its secrets in the clear.
type savedResource struct {
	URN, Type, ID   string
	Provider        string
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

// named is the provider's resource with a name in the program. Of a Cluster it
// is the component.
func (s state) named(name string) savedResource {
	for _, saved := range s {
		if strings.HasSuffix(saved.URN, "::"+name) {
			return saved
		}
	}
	return savedResource{}
}

// outputs is the stack's own resource, which holds the program's outputs.
func (s state) outputs() savedResource { return s[0] }

// condition is the status of one of a node's conditions.
func (r savedResource) condition(node, conditionType string) string {
	return r.text("nodeStatus", node, "conditions", conditionType, "status")
}

// conditions gives the statuses of all of a node's conditions.
func (r savedResource) conditions(node string) map[string]string {
	statuses := map[string]string{}
	all, _ := r.output("nodeStatus", node, "conditions").(map[string]any)
	for conditionType := range all {
		statuses[conditionType] = r.condition(node, conditionType)
	}
	return statuses
}
