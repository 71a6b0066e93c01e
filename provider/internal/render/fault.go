package render

import (
	"errors"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Fault is one thing wrong with one input. It holds no secret value.
type Fault struct {
	// Path is the property that is at fault, such as nodes["w-1"].patches[0].
	Path    string
	Message string

	// A fault that shows on rendering keeps its node apart from its cause, so
	// that one mistake in a shared patch is reported once.
	node, cause string
}

func (f *Fault) Error() string {
	if f.Path == "" {
		return f.Message
	}
	return f.Path + ": " + f.Message
}

// nodeFault leaves out the node where there is none to name.
func nodeFault(path, node, cause string) *Fault {
	if node == "" {
		return &Fault{Path: path, Message: cause}
	}
	return &Fault{Path: path, Message: fmt.Sprintf("for node %s, %s", node, cause), node: node, cause: cause}
}

// Faults flattens an error of this package, or any errors.Join of them. Faults
// that differ only in their node become one.
func Faults(err error) []*Fault {
	type key struct{ path, cause string }
	var faults []*Fault
	nodes := map[key][]string{}
	for _, fault := range unjoin(err) {
		k := key{fault.Path, fault.cause}
		if fault.node == "" {
			k.cause = fault.Message
		}
		if _, seen := nodes[k]; !seen {
			faults = append(faults, fault)
		}
		nodes[k] = append(nodes[k], fault.node)
	}
	for i, fault := range faults {
		if names := slices.Compact(slices.Sorted(slices.Values(nodes[key{fault.Path, fault.cause}]))); len(names) > 1 {
			faults[i] = &Fault{Path: fault.Path, Message: fmt.Sprintf("for nodes %s, %s", health.List(names), fault.cause)}
		}
	}
	return faults
}

func unjoin(err error) []*Fault {
	var faults []*Fault
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		switch typed := inner.(type) { //nolint:errorlint // This loop is the unwrapping.
		case *Fault:
			return []*Fault{typed}
		case interface{ Unwrap() []error }:
			for _, part := range typed.Unwrap() {
				faults = append(faults, unjoin(part)...)
			}
			return faults
		}
	}
	if err != nil {
		faults = append(faults, &Fault{Message: err.Error()})
	}
	return faults
}

func nodePath(name string) string { return fmt.Sprintf("nodes[%q]", name) }
