// Package removed knows which flags, feature gates, admission plugins and APIs
// each minor version of Kubernetes has removed. It is pure.
package removed

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

//go:embed table.txt
var table string

// removals maps each line of the table, without its version, to that version's minor.
var removals = sync.OnceValue(func() map[string]int {
	minors := map[string]int{}
	for line := range strings.Lines(table) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "1."); ok {
			minor, fact, _ := strings.Cut(rest, " ")
			minors[fact], _ = strconv.Atoi(minor)
		}
	}
	return minors
})

// Removal says since when a component does not start with some argument.
type Removal struct {
	// Minor is the first minor version of Kubernetes 1 that refuses it.
	Minor int
	// Locked is set if a feature gate is still known, but only with its other value.
	Locked bool
}

// Argument reports whether a version of Kubernetes refuses an argument that an earlier one took.
func Argument(argument cluster.Argument, version cluster.Version) (Removal, bool) {
	fact := map[cluster.ArgumentKind]string{
		cluster.Flag: "flag " + argument.Component.String(), cluster.FeatureGate: "gate", cluster.AdmissionPlugin: "plugin",
	}[argument.Kind]
	if minor, ok := removals()[fact+" "+argument.Name]; ok && minor <= version.Minor {
		return Removal{Minor: minor}, true
	}
	minor, ok := removals()[fmt.Sprintf("value %s=%t", argument.Name, argument.Enabled)]
	return Removal{Minor: minor, Locked: true}, ok && argument.Kind == cluster.FeatureGate && minor <= version.Minor
}

// Words is a sentence up to its verb, whose subject is the component.
func (r Removal) Words(argument cluster.Argument, secret bool) string {
	what := fmt.Sprintf("the %s %s", argument.Kind, argument.Name)
	// A path is never secret, but a name within a value may be.
	if secret && argument.Kind != cluster.Flag && !strings.HasSuffix(argument.Path, "."+argument.Name) {
		what = fmt.Sprintf("one %s that a secret patch names", argument.Kind)
	}
	fate := "no longer has " + what
	if r.Locked {
		fate = fmt.Sprintf("has locked %s to %t", what, !argument.Enabled)
	}
	return fmt.Sprintf("%s: Kubernetes 1.%d %s, so %s", argument.Path, r.Minor, fate, argument.Component)
}

// API is one version of a resource.
type API struct {
	schema.GroupVersionResource
	Kind string
}

func (a API) String() string { return a.GroupVersion().String() + " " + a.Kind }

// APIs lists those that a version of Kubernetes is the first not to serve.
func APIs(version cluster.Version) (apis []API) {
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) == 5 && fields[0] == version.Short() && fields[1] == "api" {
			groupVersion, _ := schema.ParseGroupVersion(fields[2])
			apis = append(apis, API{groupVersion.WithResource(fields[3]), fields[4]})
		}
	}
	return apis
}
