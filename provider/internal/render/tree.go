package render

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// tree is what a config means: all its documents in one map, keyed as a path
// is, without the mark and without what makes no difference to Talos. Its
// values are trees, []any and scalars. A setting that has two forms is in the old one.
//
// Hashes are kept in state, so this file must keep giving the same ones. That
// is why it knows nothing of machinery's types, which change with each release.
type tree map[string]any

type scalar struct {
	tag, text string
	// typed is set where Talos passes the value on, so that 1 and "1" differ.
	typed bool
}

const (
	hostnameKind = "HostnameConfig"
	apiVersion   = "v1alpha1"
)

// passedOn are the keys below which Talos does not read the YAML itself. An
// empty value can mean something there.
var passedOn = []string{
	"extraConfig", "credentialProviderConfig", "baseRuntimeSpecOverrides", "auditPolicy", "scheduler.config",
	"KubeProxyConfig.config", "KubeStaticPodConfig.pod", "CRIBaseRuntimeSpecConfig.overrides", "KubeAuthenticationConfig.configuration",
}

func readTree(data []byte) (tree, cluster.Mark, error) {
	t, mark, _, err := readConfig(data)
	return t, mark, err
}

// readConfig also names what only Talos 1.14 reads, which the tree may not show.
func readConfig(data []byte) (_ tree, _ cluster.Mark, newer []string, _ error) {
	if len(data) > maxConfigBytes {
		return nil, cluster.Mark{}, nil, fmt.Errorf("it is larger than %d MiB", maxConfigBytes>>20)
	}
	s, err := readYAML(string(data))
	if err != nil {
		return nil, cluster.Mark{}, nil, err
	}
	if newer = newerIn(s.documents); len(newer) > 0 {
		s.documents = inOldForm(s.documents)
	}
	root := tree{}
	for _, document := range s.documents {
		if document.Kind != yaml.MappingNode {
			return nil, cluster.Mark{}, nil, fmt.Errorf("a document%s is not a mapping", atLine(document.Line))
		}
		content, _ := meaning(document, textOf(document, "kind"), false).(tree)
		if at := documentPath(document); len(at) > 0 && content != nil {
			delete(content, "kind")
			delete(content, "name")
			root[at[0].key] = content
		} else {
			maps.Copy(root, content)
		}
	}
	if len(root) == 0 {
		return nil, cluster.Mark{}, nil, errors.New("it is empty")
	}
	root.unifyHostname()
	return root, root.takeMark(), newer, nil
}

// documentPath is empty for the main document.
func documentPath(document *yaml.Node) path {
	kind, name := textOf(document, "kind"), textOf(document, "name")
	switch {
	case kind == "":
		return nil
	case name == "":
		return pathOf(kind)
	}
	return pathOf(kind + "/" + name)
}

// meaning returns nil for a value that might as well be absent. Within lists
// and passed-on settings it is exact, since "nodeID: {}" says something.
func meaning(node *yaml.Node, key string, exact bool) any {
	switch node.Kind {
	case yaml.MappingNode:
		out := tree{}
		for name, child := range pairs(node) {
			isPassedOn := slices.Contains(passedOn, name.Value) || slices.Contains(passedOn, key+"."+name.Value)
			switch value := meaning(child, name.Value, exact || isPassedOn && len(child.Content) > 0); {
			case value != nil:
				out[name.Value] = value
			case key == "extraArgs":
				// An argument without a value takes Talos's default away.
				out[name.Value] = scalar{tag: stringTag}
			}
		}
		if len(out) == 0 && !exact {
			return nil
		}
		return out
	case yaml.SequenceNode:
		if len(node.Content) == 0 && !exact {
			return nil
		}
		out := make([]any, len(node.Content))
		for i, item := range node.Content {
			out[i] = meaning(item, "", exact || item.Kind != yaml.ScalarNode || isNull(item))
		}
		return out
	}
	if isNull(node) && !exact {
		return nil
	} else if isNull(node) {
		return scalar{tag: nullTag, text: "null", typed: true}
	}
	return scalar{tag: node.Tag, text: node.Value, typed: exact}
}

// unifyHostname gives the two ways to name a machine one form.
func (t tree) unifyHostname() {
	if name, ok := t.at("machine", "network", "hostname").(scalar); ok && t[hostnameKind] == nil {
		t.remove("machine", "network", "hostname")
		if name.text != "" {
			t[hostnameKind] = tree{"apiVersion": scalar{tag: stringTag, text: apiVersion}, "hostname": name}
		}
	}
	if t.text(hostnameKind, "hostname") != "" && t.text(hostnameKind, "auto") == "off" {
		t.remove(hostnameKind, "auto")
	}
}

func (t tree) takeMark() cluster.Mark {
	found := map[string]string{}
	annotations, _ := t.at("machine", "nodeAnnotations").(tree)
	for key := range annotations {
		if strings.HasPrefix(key, cluster.AnnotationPrefix) {
			found[key] = annotations.text(key)
			t.remove("machine", "nodeAnnotations", key)
		}
	}
	return cluster.MarkFrom(found)
}

func (t tree) at(keys ...string) any {
	var value any = t
	for _, key := range keys {
		inner, _ := value.(tree)
		value = inner[key]
	}
	return value
}

// text is the scalar at a place, or the first of a list of them.
func (t tree) text(keys ...string) string {
	value := t.at(keys...)
	if list, ok := value.([]any); ok && len(list) > 0 {
		value = list[0]
	}
	s, _ := value.(scalar)
	return s.text
}

// remove takes a value away, and with it the parents that it leaves empty.
func (t tree) remove(keys ...string) {
	if inner, ok := t[keys[0]].(tree); ok && len(keys) > 1 {
		if inner.remove(keys[1:]...); len(inner) > 0 {
			return
		}
	} else if len(keys) > 1 {
		return
	}
	delete(t, keys[0])
}

// hashOf is equal for values that mean the same.
func hashOf(value any) string {
	sum := sha256.New()
	writeCanonical(sum, value)
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

func writeCanonical(w io.Writer, value any) {
	switch value := value.(type) {
	case tree:
		fmt.Fprintf(w, "{%d:", len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			fmt.Fprintf(w, "%d:%s", len(key), key)
			writeCanonical(w, value[key])
		}
	case []any:
		fmt.Fprintf(w, "[%d:", len(value))
		for _, item := range value {
			writeCanonical(w, item)
		}
	case scalar:
		if value.typed && value.tag != stringTag {
			fmt.Fprint(w, "!")
		}
		fmt.Fprintf(w, "=%d:%s", len(value.text), value.text)
	default:
		fmt.Fprint(w, "~")
	}
}
