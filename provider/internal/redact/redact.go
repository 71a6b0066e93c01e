// Package redact makes a node's own words fit for a message. Talos redacts
// nothing: its logs, events and errors can quote tokens, the kernel command
// line, URLs and lines of the config. The package is pure.
package redact

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	mask = "[secret]"
	// mostRunes keeps a quotation to a few lines of a terminal.
	mostRunes = 400
)

// Line returns the text on one line of bounded length, without the known
// secrets and without whatever has the shape of one.
func (s Secrets) Line(text string) string {
	text = oneLine(colour.ReplaceAllString(text, ""))
	// Known values go first: a shape may match only a part of one, and the rest
	// would then be recognised no more.
	for _, value := range s.values {
		text = hide(text, value)
	}
	for _, shape := range shapes {
		text = shape.pattern.ReplaceAllString(text, shape.with)
	}
	text = quotation.ReplaceAllStringFunc(text, s.hideExcerpt)
	text = link.ReplaceAllStringFunc(text, bareLink)
	text = longRun.ReplaceAllStringFunc(text, hideRandom)
	// The cut comes last, since half a secret would pass every check above.
	if runes := []rune(text); len(runes) > mostRunes {
		return string(runes[:mostRunes/2]) + " ... " + string(runes[len(runes)-mostRunes/2:])
	}
	return text
}

var colour = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
}

// hide masks a value. A short one must stand alone, or it would match within ordinary words.
func hide(text, value string) string {
	if len(value) >= distinctive {
		return strings.ReplaceAll(text, value, mask)
	}
	var kept strings.Builder
	for {
		before, after, found := strings.Cut(text, value)
		if kept.WriteString(before); !found {
			return kept.String()
		}
		left, _ := utf8.DecodeLastRuneInString(kept.String())
		right, _ := utf8.DecodeRuneInString(after)
		if inWord(left) || inWord(right) || left == '[' && value+string(right) == mask[1:] {
			kept.WriteString(value)
		} else {
			kept.WriteString(mask)
		}
		text = after
	}
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

var quotation = regexp.MustCompile("\"[^\"]+\"|`[^`]+`|'[^' ]+'")

// hideExcerpt masks a quoted part of a secret. Parsers quote the piece that they
// stumble on, and YAML's cuts it short with three dots.
func (s Secrets) hideExcerpt(quoted string) string {
	inner := strings.TrimSuffix(strings.TrimSuffix(quoted[1:len(quoted)-1], `\`), "...")
	if len(inner) >= shortest && slices.ContainsFunc(s.values, func(value string) bool { return strings.Contains(value, inner) }) {
		return mask
	}
	return quoted
}

const secretWord = `(?:password|passwd|passphrase|secret|token|credentials?|(?:api|access|private|auth)[-_]?key)`

var shapes = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`-----BEGIN [A-Z0-9 ]+-----.*?(?:-----END [A-Z0-9 ]+-----|$)`), mask},
	// Any kernel argument can be a secret, and Talos quotes whole configs after these words.
	{regexp.MustCompile(`(?i)((?:command line|cmdline|kernel args|kernel arguments)"?\s*[:=]|unknown keys found during decoding:|config diff:).+`), "$1 " + mask},
	{regexp.MustCompile(`((?:talos\.(?:config|environment|events|logging)[\w.]*|siderolink\.api|extra-kernel-arg)[= ])\S+`), "${1}" + mask},
	{regexp.MustCompile(`(?i)\b(Bearer|Basic) [\w.~+/=-]{16,}`), "$1 " + mask},
	{regexp.MustCompile(`(?i)(` + secretWord + `(?:=|\\?": ?))(?:\\?"[^"]*"|[^\s,;&"]+)`), "${1}" + mask},
	// After a colon, a word of small letters is the rest of a sentence, as in "token: unauthorized".
	{regexp.MustCompile(`((?i:` + secretWord + `): )[a-z]*[A-Z0-9"]\S*`), "${1}" + mask},
	// A Talos or kubeadm token, a JSON web token, and an age identity.
	{regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b|\beyJ[\w-]+\.[\w.-]+|AGE-SECRET-KEY-\w+`), mask},
}

var (
	link = regexp.MustCompile(`[a-z][a-z0-9+]*://[^\s"'\\<>]*[^\s"'\\<>:,.;)]`)
	// plainPath matches the paths of a registry and of Kubernetes, which say what was asked for.
	plainPath = regexp.MustCompile(`^/?$|^/(?:v2|api|apis|healthz|readyz|livez|pods)(?:/|$)`)
)

// bareLink keeps of a URL what says who was asked. The rest can be the credential.
func bareLink(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		scheme, _, _ := strings.Cut(text, "://")
		return scheme + "://" + mask
	}
	if plainPath.MatchString(parsed.Path) || parsed.Scheme == "unix" {
		return parsed.Scheme + "://" + parsed.Host + parsed.Path
	}
	return parsed.Scheme + "://" + parsed.Host + "/" + mask
}

var longRun = regexp.MustCompile(`[A-Za-z0-9+/_]{32,}={0,2}`)

// hideRandom masks what looks like a key in base64. Digests and paths have no
// capitals, and Go's names no digits.
func hideRandom(run string) string {
	if strings.ContainsFunc(run, unicode.IsUpper) && strings.ContainsFunc(run, unicode.IsLower) && strings.ContainsFunc(run, unicode.IsDigit) {
		return mask
	}
	return run
}
