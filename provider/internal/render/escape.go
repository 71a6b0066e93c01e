package render

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// escapedDirective is how a patch spells the directive for talhelper, which
// would take $patch for an environment variable.
const escapedDirective = "$" + directive

// unescapeDirectives renames keys alone. In a value, such as a script or a
// Kubernetes manifest, $$ has a meaning of its own.
func (p *patch) unescapeDirectives(node *yaml.Node) {
	for key := range pairs(node) {
		if key.Value == escapedDirective && valueOf(node, directive) == nil {
			key.Value, p.escaped = directive, true
		}
	}
	for _, child := range children(node) {
		p.unescapeDirectives(child)
	}
}

// noteEscape warns of a $$ in a patch that was evidently written for talhelper,
// under which the node got a single dollar sign.
func (r *reader) noteEscape(at path, text string, node *yaml.Node) {
	if r.patch.escaped && strings.Contains(text, "$$") {
		r.patch.warnings = append(r.patch.warnings, fmt.Sprintf("%s holds $$, which talhelper makes $ but the node now gets as it is; "+
			"write one dollar sign, or if you mean two, spell this patch's $$patch as $patch", r.place(at, node)))
	}
}
