package talos

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"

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

// verdict turns the errors that no retry can cure into a *RejectedError.
func verdict(err error) error {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.PermissionDenied, codes.Unimplemented, codes.ResourceExhausted:
		return &RejectedError{Reason: Explain(err)}
	}
	return err
}
