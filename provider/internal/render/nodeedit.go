package render

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// This file changes YAML in place, for documents that machinery has no type for.

func cloneNode(node *yaml.Node) *yaml.Node {
	out := *node
	out.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		out.Content[i] = cloneNode(child)
	}
	return &out
}

// plainNode is a scalar whose type follows from its text.
func plainNode(text string) *yaml.Node { return constant(text) }

func dotted(field string) []string { return strings.Split(field, ".") }

// dig finds the value below some keys. A null is no value.
func dig(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		node = valueOf(node, key)
	}
	if node == nil || isNull(node) {
		return nil
	}
	return node
}

func textAt(node *yaml.Node, field string) string { return orZero(dig(node, dotted(field)...)).Value }

// take removes a value, and the parents that it leaves empty.
func take(node *yaml.Node, keys ...string) *yaml.Node {
	inner := valueOf(node, keys[0])
	if inner == nil {
		return nil
	}
	value := dig(inner)
	if len(keys) > 1 {
		if value = take(inner, keys[1:]...); len(inner.Content) > 0 {
			return value
		}
	}
	drop(node, keys[0])
	return value
}

// setAt puts a value below some keys, and makes its parents.
func setAt(node *yaml.Node, keys []string, value *yaml.Node) {
	for _, key := range keys[:len(keys)-1] {
		if inner := valueOf(node, key); inner == nil || inner.Kind != yaml.MappingNode {
			put(node, key, mappingNode())
		}
		node = valueOf(node, key)
	}
	put(node, keys[len(keys)-1], value)
}

// replacedWhole lists the values that a patch replaces, where others are merged.
var replacedWhole = []string{
	"*.extraArgs.*", "KubeAuditPolicyConfig.configuration", "KubeCredentialProviderConfig.configuration", "KubeAuthenticationConfig.configuration",
	"KubeNetworkConfig.podSubnets", "KubeNetworkConfig.serviceSubnets", "KubeStaticPodConfig.pod", "CRIBaseRuntimeSpecConfig.overrides",
	"BGPInstanceConfig.advertise", "BGPInstanceConfig.importRoutes", "BGPInstanceConfig.neighbors", "ResolverConfig.searchDomains.domains",
}

// merged is a value with an addition, which is at a place in a patch's document.
// Mappings are merged and lists are added to. It shares nothing with the addition.
func merged(at path, value, addition *yaml.Node) *yaml.Node {
	switch {
	case value != nil && isNull(addition):
	case value == nil || value.Kind != addition.Kind || value.Kind == yaml.ScalarNode || at.under(replacedWhole...):
		return cloneNode(addition)
	case value.Kind == yaml.SequenceNode:
		value.Content = append(value.Content, cloneNode(addition).Content...)
	default:
		for key, inner := range pairs(addition) {
			put(value, key.Value, merged(at.with(keyStep(key.Value)), valueOf(value, key.Value), inner))
		}
	}
	return value
}

// subtract takes back what merged has added below some keys.
func subtract(root *yaml.Node, keys []string, addition *yaml.Node) {
	switch value := dig(root, keys...); {
	case value == nil:
	case addition.Kind == yaml.MappingNode:
		for key, inner := range pairs(addition) {
			subtract(root, append(slices.Clip(keys), key.Value), inner)
		}
	case addition.Kind == yaml.SequenceNode && value.Kind == yaml.SequenceNode:
		value.Content = slices.DeleteFunc(value.Content, func(item *yaml.Node) bool {
			return slices.ContainsFunc(addition.Content, func(added *yaml.Node) bool {
				return hashOf(meaning(added, "", true)) == hashOf(meaning(item, "", true))
			})
		})
		if len(value.Content) > 0 {
			break
		}
		fallthrough
	default:
		take(root, keys...)
	}
}

// removal is a $patch: delete within a document.
type removal struct {
	// keys lead to the value, and are empty for the whole document.
	keys []string
	// field and value pick an item of the list there, unless field is empty.
	field, value string
}

func removalOf(at path, node *yaml.Node) removal {
	r := removal{keys: at.keys()[1:]}
	for key, value := range pairs(node) {
		if at[len(at)-1].isItem() && key.Value != directive && r.field == "" {
			r.field, r.value = key.Value, value.Value
		}
	}
	return r
}

func (r removal) from(root *yaml.Node) {
	if r.field == "" {
		take(root, r.keys...)
	} else if list := dig(root, r.keys...); list != nil && list.Kind == yaml.SequenceNode {
		list.Content = slices.DeleteFunc(list.Content, func(item *yaml.Node) bool { return textOf(item, r.field) == r.value })
	}
}
