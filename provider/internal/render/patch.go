package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// maxFaultsPerText keeps a file of the wrong sort from flooding the terminal.
const maxFaultsPerText = 10

// firstFew cuts a list of messages to maxFaultsPerText, and counts the rest.
func firstFew(messages []string) []string {
	if len(messages) <= maxFaultsPerText {
		return messages
	}
	return append(messages[:maxFaultsPerText:maxFaultsPerText], andMore(len(messages)-maxFaultsPerText))
}

// andMore starts with a character that sorts last, since faults are shown sorted.
func andMore(count int) string { return fmt.Sprintf("… and %d more", count) }

// patch is a parsed patch. It is shared between nodes, and never changes.
type patch struct {
	cluster.Patch
	edits []edit
	// size counts aliases as written out.
	size int

	// sets holds the path of every value that it gives, and removes every path
	// that it deletes by name.
	sets, removes []path
	// hidden holds the paths whose values must not be shown.
	hidden []path
	// private holds the keys and values that must stay out of messages.
	private []string
	// escaped is set if it spells a deletion $$patch.
	escaped bool
	// warnings are about what is valid, but may not be meant.
	warnings []string
}

// edit is one document of a patch.
type edit interface {
	applyTo(d *draft) error
}

// CheckPatch reports what is wrong with a patch whatever it is applied to.
func CheckPatch(source cluster.Patch) error {
	_, err := parsePatches([]cluster.Patch{source})
	return err
}

// Warnings says what in some patches is valid but may not be meant. It speaks
// once of a text that several nodes have, and leaves faults to the rendering.
func Warnings(sources []cluster.Patch) (warnings []string) {
	seen := map[string]bool{}
	for _, source := range sources {
		if seen[source.Text] {
			continue
		}
		seen[source.Text] = true
		p := &patch{Patch: source, size: len(source.Text)}
		p.parse()
		for _, warning := range firstFew(p.warnings) {
			warnings = append(warnings, source.Path+": "+warning)
		}
	}
	return warnings
}

func parsePatches(sources []cluster.Patch) ([]*patch, error) {
	var patches []*patch
	var errs []error
	for _, source := range sources {
		p := &patch{Patch: source, size: len(source.Text)}
		causes := p.parse()
		for _, cause := range firstFew(causes) {
			errs = append(errs, &Fault{Path: source.Path, Message: cause})
		}
		patches = append(patches, p)
	}
	return patches, errors.Join(errs...)
}

var fileName = regexp.MustCompile(`^(@\S.*|[^\s#{\[]+\.(?i:ya?ml|json|patch))$`)

func (p *patch) parse() (causes []string) {
	if p.size > MaxPatchBytes {
		return []string{tooLarge(p.size)}
	}
	if fileName.MatchString(strings.TrimSpace(p.Text)) {
		return []string{"this is the name of a file; pass the file's contents, not its path"}
	}
	s, err := readYAML(p.Text)
	if err != nil {
		return []string{err.Error()}
	}
	p.size += s.aliasedBytes
	for _, document := range s.documents {
		r := reader{patch: p}
		switch document.Kind {
		case yaml.MappingNode:
			p.unescapeDirectives(document)
			p.edits = append(p.edits, r.readMerge(document))
		case yaml.SequenceNode:
			p.edits = append(p.edits, r.readOperations(document))
		default:
			r.fail("a document%s is a lone value; a patch is a mapping such as machine: {...}, or a list of JSON Patch operations", atLine(document.Line))
		}
		causes = append(causes, r.causes...)
	}
	return causes
}

func tooLarge(size int) string {
	return fmt.Sprintf("the patches of one node come to %d bytes, and the limit is %d MiB; deploy large manifests with Pulumi's Kubernetes provider, or by URL in cluster.extraManifests",
		size, MaxPatchBytes>>20)
}

// checkSize blames the largest patch, which is the one to shrink.
func checkSize(node string, patches []*patch) error {
	total := 0
	for _, p := range patches {
		total += p.size
	}
	if total <= MaxPatchBytes {
		return nil
	}
	largest := slices.MaxFunc(patches, func(a, b *patch) int { return a.size - b.size })
	if largest.size == len(largest.Text) && largest.size > MaxPatchBytes {
		return nil // It has a fault of its own.
	}
	return nodeFault(largest.Path, node, tooLarge(total))
}

// name words a path of this patch for a message.
func (p *patch) name(at path) string {
	if p.Secret {
		return at.masked()
	}
	return at.String()
}

// quote words a value of this patch for a message.
func (p *patch) quote(value string) string {
	switch {
	case value == "":
		return "nothing"
	case p.Secret:
		return "a secret value"
	}
	return fmt.Sprintf("%.300q", value)
}

// hiddenPaths is never nil, which tells a rendered config from an inspected one.
func hiddenPaths(patches []*patch) []string {
	hidden := []string{}
	for _, p := range patches {
		for _, at := range withOldPaths(p.hidden) {
			hidden = append(hidden, at.String())
			// Rendering moves these values elsewhere.
			if overlaps(at, pathOf("machine", "network", "hostname")) {
				hidden = append(hidden, pathOf(hostnameKind, "hostname").String())
			}
			if overlaps(at, pathOf("machine", "nodeTaints")) {
				hidden = append(hidden, pathOf("machine", "kubelet", "extraConfig", registerWithTaints).String())
			}
		}
	}
	slices.Sort(hidden)
	return slices.Compact(hidden)
}

// overlaps reports whether one path is at or below the other.
func overlaps(a, b path) bool {
	length := min(len(a), len(b))
	return slices.Equal(a[:length], b[:length])
}

func documentID(document config.Document) string {
	if named, ok := document.(config.NamedDocument); ok && named.Name() != "" {
		return document.Kind() + "/" + named.Name()
	}
	return document.Kind()
}
