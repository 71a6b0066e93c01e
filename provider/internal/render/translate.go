package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.yaml.in/yaml/v4"
)

// This file moves settings between a document of Talos 1.14 and the fields of the
// main document that it replaces. All else in this package then has one form to read.

const (
	diskMatch       = "provisioning.diskSelector.match"
	allowScheduling = "cluster.allowSchedulingOnControlPlanes"
)

var matchesOnePath = regexp.MustCompile(`^\s*disk\.dev_path\s*==\s*["'](/dev/[^"'\\]+)["']\s*$`)

// moved is a value that a document has put into the main one.
type moved struct {
	keys  []string
	value *yaml.Node
}

func setAll(node *yaml.Node, settings []string) (set []moved) {
	for _, setting := range settings {
		field, text, _ := strings.Cut(setting, " ")
		setAt(node, dotted(field), plainNode(text))
		set = append(set, moved{dotted(field), plainNode(text)})
	}
	return set
}

func isControlPlane(main *yaml.Node) bool {
	return slices.Contains([]string{"controlplane", "init"}, textAt(main, "machine.type"))
}

// item finds the item of the old list that has a name, or nil.
func (r replacement) item(main *yaml.Node, name string) *yaml.Node {
	for _, item := range orZero(dig(main, dotted(r.list)...)).Content {
		if textOf(item, "name") == name {
			return item
		}
	}
	return nil
}

// translate moves into the main document each field that has a counterpart there.
// The rest stays in the document.
func (r replacement) translate(main, document *yaml.Node) (all []moved) {
	kind, name, target := textOf(document, "kind"), textOf(document, "name"), main
	if kind == discoveryKind && name != "default" {
		return nil
	}
	if r.list != "" {
		if r.item(main, name) == nil {
			items := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Content: []*yaml.Node{mappingNode(stringNode("name"), stringNode(name))}}
			setAt(main, dotted(r.list), merged(nil, dig(main, dotted(r.list)...), items))
		}
		target = r.item(main, name)
	}
	// The old form has Talos add this taint, unless it is told not to.
	if taint := []string{"taints", constants.LabelNodeRoleControlPlane}; kind == nodeKind && isControlPlane(main) && orZero(dig(document, taint...)).Value == "NoSchedule" {
		take(document, taint...)
		take(main, dotted(allowScheduling)...)
	}
	for _, c := range r.counterparts() {
		value := take(document, c.field...)
		switch {
		case value == nil:
			continue
		case c.opposite && isTrue(value.Value):
			take(target, c.old...)
			continue
		case c.opposite:
			value = plainNode("true")
		case slices.Equal(c.field, dotted(diskMatch)):
			disk := matchesOnePath.FindStringSubmatch(value.Value)
			take(target, "machine", "install", "diskSelector")
			if take(target, c.old...); disk == nil {
				setAt(document, c.field, value)
				continue
			}
			value = stringNode(disk[1])
		}
		setAt(target, c.old, merged(pathOf(append([]string{kind}, c.field...)...), dig(target, c.old...), value))
		all = append(all, moved{c.old, value})
	}
	return append(all, setAll(main, r.implies)...)
}

// remove carries a deletion within a document over to the main one.
func (r replacement) remove(main *yaml.Node, kind, name string, deletion removal) {
	target := main
	if r.list != "" {
		target = r.item(main, name)
	}
	for _, c := range r.counterparts() {
		if keys := c.below(deletion.keys); keys != nil {
			removal{keys, deletion.field, deletion.value}.from(target)
		}
	}
	if kind == nodeKind && isControlPlane(main) && overlaps(pathOf(deletion.keys...), pathOf("taints", constants.LabelNodeRoleControlPlane)) {
		setAll(main, []string{allowScheduling + " true"})
	}
}

// removeAll deletes a document from the main one: its item, or what earlier patches
// have moved there. What was generated stays, as Talos too falls back on the old form.
func (r replacement) removeAll(main *yaml.Node, kind, name string, earlier []moved) {
	if r.list != "" {
		removal{dotted(r.list), "name", name}.from(main)
		return
	}
	for _, m := range earlier {
		// An image also bears the version, which an input decides.
		if m.keys[len(m.keys)-1] != "image" {
			subtract(main, m.keys, m.value)
		}
	}
	if kind != discoveryKind || name == "default" {
		setAll(main, r.deleted)
	}
}

