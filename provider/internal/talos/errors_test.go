package talos

import (
	"context"
	"errors"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
)

func TestARefusalOfAConfigKeepsNoneOfItsValues(t *testing.T) {
	for message, want := range map[string]string{
		"this config change " + needsReboot + "\ndiff:\n- token: hunter2":      "this config change " + needsReboot,
		unknownKeys + "\nmachine:\n  env2: {A: hunter2}\n  lists: [hunter2]\n": "unknown keys: machine.env2.A, machine.lists",
		unknownKeys + "\n\thunter2: [":                                         "unknown keys: (not shown)",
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

// refusing is a machine that refuses every config with one message.
type refusing struct {
	machine.MachineServiceClient
	message string
}

func (r refusing) ApplyConfiguration(context.Context, *machine.ApplyConfigurationRequest, ...grpc.CallOption) (*machine.ApplyConfigurationResponse, error) {
	return nil, status.Error(codes.InvalidArgument, r.message)
}

func TestARefusalQuotesNoSecretOfTheConfigThatWasSent(t *testing.T) {
	const config = "{apiVersion: v1alpha1, kind: ContainerConfig, name: tenant, environment: [hunter2]}"
	known := redact.Of(&cluster.Spec{Patches: []cluster.Patch{{Text: config, Secret: true}}})
	for message, want := range map[string]string{
		`ContainerConfig/tenant: "hunter2" is no assignment`: `ContainerConfig/[secret]: "[secret]" is no assignment`,
		unknownKeys + "\nenvironment: [hunter2]":             "unknown keys: environment",
	} {
		for _, c := range []*Client{{secrets: known, knowsPatches: true}, {}} {
			c.machine = refusing{message: message}
			require.EqualError(t, c.Apply(t.Context(), []byte(config), Auto), want)
			require.EqualError(t, c.DryRun(t.Context(), []byte(config)), want)
		}
	}
}
