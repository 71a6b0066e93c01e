package render

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agext/levenshtein"
	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
)

// This file asks machinery's types which documents and fields exist.
// Machinery's own errors have no path or line, and they quote values.

var (
	kindName   = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,62}$`)
	prototypes sync.Map // From kind to config.Document.
	fieldSets  sync.Map // From reflect.Type to fieldSet.
	anyType    = reflect.TypeFor[any]()
)

// newDocument returns an empty document of a kind, the main one for no kind,
// and nil for a kind that no Talos has.
func newDocument(kind string) config.Document {
	if kind == "" {
		return &v1alpha1.Config{}
	}
	if newerKinds()[kind] != nil {
		return &looseDocument{mappingNode(stringNode("kind"), stringNode(kind))}
	}
	prototype, known := prototypes.Load(kind)
	if !known {
		if !kindName.MatchString(kind) {
			return nil
		}
		// The registry of kinds is internal to machinery; its loader is the way in.
		loaded, err := configloader.NewFromBytes([]byte("apiVersion: v1alpha1\nkind: " + kind))
		if err != nil {
			return nil
		}
		prototype, _ = prototypes.LoadOrStore(kind, loaded.Documents()[0])
	}
	return prototype.(config.Document).Clone()
}

// fieldSet is the keys of a struct. An open one takes any key.
type fieldSet struct {
	types map[string]reflect.Type
	open  bool
}

func fieldsOf(t reflect.Type) fieldSet {
	if cached, ok := fieldSets.Load(t); ok {
		return cached.(fieldSet)
	}
	set := fieldSet{types: map[string]reflect.Type{}}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch inner := indirect(field.Type); {
		case strings.Contains(options, "inline") && inner.Kind() == reflect.Struct:
			inlined := fieldsOf(inner)
			maps.Copy(set.types, inlined.types)
			set.open = set.open || inlined.open
		case strings.Contains(options, "inline"):
			set.open = true
		case field.IsExported() && name != "-":
			set.types[cmp.Or(name, strings.ToLower(field.Name))] = field.Type
		}
	}
	maps.Copy(set.types, addedFields()[t])
	fieldSets.Store(t, set)
	return set
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// childType is the type one step down, or nil if a struct has no such field.
// defined is false for a key that the user chose, as in a map.
func childType(t reflect.Type, s step) (child reflect.Type, defined bool) {
	switch t = indirect(t); {
	case s.isItem() && t.Kind() == reflect.Slice:
		return t.Elem(), true
	case s.isItem():
		return anyType, true
	case t.Kind() == reflect.Map:
		return t.Elem(), false
	case t.Kind() == reflect.Struct && !fieldsOf(t).open:
		child, defined = fieldsOf(t).types[s.key]
		return child, defined
	}
	return anyType, false
}

// definedSteps says for each step whether Talos chose its name.
func definedSteps(p path) []bool {
	defined := make([]bool, len(p))
	t := anyType
	if document := newDocument(p.kind()); document != nil {
		t = typeOf(document)
	}
	for i, s := range p {
		if i == 0 && p.kind() != "" {
			continue
		}
		if t, defined[i] = childType(t, s); t == nil {
			t = anyType
		}
	}
	return defined
}

// similarField finds the field that a misspelt key stands for, if any: the
// nearest within two edits, which is what two swapped letters cost. A short name
// allows fewer, or any short key would be near it.
func similarField(t reflect.Type, key string) (similar string) {
	least := 3
	for _, name := range slices.Sorted(maps.Keys(fieldsOf(indirect(t)).types)) {
		edits := levenshtein.Distance(strings.ToLower(name), strings.ToLower(key), nil)
		if edits < least && edits <= len(name)/2 {
			similar, least = name, edits
		}
	}
	return similar
}
