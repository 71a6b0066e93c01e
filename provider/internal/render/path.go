package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// step is a key of a mapping or, if index is not negative, an item of a list.
type step struct {
	key   string
	index int
}

func keyStep(key string) step { return step{key: key, index: -1} }

func (s step) isItem() bool { return s.index >= 0 }

// path is a place in a machine config. Its first step is a top-level key of
// the main document, such as "machine", or another document's "Kind/name".
type path []step

func pathOf(keys ...string) path {
	p := make(path, len(keys))
	for i, key := range keys {
		p[i] = keyStep(key)
	}
	return p
}

func (p path) with(s step) path { return append(slices.Clip(p), s) }

// kind is empty for the main document.
func (p path) kind() string {
	if len(p) == 0 || p[0].key == "" || !unicode.IsUpper(rune(p[0].key[0])) {
		return ""
	}
	kind, _, _ := strings.Cut(p[0].key, "/")
	return kind
}

// keys leaves out list indexes and the document's name.
func (p path) keys() []string {
	var keys []string
	for _, s := range p {
		if !s.isItem() {
			keys = append(keys, s.key)
		}
	}
	if kind := p.kind(); kind != "" {
		keys[0] = kind
	}
	return keys
}

// under reports whether the path is at or below any of the dotted patterns,
// in which * stands for one key.
func (p path) under(patterns ...string) bool {
	keys := p.keys()
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		i := 0
		for want := range strings.SplitSeq(pattern, ".") {
			if i == len(keys) || want != "*" && want != keys[i] {
				return false
			}
			i++
		}
		return true
	})
}

// has reports whether any of the keys occurs in the path.
func (p path) has(keys ...string) bool {
	return slices.ContainsFunc(p, func(s step) bool { return slices.Contains(keys, s.key) })
}

// beforeList cuts the path at its first list.
func (p path) beforeList() path {
	if i := slices.IndexFunc(p, step.isItem); i >= 0 {
		return p[:i]
	}
	return p
}

func (p path) String() string { return p.show(func(int) bool { return false }) }

// masked shows only the keys that Talos defines, since a user's may be secret.
func (p path) masked() string {
	defined := definedSteps(p)
	return p.show(func(i int) bool { return !defined[i] })
}

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func (p path) show(hide func(i int) bool) string {
	var out strings.Builder
	for i, s := range p {
		key, isName := s.key, false
		if kind := p.kind(); i == 0 && kind != "" {
			out.WriteString(kind)
			if _, key, isName = strings.Cut(key, "/"); !isName {
				continue
			}
		}
		switch {
		case s.isItem():
			fmt.Fprintf(&out, "[%d]", s.index)
		case hide(i):
			out.WriteString("[secret]")
		case isName || !plainKey.MatchString(key):
			fmt.Fprintf(&out, "[%.200q]", key)
		case i == 0:
			fmt.Fprintf(&out, "%.200s", key)
		default:
			fmt.Fprintf(&out, ".%.200s", key)
		}
	}
	return out.String()
}
