package talos

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestARefusalOfAConfigKeepsNoneOfItsValues(t *testing.T) {
	for message, want := range map[string]string{
		"this config change " + needsReboot + "\ndiff:\n- token: hunter2":      "this config change " + needsReboot,
		unknownKeys + "\nmachine:\n  env2: {A: hunter2}\n  lists: [hunter2]\n": unknownKeys + " machine.env2.A, machine.lists",
		unknownKeys + "\n\thunter2: [":                                         unknownKeys + " (not shown)",
		"1 error occurred:\n\t* install disk is required\n":                    "1 error occurred: * install disk is required",
	} {
		require.Equal(t, want, withoutValues(message))
	}
}

func TestOnlyAnAnswerThatWouldRepeatIsFinal(t *testing.T) {
	for code, final := range map[codes.Code]bool{
		codes.InvalidArgument: true, codes.PermissionDenied: true, codes.Unimplemented: true,
		codes.Unavailable: false, codes.DeadlineExceeded: false, codes.FailedPrecondition: false, codes.Unknown: false,
	} {
		require.Equal(t, final, errors.As(verdict(status.Error(code, "no")), new(*RejectedError)), code.String())
	}
}
