package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/merge"
	"go.yaml.in/yaml/v4"
)

// mergeEdit is a strategic merge of one document. It uses machinery's merge and
// selectors, but not its patcher, for which deleting what is absent is an
// error, or adds the deletion itself to the config.
type mergeEdit struct {
	id        string
	deletions []configloader.Selector
	// addition is nil if the document only deletes.
	addition config.Document
	loose    looseEdit
}

func (r *reader) readMerge(node *yaml.Node) edit {
	document := r.open(node)
	if document == nil {
		return nil
	}
	at := documentPath(node)
	identity := identityOf(node)
	e := &mergeEdit{loose: looseEdit{kind: at.kind(), name: textOf(node, "name")}}
	_, e.loose.newer = olderForm(node)
	gone := r.takeDeletions(e, identity, at, node)
	if gone {
		node = identity
	}
	if !gone && (len(e.deletions)+len(e.loose.removals) == 0 || len(node.Content) > len(identity.Content)) {
		r.note(at, node)
		e.addition, e.loose.addition = document, node
	}
	if len(e.loose.newer) > 0 {
		r.decodeNewer(node, document)
		r.checkNewer(&e.loose, node)
		e.id = at[0].key
		return e
	}
	r.decode(node, document)
	e.id = documentID(document)
	return e
}

// takeDeletions moves the deletions out of a node, and reports whether that
// leaves nothing of it.
func (r *reader) takeDeletions(e *mergeEdit, identity *yaml.Node, at path, node *yaml.Node) (gone bool) {
	if valueOf(node, directive) != nil {
		r.readDeletion(e, identity, at, node)
		return true
	}
	var kept []*yaml.Node
	position := 0
	for s, child := range children(node) {
		width := 2
		if s.isItem() {
			width = 1
		}
		if !r.takeDeletions(e, identity, at.with(s), child) {
			kept = append(kept, node.Content[position:position+width]...)
		}
		position += width
	}
	gone = len(kept) == 0 && len(node.Content) > 0
	node.Content = kept
	return gone
}

func (r *reader) readDeletion(e *mergeEdit, identity *yaml.Node, at path, node *yaml.Node) {
	place := r.place(at, node)
	switch isItem := len(at) > 0 && at[len(at)-1].isItem(); {
	case textOf(node, directive) != "delete":
		r.fail("%s has a $patch other than delete, the only one that Talos knows; to replace a list, delete it in one document and set it in the next", place)
		return
	case len(at) == 0:
		r.fail("%s would delete the whole config; put $patch: delete under the key to remove", place)
		return
	case len(at.beforeList()) < len(at)-1:
		r.fail("%s deletes inside an item of a list, which Talos cannot do; delete the whole item, or use a JSON Patch", place)
		return
	case isItem && len(node.Content) < 4:
		r.fail("%s does not say which item to delete; add a field that identifies it, such as name", place)
		return
	}
	if at.kind() != "" {
		e.loose.removals = append(e.loose.removals, removalOf(at, node))
	}
	if len(e.loose.newer) > 0 {
		r.noteRemoval(at)
		return
	}
	// Wrap the deletion in its parents again, to have machinery make the selector.
	wrapped := node
	for i := len(at) - 1; i > 0 || i == 0 && at.kind() == ""; i-- {
		if at[i].isItem() {
			wrapped = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{wrapped}}
		} else {
			wrapped = mappingNode(stringNode(at[i].key), wrapped)
		}
	}
	if wrapped != node {
		wrapped.Content = slices.Concat(identity.Content, wrapped.Content)
	}
	text, err := writeYAML([]*yaml.Node{wrapped})
	if err == nil {
		if loaded, err := configloader.NewFromBytes(text, configloader.WithAllowPatchDelete()); err == nil {
			for _, document := range loaded.Documents() {
				if selector, ok := document.(configloader.Selector); ok {
					e.deletions = append(e.deletions, selector)
					r.noteRemoval(at)
					return
				}
			}
		}
	}
	r.fail("%s cannot be deleted by a merge; use a JSON Patch", place)
}

func (r *reader) noteRemoval(at path) {
	if r.patch.removes = append(r.patch.removes, at); r.patch.Secret {
		r.patch.hide(at)
	}
}

func (e *mergeEdit) applyTo(d *draft) error {
	if _, isLoose := d.find(e.id).(*looseDocument); isLoose || len(e.loose.newer) > 0 {
		return e.loose.applyTo(d, e.id)
	}
	for _, deletion := range e.deletions {
		target := d.find(e.id)
		if target == nil {
			break
		}
		switch err := deletion.ApplyTo(target); {
		case errors.Is(err, configloader.ErrZeroedDocument):
			d.remove(e.id)
		case err != nil && !errors.Is(err, configloader.ErrLookupFailed):
			return fmt.Errorf("a deletion does not fit the config: %w", err)
		}
	}
	if e.addition == nil {
		return nil
	}
	// The merge keeps pointers into what it is given.
	addition := e.addition.Clone()
	target := d.find(e.id)
	if target == nil {
		d.documents = append(d.documents, addition)
		return nil
	}
	if err := merge.Merge(target, addition); err != nil {
		if strings.Contains(err.Error(), "type mismatch") {
			return fmt.Errorf("it gives a setting another type than it had; delete the setting first, with $patch: delete (%w)", err)
		}
		return fmt.Errorf("it cannot be merged: %w", err)
	}
	return nil
}
