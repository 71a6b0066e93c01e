package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/cel"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.yaml.in/yaml/v4"
)

// looseEdit is a mergeEdit as YAML. It serves if the patch, or the document that it
// changes, has something that machinery does not know.
type looseEdit struct {
	kind, name string
	// newer names what the patch uses of Talos 1.14.
	newer    []string
	removals []removal
	// addition is nil if the document only deletes.
	addition *yaml.Node
}

// newerState is what a draft knows about its documents of Talos 1.14.
type newerState struct {
	// newer names what patches have used, translated or not.
	newer []string
	// verbatim holds the groups of replacements that a user's complete config has as
	// documents. It has no old form of those, so nothing is translated.
	verbatim map[string]bool
	// moved holds what each document has put into the main one.
	moved map[string][]moved
	// interimDisk is the disk to name while the node cannot read the document that chooses it.
	interimDisk string
}

func (e *looseEdit) deletesAll() bool {
	return slices.ContainsFunc(e.removals, func(r removal) bool { return len(r.keys) == 0 })
}

// checkNewer finds what cannot be had, or is not what Talos itself would do.
func (r *reader) checkNewer(e *looseEdit, node *yaml.Node) {
	switch match := textAt(e.addition, diskMatch); {
	case e.deletesAll() && (e.kind == proxyKind || e.kind == "KubeCoreDNSConfig"):
		r.patch.warnings = append(r.patch.warnings, fmt.Sprintf("deleting %s%s turns nothing off, since Talos then falls back on %s; to turn it off, write enabled: false",
			e.kind, atLine(node.Line), replacements[e.kind].root))
	case e.kind == installKind && match != "":
		if _, err := cel.ParseBooleanExpression(match, celenv.DiskLocator()); err != nil {
			r.fail("%s.%s%s is not a condition on a disk; give one such as disk.dev_path == \"/dev/sda\"", e.kind, diskMatch, atLine(dig(e.addition, dotted(diskMatch)...).Line))
		}
	}
}

func (e *looseEdit) applyTo(d *draft, id string) error {
	d.newer = append(d.newer, e.newer...)
	addition := e.addition
	if r, replaces := replacementFor(e.kind, e.newer); replaces && !d.verbatim[r.group] {
		// Talos refuses these on a worker, though it passes over their old form there.
		if r.controlPlane && !d.isControlPlane() {
			return nil
		}
		if addition != nil {
			addition = cloneNode(addition)
		}
		if err := e.translate(d, id, r, addition); err != nil {
			return err
		}
		if err := e.merge(d, id, addition); err != nil {
			return err
		}
		return e.settleRest(d, id, r)
	}
	return e.merge(d, id, addition)
}

// translate makes the edit in the main document, and leaves in the addition what has no place there.
func (e *looseEdit) translate(d *draft, id string, r replacement, addition *yaml.Node) error {
	main, err := documentNode(d.main)
	if err != nil {
		return err
	}
	if d.moved == nil {
		d.moved = map[string][]moved{}
	}
	for _, deletion := range e.removals {
		switch {
		case len(deletion.keys) == 0:
			r.removeAll(main, e.kind, e.name, d.moved[id])
			delete(d.moved, id)
		case e.kind == nodeKind && d.isControlPlane() && slices.Equal(deletion.keys, []string{"labels", constants.LabelNodeRoleControlPlane}):
			return fmt.Errorf("it deletes the label %s, which Talos adds to machine.nodeLabels of every control plane; keep that label", constants.LabelNodeRoleControlPlane)
		default:
			r.remove(main, e.kind, e.name, deletion)
		}
	}
	if addition != nil {
		// A disk that is named outright takes the place of an earlier patch's selector.
		if rest, ok := d.find(id).(*looseDocument); ok && textAt(addition, diskMatch) != "" {
			take(rest.node, dotted(diskMatch)...)
		}
		d.moved[id] = append(d.moved[id], r.translate(main, addition)...)
	}
	reader, changed := reader{patch: &patch{}, whole: true, generated: true}, &v1alpha1.Config{}
	reader.patch.Secret = true
	if reader.decode(main, changed); len(reader.causes) > 0 {
		return fmt.Errorf("%s does not fit the field that it stands for: %s", e.kind, strings.Join(reader.causes, "; "))
	}
	d.main = changed
	return nil
}

// merge makes the edit in the document itself.
func (e *looseEdit) merge(d *draft, id string, addition *yaml.Node) (err error) {
	var node *yaml.Node
	if e.deletesAll() {
		d.remove(id)
	} else if target := d.find(id); target != nil {
		if node, err = documentNode(target); err != nil {
			return err
		}
		for _, deletion := range e.removals {
			deletion.from(node)
		}
	}
	if addition != nil {
		node = merged(pathOf(e.kind), cmp.Or(node, identityOf(addition)), addition)
	}
	if node == nil {
		return nil
	}
	document, err := documentOf(node)
	if i := slices.IndexFunc(d.documents, func(other config.Document) bool { return documentID(other) == id }); err == nil && i >= 0 {
		d.documents[i] = document
	} else if err == nil {
		d.documents = append(d.documents, document)
	}
	return err
}

// settleRest drops a translated document that has nothing left to say, and refuses
// one that has, unless the section that it replaces can be left out.
func (e *looseEdit) settleRest(d *draft, id string, r replacement) error {
	rest := d.find(id)
	if rest == nil {
		return nil
	}
	node, err := documentNode(rest)
	if err != nil {
		return err
	}
	for _, setting := range r.defaults {
		if field, text, _ := strings.Cut(setting, " "); textAt(node, field) == text {
			drop(node, field)
		}
	}
	switch {
	case hashOf(meaning(node, "", false)) == hashOf(meaning(identityOf(node), "", false)):
		d.remove(id)
	case e.kind == installKind && dig(node, "reboot") != nil:
		return errors.New(installKind + ".reboot is false, and the node would never start what it has installed; leave that out, as machine.install does")
	case r.section != "":
		d.find(id).(*looseDocument).node = node
	case e.kind != resolverKind:
		return fmt.Errorf("this %s cannot stand beside the machine and cluster sections of the config; %s", e.kind, r.instead)
	}
	return nil
}

// selectsDiskByDocument reports whether an UnattendedInstallConfig is there to choose the disk.
func (d *draft) selectsDiskByDocument() bool { return d.find(installKind) != nil }

// keepVerbatim notes a document of a user's complete config.
func (d *draft) keepVerbatim(kind string, newer []string) {
	if r, replaces := replacementFor(kind, newer); replaces {
		if d.verbatim == nil {
			d.verbatim = map[string]bool{}
		}
		d.verbatim[r.group] = true
	}
}

// clashes finds the old fields that a document of Talos 1.14 leaves no place for.
func (d *draft) clashes() []string {
	if !slices.ContainsFunc(d.documents, func(document config.Document) bool { return replacements[document.Kind()].section != "" }) {
		return nil
	}
	nodes, err := d.nodes()
	if err != nil {
		return []string{err.Error()}
	}
	_, problems := d.leaveOut(nodes)
	return problems
}

// MainDocument gives a config's machine and cluster sections alone, which machinery can always load.
func MainDocument(data []byte) ([]byte, error) {
	s, err := readYAML(string(data))
	if err != nil {
		return nil, err
	}
	return writeYAML(slices.DeleteFunc(s.documents, func(document *yaml.Node) bool { return documentPath(document) != nil }))
}
