package render

import (
	"errors"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// emptyMapping is a document that readYAML leaves out, though it was meant.
var emptyMapping = regexp.MustCompile(`(?m)^[^#]?\s*\{\s*\}`)

// DecodeFile fills a struct from a user's YAML file of one document, which is
// read as a patch is. Faults call the file by its noun, and quote nothing of a secret one.
func DecodeFile(text, noun string, secret bool, target any) error {
	if fileName.MatchString(strings.TrimSpace(text)) {
		return errors.New("this is the name of a file; pass the file's contents, not its path")
	}
	s, err := readYAML(text)
	switch {
	case err != nil:
		return err
	case len(s.documents) == 0 && emptyMapping.MatchString(text):
		return nil
	case len(s.documents) == 0:
		return errors.New("it is empty; give the text of " + noun + ", or leave it out")
	case len(s.documents) > 1:
		return errors.New("it has a second YAML document" + atLine(s.documents[1].Line) + ", and " + noun + " is one; join them")
	}
	r, t := reader{patch: &patch{Patch: cluster.Patch{Secret: secret}}}, reflect.TypeOf(target)
	if r.checkFields(noun, nil, s.documents[0], t); len(r.causes) == 0 && !decodes(s.documents[0], target) {
		r.reportMismatches(nil, s.documents[0], t)
	}
	var errs []error
	for _, cause := range firstFew(r.causes) {
		errs = append(errs, &Fault{Message: cause})
	}
	return errors.Join(errs...)
}

func (r *reader) checkFields(noun string, at path, node *yaml.Node, t reflect.Type) {
	for s, child := range children(node) {
		switch inner, _ := childType(t, s); {
		case inner != nil:
			r.checkFields(noun, at.with(s), child, inner)
		case len(r.causes) >= maxFaultsPerText:
			r.fail("a key is not a field of %s", noun)
		case similarField(t, s.key) != "":
			r.fail("%s is not a field of %s; did you mean %s?", r.place(at.with(s), keyNode(node, child)), noun, similarField(t, s.key))
		default:
			r.fail("%s is not a field of %s; check its spelling and indentation", r.place(at.with(s), keyNode(node, child)), noun)
		}
	}
}
