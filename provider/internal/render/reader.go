package render

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"go.yaml.in/yaml/v4"
)

// directive is the key by which a patch deletes.
const directive = "$patch"

// reader turns one YAML document into machinery's type, and words every fault
// with its path and line.
type reader struct {
	patch *patch
	// whole is set for a complete config, where patches' mistakes cannot occur.
	whole bool
	// generated is set if the lines are not those that the user wrote.
	generated bool
	causes    []string
}

func (r *reader) fail(format string, args ...any) {
	r.causes = append(r.causes, fmt.Sprintf(format, args...))
}

func (r *reader) place(at path, node *yaml.Node) string {
	name := r.patch.name(at)
	if name == "" {
		name = "the document"
	}
	if r.generated {
		return name
	}
	return name + atLine(node.Line)
}

// open returns an empty document of the node's kind, having checked its keys.
func (r *reader) open(node *yaml.Node) config.Document {
	kind, version := textOf(node, "kind"), textOf(node, "apiVersion")
	document := newDocument(kind)
	switch line := atLine(node.Line); {
	case valueOf(node, "sops") != nil:
		r.fail("the text is encrypted with SOPS; decrypt it first with `sops --decrypt`")
	case kind == "" && valueOf(node, "op") != nil:
		r.fail("a JSON Patch operation%s stands alone; put it in a list", line)
	case kind == "" && version != "":
		r.fail("a document%s has an apiVersion but no kind; give both, or neither for the machine and cluster sections", line)
	case kind != "" && kind != "RAIDArrayConfig" && valueOf(node, "metadata") != nil:
		r.fail("a document%s is a Kubernetes object; put its text in cluster.inlineManifests", line)
	case document == nil && r.patch.Secret && !kindName.MatchString(kind):
		r.fail("the kind of a document%s is not one of Talos's; check its spelling", line)
	case document == nil:
		r.fail("the kind %.80q%s is unknown; %s", kind, line, unknownKindRemedy(kind))
	case kind != "" && version != apiVersion:
		r.fail("the %s document%s needs apiVersion: %s", kind, line, apiVersion)
	default:
		r.checkKeys(documentPath(node), node, typeOf(document))
		return document
	}
	return nil
}

func (r *reader) checkKeys(at path, node *yaml.Node, t reflect.Type) {
	for s, child := range children(node) {
		here := at.with(s)
		inner, _ := childType(t, s)
		switch {
		case s.key == directive && !r.whole:
		case s.key == escapedDirective:
			r.fail("%s has $$patch, which can only take the place of $patch in a merge patch; remove it", r.place(at, child))
		case inner == nil && len(r.causes) >= maxFaultsPerText:
			// This one is only counted, which spares the search for a similar name.
			r.fail("a key is not a field of Talos's config")
		case inner == nil:
			r.fail("%s is not a field of Talos's config; %s", r.place(here, keyNode(node, child)), unknownKeyRemedy(at, t, s.key))
		default:
			r.checkKeys(here, child, inner)
		}
	}
}

// keyNode finds a value's key, whose line is the one to name.
func keyNode(mapping, value *yaml.Node) *yaml.Node {
	for key, candidate := range pairs(mapping) {
		if candidate == value {
			return key
		}
	}
	return value
}

func unknownKeyRemedy(at path, t reflect.Type, key string) string {
	if similar := similarField(t, key); similar != "" {
		return "did you mean " + similar + "?"
	}
	for _, section := range []string{"machine", "cluster"} {
		if meant := pathOf(section, key); len(at) == 0 && definedSteps(meant)[1] {
			return "did you mean " + meant.String() + "?"
		}
	}
	return "check its spelling and indentation"
}

// decode fills the document, or names the innermost values that do not fit.
func (r *reader) decode(node *yaml.Node, document config.Document) {
	if len(r.causes) == 0 && !decodes(node, document) {
		r.reportMismatches(documentPath(node), node, reflect.TypeOf(document))
	}
}

