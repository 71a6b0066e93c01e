package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// The limits keep a hostile or runaway text from costing minutes or gigabytes.
const (
	// MaxPatchBytes bounds the patches of one node, with their aliases written out.
	MaxPatchBytes  = 4 << 20
	maxConfigBytes = 32 << 20
	maxAliased     = 100_000
	maxDocuments   = 1_000
	maxDepth       = 100
	// The YAML library compares each key of a mapping with every other.
	maxKeys = 10_000
)

const (
	nullTag   = "!!null"
	stringTag = "!!str"
)

// stream is a YAML text whose aliases and merge keys are written out.
type stream struct {
	// documents leaves out the empty ones.
	documents []*yaml.Node
	// aliasedBytes is how much the aliases added.
	aliasedBytes int
	aliasedNodes int
}

// readYAML parses YAML or JSON. Its errors quote nothing from the text.
func readYAML(text string) (*stream, error) {
	text = cluster.Dedent(text)
	if !utf8.ValidString(text) {
		return nil, errors.New("the text is not UTF-8; save it in that encoding")
	}
	roots, err := parseYAML(text)
	if err != nil {
		plain, isJSON := plainJSON(text)
		if !isJSON {
			return nil, syntaxError(text, err)
		}
		if roots, err = parseYAML(plain); err != nil {
			return nil, syntaxError(plain, err)
		}
	}
	if len(roots) > maxDocuments {
		return nil, fmt.Errorf("the text has more than %d YAML documents; put Kubernetes manifests in cluster.inlineManifests", maxDocuments)
	}
	s := &stream{}
	for _, root := range roots {
		expanded, err := s.expand(root, 0, false)
		if err != nil {
			return nil, err
		}
		if !isNull(expanded) && (expanded.Kind == yaml.ScalarNode || len(expanded.Content) > 0) {
			s.documents = append(s.documents, expanded)
		}
	}
	return s, nil
}

func parseYAML(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); len(roots) <= maxDocuments; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
	return roots, nil
}

// plainJSON rewrites JSON without what the YAML parser cannot read: surrogate
// pairs and leading tabs.
func plainJSON(text string) (string, bool) {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
		return "", false
	}
	plain, err := json.Marshal(value)
	return string(plain), err == nil
}

var (
	lineInError = regexp.MustCompile(`\bline \d+`)
	// These two of the parser's messages quote the text, which may be a password.
	quotedInError = regexp.MustCompile(`(unknown anchor|found character) '.*'`)
	indentedByTab = regexp.MustCompile(`^ *\t`)
)

// syntaxError gives the parser's own cause and line. Only a tab gets a hint,
// since it cannot be seen and the parser does not name it.
func syntaxError(text string, err error) error {
	message := quotedInError.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "$1")
	// In v4.0.0-rc.4 this one type, which is not exported, counts lines from 0.
	offset, line := 0, 0
	if reflect.TypeOf(err).Name() == "ParserError" {
		offset, message = 1, strings.ReplaceAll(message, "<unknown position>", "line 0")
	}
	message = lineInError.ReplaceAllStringFunc(message, func(match string) string {
		_, _ = fmt.Sscanf(match, "line %d", &line)
		line += offset
		return fmt.Sprint("line ", line)
	})
	// The parser names the line of the tab or the one before it.
	number := 0
	for content := range strings.Lines(text) {
		if number++; number >= line && number <= line+1 && indentedByTab.MatchString(content) {
			return fmt.Errorf("line %d is indented with a tab, which YAML forbids; indent with spaces", number)
		}
	}
	return errors.New("the text is not valid YAML: " + message)
}

func atLine(line int) string {
	if line == 0 {
		return ""
	}
	return fmt.Sprintf(" (line %d)", line)
}

// expand copies a node without aliases, anchors or comments.
func (s *stream) expand(node *yaml.Node, depth int, aliased bool) (*yaml.Node, error) {
	if aliased {
		s.aliasedNodes++
		s.aliasedBytes += len(node.Value)
	}
	switch {
	case s.aliasedNodes > maxAliased || s.aliasedBytes > MaxPatchBytes:
		return nil, fmt.Errorf("its YAML aliases expand to more than %d values or %d MiB; use fewer", maxAliased, MaxPatchBytes>>20)
	case depth > maxDepth:
		return nil, fmt.Errorf("it is nested more than %d deep, or an alias contains itself%s", maxDepth, atLine(node.Line))
	case node.Kind == yaml.AliasNode:
		return s.expand(node.Alias, depth+1, true)
	}
	out := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.ShortTag(), Value: node.Value, Line: node.Line, Column: node.Column}
	switch out.Tag {
	case "!!timestamp":
		out.Tag = stringTag
	case stringTag, nullTag, "!!int", "!!float", "!!bool", "!!map", "!!seq", "!!merge", "!!binary":
	default:
		return nil, fmt.Errorf("a value%s has a YAML tag that Talos does not know; quote a value that starts with !", atLine(node.Line)) //nolint:revive,staticcheck // The mark is the subject.
	}
	for _, child := range node.Content {
		expanded, err := s.expand(child, depth+1, aliased)
		if err != nil {
			return nil, err
		}
		out.Content = append(out.Content, expanded)
	}
	if out.Kind == yaml.MappingNode {
		return out, resolveKeys(out)
	}
	return out, nil
}

// resolveKeys makes every key a string that occurs once, and writes out "<<".
func resolveKeys(mapping *yaml.Node) error {
	var own, inherited []*yaml.Node
	seen := map[string]bool{}
	for key, value := range pairs(mapping) {
		switch {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("a key%s is not a plain string; templates such as {{ x }} are not expanded", atLine(key.Line))
		case key.Tag == "!!merge":
			sources := []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				sources = value.Content
			}
			for _, source := range sources {
				if source.Kind != yaml.MappingNode {
					return fmt.Errorf("<<%s can only merge mappings", atLine(key.Line))
				}
				inherited = append(inherited, source.Content...)
			}
		case seen[key.Value]:
			return fmt.Errorf("a key%s occurs twice in its mapping; join the two, or part them with a line of ---", atLine(key.Line))
		default:
			seen[key.Value], key.Tag = true, stringTag
			own = append(own, key, value)
		}
	}
	for key, value := range pairs(&yaml.Node{Kind: yaml.MappingNode, Content: inherited}) {
		if !seen[key.Value] {
			seen[key.Value] = true
			own = append(own, key, value)
		}
	}
	if mapping.Content = own; len(seen) > maxKeys {
		return fmt.Errorf("a mapping%s has more than %d keys", atLine(mapping.Line), maxKeys)
	}
	return nil
}

// writeYAML encodes documents as one stream.
func writeYAML(documents []*yaml.Node) ([]byte, error) {
	var parts [][]byte
	for _, document := range documents {
		quoteAwkwardText(document)
		part, err := yaml.Marshal(document)
		if err != nil {
			return nil, fmt.Errorf("encode YAML: %w", err)
		}
		parts = append(parts, part)
	}
	return bytes.Join(parts, []byte("---\n")), nil
}

// quoteAwkwardText keeps the encoder from writing a block that reads back as
// other text, or not at all, as one that starts with white space can.
func quoteAwkwardText(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && (node.Style&yaml.FoldedStyle != 0 || isAwkward(node.Value)) {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteAwkwardText(child)
	}
}

func isAwkward(text string) bool {
	return strings.Contains(text, "\n") && strings.ContainsAny(text[:1], " \t\n") || strings.ContainsAny(text, "\u0085\u2028\u2029")
}
