package talos

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// RejectedError is a machine's final answer: the same call would fail again.
type RejectedError struct{ Reason string }

func (e *RejectedError) Error() string { return e.Reason }

// Explain words an error of this package for an operator.
func Explain(err error) string {
	var rpc interface{ GRPCStatus() *status.Status }
	var network *net.OpError
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded), status.Code(err) == codes.DeadlineExceeded:
		return "no answer in time"
	case errors.As(err, &rpc):
		return rpc.GRPCStatus().Message()
	case errors.As(err, &network) && err.Error() == network.Error() && network.Op == "dial":
		return strings.TrimPrefix(network.Err.Error(), "connect: ")
	}
	return err.Error()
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
		message = head + unknownKeys + " " + cmp.Or(strings.Join(keyPaths(keys), ", "), "(not shown)")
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