func decodes(node *yaml.Node, target any) (ok bool) {
	// Some of machinery's decoders panic on a value of the wrong shape.
	defer func() { _ = recover() }()
	return node.Decode(target) == nil
}

func (r *reader) reportMismatches(at path, node *yaml.Node, t reflect.Type) {
	before := len(r.causes)
	for s, child := range children(node) {
		if inner, _ := childType(t, s); inner != nil && !decodes(child, reflect.New(inner).Interface()) {
			r.reportMismatches(at.with(s), child, inner)
		}
	}
	if len(r.causes) > before {
		return
	}
	found := ""
	if node.Kind == yaml.ScalarNode && !r.patch.Secret && len(at) > 1 && !at.isSensitive() && !strings.Contains(node.Value, "\n") {
		found = fmt.Sprintf(", not %.80q", node.Value)
	}
	r.fail("%s must be %s%s", r.place(at, node), expected(indirect(t)), found)
}

func expected(t reflect.Type) string {
	_, custom := reflect.PointerTo(t).MethodByName("UnmarshalYAML")
	_, textual := reflect.PointerTo(t).MethodByName("UnmarshalText")
	switch kind := t.Kind(); {
	case custom || textual || t.Name() == "Duration":
		return "a valid " + t.Name()
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.String:
		return "a string"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.Map || kind == reflect.Struct:
		return "a mapping"
	case kind == reflect.Interface:
		return "plain YAML"
	}
	return "a number in the range of " + t.Kind().String()
}

var variable = regexp.MustCompile(`\$\{[A-Za-z_]\w*(?::?[-=?][^}]*)?\}`)

// note records what a patch sets, and looks for text that was never filled in.
func (r *reader) note(at path, node *yaml.Node) {
	for s, child := range children(node) {
		isIdentity := len(at) == 1 && at.kind() != "" && (s.key == "kind" || s.key == "apiVersion")
		if r.noteText(at, s.key, child); !isIdentity {
			r.note(at.with(s), child)
		}
	}
	if len(node.Content) > 0 {
		return
	}
	r.noteText(at, node.Value, node)
	p := r.patch
	if p.sets = append(p.sets, at); p.Secret {
		p.hide(at)
	}
	if p.Secret || at.isSensitive() {
		p.private = append(p.private, node.Value)
	}
}

// hide covers a whole list, whose items move when another patch adds to it,
// and all of a named document, whose name is part of each of its paths.
func (p *patch) hide(at path) {
	defined := definedSteps(at)
	for i, s := range at {
		if !defined[i] && s.key != at.kind() {
			p.private = append(p.private, strings.TrimPrefix(s.key, at.kind()+"/"))
		}
	}
	for i, s := range at {
		if !defined[i] && s.key != at.kind() {
			at = at[:i+1]
			break
		}
	}
	p.hidden = append(p.hidden, at.beforeList())
}

func (r *reader) noteText(at path, text string, node *yaml.Node) {
	if r.whole {
		return
	}
	if text == withheld {
		r.fail("%s still says %s; put in the value from `talosctl get machineconfig`", r.place(at, node), withheld)
	}
	r.noteEscape(at, text, node)
	found := variable.FindString(text)
	// Scripts, manifests and kernel arguments have variables of their own, and
	// a password may hold any characters.
	if found == "" || at.has("content", "contents", "pods", "udev", "extraKernelArgs", "nodeAnnotations") ||
		at.under("KubeInlineManifestConfig", "KubeStaticPodConfig", "UdevRulesConfig", "KubeNodeConfig.annotations", "ContainerConfig.args", "ContainerConfig.entrypoint") ||
		at.has("password", "passphrase") && found != text {
		return
	}
	if r.patch.Secret || at.isSensitive() {
		found = "a ${variable}"
	}
	// Talos accepts such text and there is no way to escape it, so it is no fault.
	r.patch.warnings = append(r.patch.warnings, fmt.Sprintf("%s holds %.80s, which the node gets as it is, since variables are not expanded; "+
		"if you meant a value, put it in from your program", r.place(at, node), found))
}
