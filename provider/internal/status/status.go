// Package status words what a long operation is doing now. It is pure.
package status

import "strings"

// Line is one status. Its first three fields are the short form, which is all that
// a narrow terminal shows: "7 of 28: wait for", "cp-1" and "it is rebooting".
type Line struct {
	// Step quotes no input, so it can be shown even if every input is secret.
	Step string
	// Node is the name of the node that Step ends on, if any.
	Node string
	// Detail says what the step waits for, or else more about the step.
	Detail string
	// Text is the whole status, for logs and wide terminals.
	Text string
}

// Of is a Line whose Text says no more than its short form.
func Of(step, detail string) Line {
	return Line{Step: step, Detail: detail, Text: strings.TrimSuffix(step+": "+detail, ": ")}
}
