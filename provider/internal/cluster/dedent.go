package cluster

import "strings"

// Dedent removes a byte order mark, and the indentation that all lines share, as those
// of a string literal in a program do. An indented "---" would not part two documents.
func Dedent(text string) string {
	text = strings.TrimPrefix(text, "\ufeff")
	common := len(text)
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) != "" {
			if common = min(common, len(line)-len(strings.TrimLeft(line, " "))); common == 0 {
				return text
			}
		}
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		if common < len(text) {
			out.WriteString(line[min(common, len(line)-len(strings.TrimLeft(line, " "))):])
		}
	}
	return out.String()
}
