package inferx

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
)

// Fault is one thing wrong with an input. Its reason gives cause and remedy.
type Fault struct{ Path, Reason string }

// Faults is everything found wrong with a set of inputs.
type Faults []Fault

// maxFaults keeps one mistake, repeated over thousands of nodes, readable.
const maxFaults = 50

// Failf records a fault at this input's path. Reading goes on, so that the user
// hears of every fault at once.
func (in Input) Failf(format string, args ...any) {
	in.FailAt(in.Path(), fmt.Sprintf(format, args...))
}

// FailAt records a fault at a path that was noted earlier.
func (in Input) FailAt(path, reason string) {
	*in.faults = append(*in.faults, Fault{Path: path, Reason: reason})
}

// Faults lists what has been recorded on any part of these inputs.
func (in Input) Faults() Faults { return *in.faults }

// Quoted is the input's text as a message may show it.
func (in Input) Quoted() string {
	if in.HasSecret() {
		return "[secret]"
	}
	return strconv.Quote(in.TextOr(""))
}

// Parse reads a string input with a parser. It gives the zero value if the
// input is absent, unknown or faulty. The parser may quote the text with %q: a
// secret is taken out again.
func Parse[T any](in Input, parse func(string) (T, error)) T {
	var zero T
	text, known := in.Text()
	if !known {
		return zero
	}
	parsed, err := parse(text)
	if err != nil {
		in.Failf("%s", strings.ReplaceAll(err.Error(), strconv.Quote(text), in.Quoted()))
		return zero
	}
	return parsed
}

// Err words the faults as one error, or is nil if there are none.
func (f Faults) Err() error {
	failures := f.failures()
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return errors.New(failures[0].Reason)
	}
	var text strings.Builder
	text.WriteString("the inputs have several faults:")
	for _, failure := range failures {
		text.WriteString("\n  - " + failure.Reason)
	}
	return errors.New(text.String())
}

// failures puts the path in each reason and leaves Property empty. The engine
// takes Property for a top-level name, and reports a nested one's value as nil.
func (f Faults) failures() []p.CheckFailure {
	lines := make([]string, len(f))
	for i, fault := range f {
		lines[i] = strings.TrimPrefix(fault.Path+": "+fault.Reason, ": ")
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	if extra := len(lines) - maxFaults; extra > 0 {
		lines = append(lines[:maxFaults], fmt.Sprintf("and %d more", extra))
	}
	var failures []p.CheckFailure
	for _, line := range lines {
		failures = append(failures, p.CheckFailure{Reason: line})
	}
	return failures
}
