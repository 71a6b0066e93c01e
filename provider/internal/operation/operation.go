// Package operation tells a destroy from Pulumi's bookkeeping. Pulumi calls Delete
// alike for a destroy, a rename, a replace and a targeted run, and does not say
// which. The calls that came before in the same run do: a plain destroy makes none.
package operation

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Component identifies a cluster's resource in the program.
type Component struct{ Type, Name string }

// Target is what a targeted destroy may name, of all that a cluster's nodes depend on.
type Target int

// The kinds of Target. Each also stands for whatever it depends on itself.
const (
	// Outside is a resource that is no part of the cluster, such as a VM.
	Outside Target = iota
	// Part is a child of the cluster other than its Secrets.
	Part
	// Secrets goes only if the whole cluster does.
	Secrets
)

// Targets are all that one operation has named.
type Targets []Target

// Partial reports whether they would take a cluster along without naming it.
func (t Targets) Partial() bool {
	return slices.Contains(t, Outside) || slices.Contains(t, Part) && !slices.Contains(t, Secrets)
}

// NotTargeted is the objection to a destroy whose Targets are Partial.
func NotTargeted(name string) string {
	return name + " is not destroyed: the operation targets something that the cluster depends on, and not the cluster itself. " +
		"To remove a node, drop it from the program and run `pulumi up`. To destroy the whole cluster, target its own URN alone, with --target-dependents."
}

// Log is what one provider process has seen of one Pulumi operation. The zero
// value has seen nothing. It is safe for concurrent use.
type Log struct {
	mu       sync.Mutex
	clusters map[Component]*seen
}

type seen struct {
	addresses        []cluster.Address
	created, deleted bool
	// intents are the tokens of the Intents that the program keeps.
	intents []string
	targets Targets
}

func (l *Log) note(component Component, change func(*seen)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clusters == nil {
		l.clusters = map[Component]*seen{}
	}
	if l.clusters[component] == nil {
		l.clusters[component] = &seen{}
	}
	change(l.clusters[component])
}

// Declare notes that the program declares a cluster on some machines.
func (l *Log) Declare(component Component, nodes map[string]cluster.Node) {
	l.note(component, func(s *seen) {
		for node := range maps.Values(nodes) {
			s.addresses = append(s.addresses, node.Address)
		}
	})
}

// CreateNodes notes an attempt to create a cluster's ClusterNodes.
func (l *Log) CreateNodes(component Component) { l.note(component, func(s *seen) { s.created = true }) }

// KeepIntent notes the token of the Intent that a cluster has now.
func (l *Log) KeepIntent(component Component, token string) {
	l.note(component, func(s *seen) { s.intents = append(s.intents, token) })
}

// KeepsIntent reports whether Pulumi has asked about a cluster's Intent, as it does unless that is not targeted.
func (l *Log) KeepsIntent(component Component) (kept bool) {
	l.note(component, func(s *seen) { kept = len(s.intents) > 0 })
	return kept
}

// DeleteNodes notes that a cluster's ClusterNodes has been deleted.
func (l *Log) DeleteNodes(component Component) { l.note(component, func(s *seen) { s.deleted = true }) }

// Target notes that something on which a cluster's nodes depend is to be deleted.
func (l *Log) Target(component Component, target Target) {
	l.note(component, func(s *seen) { s.targets = append(s.targets, target) })
}

// Objection says why the deletion of a cluster's ClusterNodes is no wish to
// destroy it, or is empty if it is one.
func (l *Log) Objection(component Component, nodes map[string]cluster.Node) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	const rename = "If that is a rename, take it back and run `pulumi up`; then rename with the `aliases` option. "
	if other, ok := l.sharing(component, nodes); ok {
		return fmt.Sprintf("%s is not destroyed, since the program declares its machines as those of %s. %sTo destroy it, remove both from the program.",
			component.Name, other.Name, rename)
	}
	for other, s := range l.clusters {
		if s.created {
			return fmt.Sprintf("%s is not destroyed, since this update has also created %s. %sTo destroy it, run `pulumi up` once more.", component.Name, other.Name, rename)
		}
	}
	if s := l.clusters[component]; s != nil && s.targets.Partial() {
		return NotTargeted(component.Name)
	}
	return ""
}

// IntentIsSpent reports whether a cluster's machines are not for its Intent to
// judge: its ClusterNodes has dealt with them, another cluster declares them, or
// another Intent has replaced it.
func (l *Log) IntentIsSpent(component Component, token string, nodes map[string]cluster.Node) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, shared := l.sharing(component, nodes)
	s := l.clusters[component]
	return shared || s != nil && (s.deleted || slices.ContainsFunc(s.intents, func(kept string) bool { return kept != token }))
}

// sharing finds another cluster that is declared on any of the machines. The
// cluster's own declaration proves nothing: `destroy --run-program` makes that too.
func (l *Log) sharing(component Component, nodes map[string]cluster.Node) (Component, bool) {
	for other, s := range l.clusters {
		for _, node := range nodes {
			if other != component && slices.Contains(s.addresses, node.Address) {
				return other, true
			}
		}
	}
	return Component{}, false
}
