package render

import (
	"iter"
	"slices"

	"go.yaml.in/yaml/v4"
)

// pairs yields the keys and values of a mapping, and nothing for any other node.
func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

// children yields the values of a mapping or the items of a list.
func children(node *yaml.Node) iter.Seq2[step, *yaml.Node] {
	return func(yield func(step, *yaml.Node) bool) {
		for key, value := range pairs(node) {
			if !yield(keyStep(key.Value), value) {
				return
			}
		}
		for i := 0; node.Kind == yaml.SequenceNode && i < len(node.Content); i++ {
			if !yield(step{index: i}, node.Content[i]) {
				return
			}
		}
	}
}

func valueOf(mapping *yaml.Node, name string) *yaml.Node {
	for key, value := range pairs(mapping) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

func textOf(mapping *yaml.Node, name string) string {
	if value := valueOf(mapping, name); value != nil && !isNull(value) {
		return value.Value
	}
	return ""
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == nullTag }

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Value: text}
}

func mappingNode(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Content: content}
}

func put(mapping *yaml.Node, name string, value *yaml.Node) {
	if old := valueOf(mapping, name); old != nil {
		*old = *value
		return
	}
	mapping.Content = append(mapping.Content, stringNode(name), value)
}

func drop(mapping *yaml.Node, name string) {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
			return
		}
	}
}
