package e2e

import (
	"strings"
	"testing"
)

// result is how a command ended. Each check fails the test with the whole output.
type result struct {
	t       *testing.T
	command string
	output  string
	err     error
}

// succeeds requires exit status zero, and each phrase in the output.
func (r result) succeeds(phrases ...string) result {
	r.t.Helper()
	if r.err != nil {
		r.t.Fatalf("%s failed: %v\n%s", r.command, r.err, r.output)
	}
	return r.says(phrases...)
}

// fails requires another exit status, and each phrase in the output.
func (r result) fails(phrases ...string) result {
	r.t.Helper()
	if r.err == nil {
		r.t.Fatalf("%s should have failed:\n%s", r.command, r.output)
	}
	return r.says(phrases...)
}

func (r result) says(phrases ...string) result {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.output, phrase) {
			r.t.Fatalf("%s did not say %q:\n%s", r.command, phrase, r.output)
		}
	}
	return r
}

func (r result) omits(phrases ...string) result {
	r.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.output, phrase) {
			r.t.Fatalf("%s should not have said %q:\n%s", r.command, phrase, r.output)
		}
	}
	return r
}
