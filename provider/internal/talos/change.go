package talos

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Mode says when an applied config takes effect.
type Mode = machine.ApplyConfigurationRequest_Mode

// The modes. Only Auto leaves maintenance mode on every Talos version.
const (
	Auto     = machine.ApplyConfigurationRequest_AUTO
	NoReboot = machine.ApplyConfigurationRequest_NO_REBOOT
	Staged   = machine.ApplyConfigurationRequest_STAGED
	Try      = machine.ApplyConfigurationRequest_TRY
)

// TryWindow is how long a config applied in Try mode lasts unless it is
// applied again in another.
const TryWindow = time.Minute

// Apply sends a machine config.
func (c *Client) Apply(ctx context.Context, config []byte, mode Mode) error {
	request := &machine.ApplyConfigurationRequest{Data: config, Mode: mode}
	if mode == Try {
		request.TryModeTimeout = durationpb.New(TryWindow)
	}
	_, err := c.machine.ApplyConfiguration(ctx, request)
	// In maintenance mode, Talos 1.12 gives a config that it cannot parse no code.
	if status.Code(err) == codes.InvalidArgument || strings.HasPrefix(status.Convert(err).Message(), "failed to parse config") {
		return c.refusalOf(config, err)
	}
	return verdict(err)
}

// DryRun has the machine validate a config, and changes nothing but this: a config
// that is on trial stays for good. The reply is dropped, as its diff holds secrets.
func (c *Client) DryRun(ctx context.Context, config []byte) error {
	_, err := c.machine.ApplyConfiguration(ctx, &machine.ApplyConfigurationRequest{Data: config, Mode: Auto, DryRun: true})
	if status.Code(err) == codes.InvalidArgument {
		return c.refusalOf(config, err)
	}
	return verdict(err)
}

// refusalOf words why a machine refused a config. Talos's validation quotes values.
func (c *Client) refusalOf(config []byte, err error) error {
	return &RejectedError{Reason: c.quoterFor(&cluster.Config{Data: config})(withoutValues(Explain(err)))}
}

// Reboot starts a reboot. It does not drain.
func (c *Client) Reboot(ctx context.Context) error {
	request := &machine.RebootRequest{}
	if c.powerCycle {
		request.Mode = machine.RebootRequest_POWERCYCLE
	}
	_, err := c.machine.Reboot(ctx, request)
	return verdict(err)
}

// Reset starts wiping STATE and EPHEMERAL, after which the machine boots into
// maintenance mode. Naming the two keeps the installation and every data disk;
// an empty request would wipe the whole system disk and power off. A graceful
// reset also leaves cluster discovery, but needs a working cluster.
func (c *Client) Reset(ctx context.Context, graceful bool) error {
	return c.wipe(ctx, &machine.ResetRequest{Graceful: graceful, Reboot: true}, constants.StatePartitionLabel, constants.EphemeralPartitionLabel)
}

// ResetAndPowerOff is Reset for a machine that must not boot again.
func (c *Client) ResetAndPowerOff(ctx context.Context, graceful bool) error {
	return c.wipe(ctx, &machine.ResetRequest{Graceful: graceful}, constants.StatePartitionLabel, constants.EphemeralPartitionLabel)
}

// WipeSystemDisk starts wiping the disk that Talos is on, and the one that holds
// EPHEMERAL if that is another. The machine then boots whatever else it can.
func (c *Client) WipeSystemDisk(ctx context.Context, graceful bool) error {
	_, err := c.machine.Reset(ctx, &machine.ResetRequest{Graceful: graceful, Reboot: true, Mode: machine.ResetRequest_SYSTEM_DISK})
	return verdict(err)
}

// WipeEtcd starts wiping EPHEMERAL. The machine then reboots with its config and
// its identity.
func (c *Client) WipeEtcd(ctx context.Context) error {
	return c.wipe(ctx, &machine.ResetRequest{Reboot: true}, constants.EphemeralPartitionLabel)
}

func (c *Client) wipe(ctx context.Context, request *machine.ResetRequest, partitions ...string) error {
	if err := each(ctx, c, func(volume *block.VolumeStatus) {
		if id := volume.Metadata().ID(); slices.Contains(cluster.PartsOfEphemeral, id) && volume.TypedSpec().Location != "" {
			partitions = append(partitions, id)
		}
	}); err != nil {
		return verdict(err)
	}
	request.Mode = machine.ResetRequest_SYSTEM_DISK
	for _, label := range partitions {
		request.SystemPartitionsToWipe = append(request.SystemPartitionsToWipe, &machine.ResetPartitionSpec{Label: label, Wipe: true})
	}
	_, err := c.machine.Reset(ctx, request)
	return verdict(err)
}
