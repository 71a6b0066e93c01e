package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// withheld stands for a value that may not be shown. A patch that still holds
// it is refused, so it cannot reach a node by copy and paste.
const withheld = "<copy from the node>"

// AsPatches returns the patches that would make each of want, our configs, mean
// what its node has. A difference that several share is in one patch for them all.
// A pair that means the same, or that has no readable Data, is in none.
func AsPatches(have, want []*cluster.Config) []cluster.SharedPatch {
	sharedBy := map[string][]int{}
	for i := range have {
		asPatch(have[i], want[i], func(difference string) bool {
			sharedBy[difference] = append(sharedBy[difference], i)
			return false
		})
	}
	groups := slices.SortedFunc(maps.Values(sharedBy), func(a, b []int) int { return cmp.Or(len(b)-len(a), slices.Compare(a, b)) })
	var patches []cluster.SharedPatch
	for _, group := range slices.CompactFunc(groups, slices.Equal) {
		text := asPatch(have[group[0]], want[group[0]], func(difference string) bool { return slices.Equal(sharedBy[difference], group) })
		patches = append(patches, cluster.SharedPatch{Configs: group, Text: text})
	}
	return patches
}

func asPatch(have, want *cluster.Config, includes func(difference string) bool) string {
	theirs, _, haveErr := readTree(have.Data)
	ours, _, wantErr := readTree(want.Data)
	if haveErr != nil || wantErr != nil {
		return ""
	}
	w := patchWriter{secret: secretPathsOf(have, want), hideAll: ofUnknownOrigin(have), includes: includes}
	removals, additions := w.delta(nil, ours, theirs)
	// Lists append, so one that differs is removed first and then set whole.
	text, err := writeYAML(append(intoDocuments(removals), intoDocuments(additions)...))
	if err != nil {
		return ""
	}
	return string(text)
}

type patchWriter struct {
	secret  secretPaths
	hideAll bool
	// includes chooses among the differences, each of which it gets as a digest.
	includes func(difference string) bool
}

func (w patchWriter) delta(at path, from, to tree) (removals, additions *yaml.Node) {
	removals, additions = mappingNode(), mappingNode()
	for _, key := range slices.Sorted(maps.Keys(mergedKeys(from, to))) {
		here, before, after := at.with(keyStep(key)), from[key], to[key]
		if hashOf(before) == hashOf(after) {
			continue
		}
		var removal, addition *yaml.Node
		// A section that only the node has is taken apart too, as others may share some of it.
		if section, _ := after.(tree); before == nil && len(section) > 0 && here.kind() == "" && key != "auditPolicy" {
			before = tree{}
		}
		if isTree(before) && isTree(after) && key != "auditPolicy" {
			removal, addition = w.delta(here, before.(tree), after.(tree))
		} else if w.includes(cluster.Digest(here.String(), hashOf(before), hashOf(after))) {
			if before != nil && !overwrites(before, after) {
				removal = mappingNode(stringNode(directive), stringNode("delete"))
			}
			if after != nil {
				addition = w.node(here, after)
			}
		}
		if removal != nil && len(removal.Content) > 0 {
			removals.Content = append(removals.Content, stringNode(w.key(here, w.secret.hides(here))), removal)
		}
		if addition != nil && (len(addition.Content) > 0 || !isTree(before) || !isTree(after)) {
			additions.Content = append(additions.Content, stringNode(w.key(here, w.hides(here))), addition)
		}
	}
	return removals, additions
}

func mergedKeys(a, b tree) tree {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

// overwrites reports whether merging one value over another is enough. Talos's
// merge passes over a zero value, and refuses a change of type.
func overwrites(before, after any) bool {
	old, wasScalar := before.(scalar)
	value, isScalar := after.(scalar)
	return wasScalar && isScalar && old.tag == value.tag && value.text != "" && value.text != "0"
}

func (w patchWriter) hides(at path) bool { return w.hideAll || w.secret.hides(at) }

func (w patchWriter) key(at path, hidden bool) string {
	last := len(at) - 1
	switch {
	case !hidden || definedSteps(at)[last] || at[last].key == at.kind():
		return at[last].key
	case last == 0:
		return at.kind() + "/" + withheld
	}
	return withheld
}

func (w patchWriter) node(at path, value any) *yaml.Node {
	switch value := value.(type) {
	case tree:
		out := mappingNode()
		for _, key := range slices.Sorted(maps.Keys(value)) {
			here := at.with(keyStep(key))
			out.Content = append(out.Content, stringNode(w.key(here, w.hides(here))), w.node(here, value[key]))
		}
		return out
	case []any:
		out := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}
		for i, item := range value {
			out.Content = append(out.Content, w.node(at.with(step{index: i}), item))
		}
		return out
	case scalar:
		if !w.hides(at) && at.shows(value) {
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: value.tag, Value: value.text}
		}
	}
	return stringNode(withheld)
}

// intoDocuments parts a mapping that is keyed as a tree is.
func intoDocuments(root *yaml.Node) []*yaml.Node {
	main := mappingNode()
	var others []*yaml.Node
	for key, value := range pairs(root) {
		if pathOf(key.Value).kind() == "" {
			main.Content = append(main.Content, key, value)
			continue
		}
		kind, name, named := strings.Cut(key.Value, "/")
		document := mappingNode(stringNode("apiVersion"), stringNode(apiVersion), stringNode("kind"), stringNode(kind))
		if named {
			put(document, "name", stringNode(name))
		}
		drop(value, "apiVersion")
		document.Content = append(document.Content, value.Content...)
		others = append(others, document)
	}
	if len(main.Content) == 0 {
		return others
	}
	return append([]*yaml.Node{main}, others...)
}
