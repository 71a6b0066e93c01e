package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

const preface = `<!-- Written by ` + "`make generate`" + ` from schema.json. Edit the descriptions in the provider's source. -->

# Reference

Names are spelled as in YAML and TypeScript. Go capitalises them, and Python uses snake_case.
A *secret* value is encrypted in state and hidden in Pulumi's output.
`

// A component's children are in the schema because Pulumi needs them there.
// Their descriptions start with this word.
const internalMarker = "Internal: "

// page is the reference while it is written.
type page struct {
	bytes.Buffer

	// linked holds the types that the page has linked to, by name.
	linked map[string]schema.Type
}

// An entry is a resource or a function.
type entry struct {
	token, kind, description string
	inputs, outputs          []*schema.Property
}

func reference(pkg *schema.Package) []byte {
	p := &page{linked: map[string]schema.Type{}}
	public, children := entries(pkg)

	p.WriteString(preface)
	p.printf("\n| `%s:` | Kind | Job |\n|---|---|---|\n", pkg.Name)
	for _, e := range public {
		job, _, _ := strings.Cut(e.description, ". ")
		p.printf("| %s | %s | %s. |\n", link(e.token), e.kind, cell(strings.TrimSuffix(job, ".")))
	}

	p.printf("\n## Provider configuration\n\nSet each with `pulumi config set %s:NAME`, or on an explicit provider.\n", pkg.Name)
	p.table("Setting", pkg.Config)

	for _, e := range public {
		p.printf("\n## %s\n\n%s\n", name(e.token), e.description)
		p.table("Input", e.inputs)
		p.table("Output", e.outputs)
	}

	p.types()

	p.printf("\n## Internal resources\n\nThe components make these, so they appear in previews, in state and in the SDKs. Do not declare them yourself.\n")
	p.printf("\n| Resource | Job |\n|---|---|\n")
	for _, e := range children {
		p.printf("| `%s` | %s |\n", name(e.token), cell(e.description))
	}
	return p.Bytes()
}

// entries lists components, then resources, then functions.
func entries(pkg *schema.Package) (public, children []entry) {
	for _, r := range pkg.Resources {
		e := entry{r.Token, "resource", r.Comment, r.InputProperties, r.Properties}
		if r.IsComponent {
			e.kind = "component"
		}
		if strings.HasPrefix(r.Comment, internalMarker) {
			children = append(children, e)
		} else {
			public = append(public, e)
		}
	}
	for _, f := range pkg.Functions {
		result, _ := f.ReturnType.(*schema.ObjectType)
		public = append(public, entry{f.Token, "function", f.Comment, fields(f.Inputs), fields(result)})
	}
	kinds := []string{"component", "resource", "function"}
	slices.SortFunc(public, func(a, b entry) int {
		return cmp.Or(slices.Index(kinds, a.kind)-slices.Index(kinds, b.kind), cmp.Compare(name(a.token), name(b.token)))
	})
	return public, children
}

func fields(object *schema.ObjectType) []*schema.Property {
	if object == nil {
		return nil
	}
	return object.Properties
}

// types describes every type that the page links to, directly or through another type.
func (p *page) types() {
	sections := map[string]string{}
	for len(sections) < len(p.linked) {
		for title, t := range maps.Clone(p.linked) {
			section := &page{linked: p.linked}
			section.describe(t)
			sections[title] = section.String()
		}
	}
	p.printf("\n## Types\n")
	for _, title := range slices.Sorted(maps.Keys(sections)) {
		p.printf("\n### %s\n%s", title, sections[title])
	}
}

func (p *page) describe(t schema.Type) {
	switch t := t.(type) {
	case *schema.ObjectType:
		p.printf("\n%s\n", t.Comment)
		p.table("Field", t.Properties)
	case *schema.EnumType:
		p.printf("\n| Value | Description |\n|---|---|\n")
		for _, element := range t.Elements {
			p.printf("| `%v` | %s |\n", element.Value, cell(element.Comment))
		}
	}
}

func (p *page) table(heading string, properties []*schema.Property) {
	if len(properties) == 0 {
		return
	}
	p.printf("\n| %s | Type | Description |\n|---|---|---|\n", heading)
	for _, property := range properties {
		typeName := p.typeName(property.Type)
		if property.Secret {
			typeName += ", *secret*"
		}
		p.printf("| `%s` | %s | %s |\n", property.Name, typeName, cell(property.Comment))
	}
}

func (p *page) typeName(t schema.Type) string {
	switch t := t.(type) {
	case *schema.OptionalType:
		return p.typeName(t.ElementType)
	case *schema.InputType:
		return p.typeName(t.ElementType)
	case *schema.ArrayType:
		return "list of " + p.typeName(t.ElementType)
	case *schema.MapType:
		return "map of " + p.typeName(t.ElementType)
	case *schema.ObjectType:
		p.linked[name(t.Token)] = t
		return link(t.Token)
	case *schema.EnumType:
		p.linked[name(t.Token)] = t
		return link(t.Token)
	}
	if t == schema.AnyType {
		return "any"
	}
	return t.String()
}

func (p *page) printf(format string, args ...any) { fmt.Fprintf(p, format, args...) }

// name is a token without its package, as Pulumi YAML spells it.
func name(token string) string {
	_, rest, _ := strings.Cut(token, ":")
	return strings.TrimPrefix(rest, "index:")
}

func link(token string) string {
	return fmt.Sprintf("[%s](#%s)", name(token), strings.ToLower(strings.ReplaceAll(name(token), ":", "")))
}

var cell = strings.NewReplacer("|", `\|`, "\n", " ").Replace
