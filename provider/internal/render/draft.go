package render

import (
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// draft is a config that patches change in place. It shares nothing.
type draft struct {
	main *v1alpha1.Config
	// documents are the others, in order.
	documents []config.Document
	newerState
	// encoded is set by encode, after which the draft must not change.
	encoded *cluster.Config
}

func (d *draft) find(id string) config.Document {
	if id == d.main.Kind() {
		return d.main
	}
	for _, document := range d.documents {
		if documentID(document) == id {
			return document
		}
	}
	return nil
}

func (d *draft) remove(id string) {
	d.documents = slices.DeleteFunc(d.documents, func(document config.Document) bool { return documentID(document) == id })
}

func (d *draft) all() []config.Document { return append([]config.Document{d.main}, d.documents...) }

// errMalformed stands for a panic in machinery, whose message may quote anything.
var errMalformed = errors.New("the config has an empty list item or a section of the wrong shape; remove it")

func recoverMalformed(err *error) {
	if recover() != nil {
		*err = errMalformed
	}
}

func (d *draft) apply(p *patch) (err error) {
	defer recoverMalformed(&err)
	for _, e := range p.edits {
		if err := e.applyTo(d); err != nil {
			return err
		}
	}
	if d.main.MachineConfig == nil || d.main.ClusterConfig == nil {
		return errors.New("it removes the whole machine or cluster section; remove single settings")
	}
	return nil
}

// encode writes the draft and reads its facts back, as a node's would be read.
func (d *draft) encode() (_ *cluster.Config, err error) {
	if d.encoded != nil {
		return d.encoded, nil
	}
	defer recoverMalformed(&err)
	nodes, err := d.nodes()
	if err != nil {
		return nil, err
	}
	nodes, _ = d.leaveOut(nodes)
	data, err := writeYAML(nodes)
	if err != nil {
		return nil, err
	}
	d.encoded, err = Inspect(data)
	return d.encoded, err
}

func (d *draft) nodes() (nodes []*yaml.Node, err error) {
	for _, document := range d.all() {
		node, err := documentNode(document)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// documentNode is a document as YAML, in machinery's order and spelling.
func documentNode(document config.Document) (*yaml.Node, error) {
	if loose, ok := document.(*looseDocument); ok {
		node := cloneNode(loose.node)
		useBlockStyle(node)
		return node, nil
	}
	// The library has no way from a value to a node but through text. In flow
	// style it quotes multi-line strings, whose blocks it can get wrong.
	text, err := yaml.Marshal(struct {
		Document config.Document `yaml:"document,flow"`
	}{document})
	if err != nil {
		return nil, fmt.Errorf("encode the %s document: %w", document.Kind(), errMalformed)
	}
	s, err := readYAML(string(text))
	if err != nil {
		return nil, fmt.Errorf("encode the %s document: %w", document.Kind(), err)
	}
	node := valueOf(s.documents[0], "document")
	useBlockStyle(node)
	return node, nil
}

// useBlockStyle undoes the flow style, and the quotes that only it needed.
func useBlockStyle(node *yaml.Node) {
	if node.Style != yaml.DoubleQuotedStyle || len(node.Value) > len("false") {
		node.Style = 0
	}
	for _, child := range node.Content {
		useBlockStyle(child)
	}
}

// ensure returns an optional section, which it makes if it is missing.
func ensure[T any](section **T) *T {
	if *section == nil {
		*section = new(T)
	}
	return *section
}

// orZero reads an optional section without making it.
func orZero[T any](section *T) *T { return ensure(&section) }