// inOldForm rewrites the documents of a config for reading: each setting that has
// a counterpart in the main document is moved there.
func inOldForm(documents []*yaml.Node) []*yaml.Node {
	i := slices.IndexFunc(documents, func(document *yaml.Node) bool {
		return valueOf(document, "machine") != nil && documentPath(document) == nil
	})
	if i < 0 {
		return documents
	}
	main := documents[i]
	// In these kinds what is not said is off, where the old form has it on.
	for _, document := range documents {
		switch kind := textOf(document, "kind"); {
		case kind == networkKind:
			setAll(main, replacements[flannelKind].deleted)
		case kind == nodeKind && isControlPlane(main):
			setAll(main, []string{allowScheduling + " true"})
		case kind == installKind:
			setAll(main, []string{"machine.install.grubUseUKICmdline true"})
		case kind == encryptionKind:
			translateEncryption(main, document)
		}
	}
	return slices.DeleteFunc(documents, func(document *yaml.Node) bool {
		_, newer := olderForm(document)
		r, replaces := replacementFor(textOf(document, "kind"), newer)
		if replaces {
			r.translate(main, document)
		}
		return replaces && r.alike && isBare(document)
	})
}

// translateEncryption moves the key if it is the only one, under the name that the old form gives it.
func translateEncryption(main, document *yaml.Node) {
	only := func(node *yaml.Node, key string) *yaml.Node {
		if list := orZero(dig(node, key)).Content; len(list) == 1 {
			return list[0]
		}
		return nil
	}
	resource := only(dig(document, "config"), "resources")
	key := only(dig(only(resource, "providers"), "secretbox"), "keys")
	if orZero(only(resource, "resources")).Value == "secrets" && textOf(key, "name") == "key2" {
		setAt(main, dotted("cluster.secretboxEncryptionSecret"), stringNode(textOf(key, "secret")))
		drop(document, "config")
	}
}

// takeOver is the reverse of translate: it moves the old fields into the document. It
// reports false if they say that there is to be no such document.
func (r replacement) takeOver(main, document *yaml.Node) bool {
	for _, setting := range r.deleted {
		if field, off, _ := strings.Cut(setting, " "); textAt(main, field) == off {
			take(main, dotted(field)...)
			take(main, dotted(r.root)...)
			return false
		}
	}
	for _, setting := range r.implies {
		if field, on, _ := strings.Cut(setting, " "); textAt(main, field) == on {
			take(main, dotted(field)...)
		}
	}
	for _, c := range r.counterparts() {
		// The document's own selector is why it is there, so a disk beside it has no place.
		if dig(document, c.field...) != nil {
			continue
		}
		if value := take(main, c.old...); value != nil && c.opposite {
			setAt(document, c.field, plainNode(fmt.Sprint(!isTrue(value.Value))))
		} else if value != nil {
			setAt(document, c.field, value)
		}
	}
	for _, setting := range r.defaults {
		if field, _, _ := strings.Cut(setting, " "); dig(document, field) == nil {
			setAll(document, []string{setting})
		}
	}
	return true
}

// leaveOut makes room for the documents that translation has left: it moves the
// sections that they replace into them. The main document comes first.
func (d *draft) leaveOut(documents []*yaml.Node) (_ []*yaml.Node, problems []string) {
	main := documents[0]
	has := func(kind string) bool {
		return slices.ContainsFunc(documents, func(document *yaml.Node) bool { return textOf(document, "kind") == kind })
	}
	// These two share a section, so neither can come alone.
	if !d.verbatim["network"] && has(networkKind) != has(flannelKind) {
		kind := networkKind
		if has(kind) {
			kind = flannelKind
		}
		documents = append(documents, mappingNode(stringNode("apiVersion"), stringNode(apiVersion), stringNode("kind"), stringNode(kind)))
	}
	var kinds []string
	documents = slices.DeleteFunc(documents, func(document *yaml.Node) bool {
		kind := textOf(document, "kind")
		r, _ := replacementFor(kind, nil)
		if r.section == "" || d.verbatim[r.group] {
			return false
		}
		kinds = append(kinds, kind)
		return !r.takeOver(main, document) || r.controlPlane && !isControlPlane(main)
	})
	// The document always has the kernel arguments come from the image.
	if field := "machine.install.grubUseUKICmdline"; slices.Contains(kinds, installKind) && isTrue(textAt(main, field)) {
		take(main, dotted(field)...)
	}
	for _, kind := range kinds {
		section := replacements[kind].section
		for key, value := range pairs(take(main, dotted(section)...)) {
			if meaning(value, "", false) != nil {
				problems = append(problems, fmt.Sprintf("%s.%s cannot stand beside %s, which takes the place of %[1]s since it has a field that %[1]s lacks; keep one of the two",
					section, key.Value, kind))
			}
		}
	}
	return documents, problems
}
