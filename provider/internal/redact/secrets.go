package redact

import (
	"cmp"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const (
	// shortest is the length below which a value cannot be told from other words.
	shortest = 4
	// distinctive is the length from which a value occurs in no ordinary word.
	distinctive = 12
)

// Secrets are values that no message may hold. The zero value knows none, and
// still takes out what has the shape of a secret. It never changes, so it is
// safe for concurrent use.
type Secrets struct {
	// values is sorted longest first, so that none is broken up by a part of itself.
	values []string
}

// Of knows the Specs' S3 keys, every value of their secret patches, and the sensitive values of
// their other patches. A node may still run an earlier Spec, so pass that too. Nil is skipped.
func Of(specs ...*cluster.Spec) Secrets {
	var found collector
	seen := map[cluster.Patch]bool{}
	for _, spec := range specs {
		if spec == nil {
			continue
		}
		if spec.Backup != nil {
			found.add(spec.Backup.Credentials.AccessKeyID)
			found.add(spec.Backup.Credentials.SecretAccessKey)
		}
		patches := slices.Concat(spec.Patches, spec.ControlPlanePatches, spec.WorkerPatches)
		for _, node := range spec.Nodes {
			patches = append(patches, node.Patches...)
		}
		for _, patch := range patches {
			if patch.Path = ""; !seen[patch] {
				seen[patch] = true
				for document := range documents(patch.Text) {
					if found.walk(document, patch.Secret); patch.Secret {
						found.names(document)
					}
				}
			}
		}
	}
	return found.secrets()
}

// With also knows the sensitive values of a machine config, which may be nil:
// keys, tokens, arguments, environment and file contents.
func (s Secrets) With(config *cluster.Config) Secrets { return s.with(config, false) }

// WithAll also knows every value of a machine config. It is for a caller who
// cannot tell which of them came from a secret patch.
func (s Secrets) WithAll(config *cluster.Config) Secrets { return s.with(config, true) }

func (s Secrets) with(config *cluster.Config, all bool) Secrets {
	if config == nil {
		return s
	}
	found := collector(slices.Clone(s.values))
	for document := range documents(string(config.Data)) {
		found.walk(document, all)
	}
	return found.secrets()
}

type collector []string

func (c collector) secrets() Secrets {
	slices.SortFunc(c, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return Secrets{slices.Compact(c)}
}

func documents(text string) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		for decoder := yaml.NewDecoder(strings.NewReader(cluster.Dedent(text))); ; {
			// An error is the end, or a text that no node will be given.
			if document := new(yaml.Node); decoder.Decode(document) != nil || !yield(document) {
				return
			}
		}
	}
}

// names adds the keys that a user chose, such as a registry's host. Talos's own have no punctuation.
func (c *collector) names(node *yaml.Node) {
	for i, child := range node.Content {
		if c.names(child); node.Kind == yaml.MappingNode && i%2 == 0 && strings.ContainsAny(child.Value, "./:-_") {
			c.add(child.Value)
		}
	}
}

var (
	sensitiveKey = regexp.MustCompile(`(?i)pass|secret|token|key$|^auth$|content|credential|^env|variables|header|args$|parameters|^configFiles$|^manifest$|^psk$`)
	// structural are the keys whose values are Talos's own words.
	structural = []string{"apiVersion", "kind", "op", "$patch"}
)

func (c *collector) walk(node *yaml.Node, secret bool) {
	switch node.Kind {
	case yaml.ScalarNode:
		if secret {
			c.value(node.Value)
		}
	case yaml.MappingNode:
		// A JSON patch names its field in a value.
		for i := 0; i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == "op" && hasKey(node, "value") {
				secret = secret || slices.ContainsFunc(node.Content, namesSensitiveField)
			}
		}
		for i := 0; i+1 < len(node.Content); i += 2 {
			if key, value := node.Content[i].Value, node.Content[i+1]; !slices.Contains(structural, key) {
				c.walk(value, secret || sensitiveKey.MatchString(key))
			}
		}
	case yaml.AliasNode:
		// Only a scalar is followed, since an alias may stand for what holds it.
		if secret && node.Alias != nil {
			c.value(node.Alias.Value)
		}
	default:
		for _, child := range node.Content {
			c.walk(child, secret)
		}
	}
}

func hasKey(mapping *yaml.Node, key string) bool {
	return slices.ContainsFunc(mapping.Content, func(n *yaml.Node) bool { return n.Value == key })
}

func namesSensitiveField(node *yaml.Node) bool {
	return strings.HasPrefix(node.Value, "/") && slices.ContainsFunc(strings.Split(node.Value, "/"), sensitiveKey.MatchString)
}

// assignment finds the value in a line of a file, a variable or an argument.
var assignment = regexp.MustCompile(`^[^=:]*(?:=|: )\s*["']?(.*?)["',]*$`)

// value adds a secret in each form in which a program may print it.
func (c *collector) value(text string) {
	c.add(text)
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		// A short line of a file, such as "metadata:", is its syntax.
		if len(line) >= distinctive {
			c.add(line)
		}
		if match := assignment.FindStringSubmatch(line); match != nil && (line == text || len(match[1]) >= distinctive || sensitiveKey.MatchString(line)) {
			c.add(match[1])
		}
	}
	// A failed request names the host alone.
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" {
		password, _ := parsed.User.Password()
		c.add(parsed.Hostname())
		c.add(password)
	}
}

func (c *collector) add(text string) {
	if plain := oneLine(text); len(plain) >= shortest && !slices.Contains([]string{"true", "false", "null", "v1alpha1"}, plain) {
		escaped := strconv.Quote(text)
		*c = append(*c, plain, oneLine(escaped[1:len(escaped)-1]))
	}
}
