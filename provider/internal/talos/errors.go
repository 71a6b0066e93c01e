package talos

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
)

// RejectedError is a machine's final answer: the same call would fail again.
type RejectedError struct{ Reason string }

func (e *RejectedError) Error() string { return e.Reason }

// Explain words an error of this package for an operator.
func Explain(err error) string {
	var rpc interface{ GRPCStatus() *status.Status }
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded), status.Code(err) == codes.DeadlineExceeded:
		return "no answer in time"
	case errors.As(err, &rpc):
		return explainReply(rpc.GRPCStatus().Message())
	}
	return dial.Explain(err)
}

// transportError matches what gRPC says of a connection: ours, or that of the
// control plane which passes a call on. Talos's own errors may quote a socket too,
// such as a registry's, and must stay whole.
var transportError = regexp.MustCompile(`^(?:connection error: |last connection error: |error reading from server: |closing transport due to: |transport|grpc: the client connection is closing|stream terminated by |write tcp |read tcp |the connection is draining|unexpected EOF$|EOF$)`)

func explainReply(message string) string {
	switch {
	case strings.Contains(message, "machine.sock"), strings.Contains(message, "read unix @"):
		// apid starts before machined, and outlives it by seconds.
		return "Talos is starting or shutting down"
	case !transportError.MatchString(message):
		return message
	case strings.Contains(message, "dial unix"):
		return "one of its services is starting or stopping"
	case dial.Meaning(message) == message:
		return "the connection failed: " + strings.Trim(message[strings.LastIndex(message, ": ")+1:], ` "`)
	}
	return dial.Meaning(message)
}

// Talos follows these words with parts of the config, secrets and all.
const (
	needsReboot = "can't be applied in immediate mode"
	unknownKeys = "unknown keys found during decoding:"
)

// withoutValues puts Talos's refusal of a config on one line, with none of the
// config's values.
func withoutValues(message string) string {
	if head, _, found := strings.Cut(message, needsReboot); found {
		message = head + needsReboot
	}
	if head, excerpt, found := strings.Cut(message, unknownKeys); found {
		var keys map[string]any
		_ = yaml.Unmarshal([]byte(excerpt), &keys) // An excerpt that is no YAML is left out.
		// Talos's own words would have redact hide the rest of the line.
		message = head + "unknown keys: " + cmp.Or(strings.Join(keyPaths(keys), ", "), "(not shown)")
	}
	return strings.Join(strings.Fields(message), " ")
}

// keyPaths lists the dotted paths to the lists and scalars of a mapping.
func keyPaths(mapping map[string]any) []string {
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		inner, _ := mapping[key].(map[string]any)
		if len(inner) == 0 {
			paths = append(paths, key)
		}
		for _, path := range keyPaths(inner) {
			paths = append(paths, key+"."+path)
		}
	}
	return paths
}

// verdict turns the errors that no retry can cure into a *RejectedError.
func verdict(err error) error {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.PermissionDenied, codes.Unimplemented, codes.ResourceExhausted:
		return &RejectedError{Reason: Explain(err)}
	}
	return err
}
