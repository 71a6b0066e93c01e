package resources

import "strings"

// longestLine leaves every step of a plan on one line, with the long names of a cloud's servers too.
const longestLine = 130

// fold breaks the overlong lines of a preview: a change of value at its arrow, and
// a list after a comma. It never breaks a name or a value, which may be searched for.
func fold(text string) string {
	var folded []string
	for line := range strings.SplitSeq(text, "\n") {
		margin := line[:len(line)-len(strings.TrimLeft(line, " "))] + "    "
		if before, after, found := strings.Cut(line, " -> "); found && len(line) > longestLine {
			folded = append(folded, before, margin+"-> "+after)
			continue
		}
		for len(line) > longestLine {
			comma := strings.LastIndex(line[:longestLine], ", ")
			if comma < len(margin) {
				break
			}
			folded, line = append(folded, line[:comma+1]), margin+line[comma+2:]
		}
		folded = append(folded, line)
	}
	return strings.Join(folded, "\n")
}
