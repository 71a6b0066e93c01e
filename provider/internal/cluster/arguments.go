package cluster

import (
	"slices"
	"strings"
)

// Argument is one thing that a config asks of a Kubernetes component by name.
// A component does not start with a name that it does not know.
type Argument struct {
	Component Component
	Kind      ArgumentKind
	Name      string
	// Enabled is the value of a feature gate.
	Enabled bool
	// Path is where the config says so.
	Path string
}

// ArgumentKind is what an Argument names, as a message words it.
type ArgumentKind string

// The kinds of Argument.
const (
	Flag            ArgumentKind = "flag"
	FeatureGate     ArgumentKind = "feature gate"
	AdmissionPlugin ArgumentKind = "admission plugin"
)

// Hides reports whether a secret patch set anything at, above or below a path.
func (c *Config) Hides(path string) bool {
	within := func(inner, outer string) bool {
		rest, found := strings.CutPrefix(inner, outer)
		return found && (outer == "" || rest == "" || rest[0] == '.' || rest[0] == '[')
	}
	return slices.ContainsFunc(c.Hidden, func(hidden string) bool { return within(path, hidden) || within(hidden, path) })
}
