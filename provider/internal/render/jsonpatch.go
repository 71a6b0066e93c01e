package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"go.yaml.in/yaml/v4"
)

// maxOperations bounds the time, since each operation rewrites the config.
const maxOperations = 1_000

// jsonEdit is a JSON Patch (RFC 6902). Talos refuses one for a config of several
// documents, as every config now is; here it applies to the main document.
type jsonEdit struct {
	patch      *patch
	operations []operation
}

type operation struct {
	verb    string
	pointer []string
	// where names the operation in a message.
	where  string
	parsed jsonpatch.Patch
}

var verbs = []string{"add", "remove", "replace", "move", "copy", "test"}

func (r *reader) readOperations(list *yaml.Node) edit {
	if len(list.Content) > maxOperations {
		r.fail("it has more than %d JSON Patch operations; use a merge patch", maxOperations)
		return nil
	}
	e := &jsonEdit{patch: r.patch}
	for _, item := range list.Content {
		verb, pointer, line := textOf(item, "op"), textOf(item, "path"), atLine(item.Line)
		switch moves := verb == "move" || verb == "copy"; {
		case valueOf(item, "op") == nil:
			r.fail("an item%s has no op; a list must hold JSON Patch operations, so give each merge patch as a patch of its own", line)
		case !slices.Contains(verbs, verb):
			r.fail("an operation%s has an unknown op; use one of %s", line, strings.Join(verbs, ", "))
		case !strings.HasPrefix(pointer, "/") || moves && !strings.HasPrefix(textOf(item, "from"), "/"):
			r.fail("the %s operation%s lacks a path that starts with a slash, such as /machine/nodeLabels", verb, line)
		case !moves && verb != "remove" && valueOf(item, "value") == nil:
			r.fail("the %s operation%s has no value", verb, line)
		default:
			e.operations = append(e.operations, r.readOperation(item, verb, pointer))
		}
	}
	return e
}

func (r *reader) readOperation(item *yaml.Node, verb, pointer string) operation {
	op := operation{verb: verb, pointer: splitPointer(pointer)}
	at := pointerPath(op.pointer)
	if r.patch.Secret {
		pointer = at.masked()
	}
	op.where = fmt.Sprintf("%s %.200s%s", verb, pointer, atLine(item.Line))
	switch verb {
	case "remove":
		r.noteRemoval(at)
	case "move", "copy":
		// The value may come from anywhere, a key or a secret patch included.
		r.patch.sets = append(r.patch.sets, at)
		r.patch.hidden = append(r.patch.hidden, at.beforeList())
	case "add", "replace":
		r.note(at, valueOf(item, "value"))
	}
	text, err := json.Marshal([]any{plain(item)})
	if err == nil {
		op.parsed, err = jsonpatch.DecodePatch(text)
	}
	if err != nil {
		r.fail("%s is not a JSON Patch operation", op.where)
	}
	return op
}

func splitPointer(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(key)
	}
	return keys
}

func pointerPath(pointer []string) path {
	at := pathOf(pointer...)
	for i, key := range pointer {
		if index, err := strconv.Atoi(key); i > 0 && (err == nil || key == "-") {
			at[i] = step{index: max(index, 0)}
		}
	}
	return at
}

// plain converts a node for encoding/json. A number keeps its spelling where
// JSON allows, so that a label of 1.10 does not become 1.1.
func plain(node *yaml.Node) any {
	switch node.Kind {
	case yaml.MappingNode:
		out := map[string]any{}
		for key, value := range pairs(node) {
			out[key.Value] = plain(value)
		}
		return out
	case yaml.SequenceNode:
		out := make([]any, len(node.Content))
		for i, item := range node.Content {
			out[i] = plain(item)
		}
		return out
	}
	if (node.Tag == "!!int" || node.Tag == "!!float") && json.Valid([]byte(node.Value)) {
		return json.RawMessage(node.Value)
	}
	var value any
	if node.Tag == stringTag || node.Tag == "!!float" || !decodes(node, &value) {
		return node.Value
	}
	return value
}

func (e *jsonEdit) applyTo(d *draft) error {
	node, err := documentNode(d.main)
	if err != nil {
		return err
	}
	text, err := json.Marshal(plain(node))
	if err != nil {
		return errors.New("the config cannot be written as JSON; use a merge patch")
	}
	for _, op := range e.operations {
		if text, err = op.apply(text); err != nil {
			return err
		}
	}
	s, err := readYAML(string(text))
	if err != nil || len(s.documents) != 1 || valueOf(s.documents[0], "kind") != nil {
		return errors.New("it leaves no config that Talos could read")
	}
	r := reader{patch: e.patch, whole: true, generated: true}
	main, _ := r.open(s.documents[0]).(*v1alpha1.Config)
	if r.decode(s.documents[0], main); len(r.causes) > 0 {
		return errors.New(strings.Join(firstFew(r.causes), "; "))
	}
	d.main = main
	return nil
}

func (op operation) apply(text []byte) ([]byte, error) {
	patched, err := op.parsed.Apply(text)
	if err != nil && op.verb == "add" {
		patched, err = op.parsed.Apply(withParents(text, op.pointer))
	}
	switch {
	case err != nil && op.verb == "test":
		return nil, fmt.Errorf("%s fails: the config has another value there", op.where)
	case err != nil:
		return nil, fmt.Errorf("%s fails: the config has no such place; correct the path, or give the patch only to nodes that have it", op.where)
	case len(patched) > 2*MaxPatchBytes+len(text) || len(patched) > maxConfigBytes/2:
		return nil, fmt.Errorf("%s makes the config too large", op.where)
	}
	return patched, nil
}

// withParents makes the missing parents of an addition. Which empty sections a
// generated config spells out is an accident of the Talos version.
func withParents(text []byte, pointer []string) []byte {
	var root map[string]any
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	if decoder.Decode(&root) != nil {
		return text
	}
	for parent, i := root, 0; parent != nil && i < len(pointer)-1; i++ {
		if next := pointer[i+1]; parent[pointer[i]] == nil && (next == "-" || next == "0") {
			parent[pointer[i]] = []any{}
		} else if parent[pointer[i]] == nil {
			parent[pointer[i]] = map[string]any{}
		}
		parent, _ = parent[pointer[i]].(map[string]any)
	}
	if out, err := json.Marshal(root); err == nil {
		return out
	}
	return text
}
