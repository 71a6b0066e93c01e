package talos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var systemImages = &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: common.ContainerdNamespace_NS_SYSTEM}

// Upgrade installs an image and reboots into it, on a Talos with no lifecycle
// API. It does not check etcd: the caller has.
func (c *Client) Upgrade(ctx context.Context, image string) error {
	// Force skips Talos's own etcd check, which refuses every cluster of two
	// members and every upgrade that would repair a broken one.
	request := &machine.UpgradeRequest{Image: image, Force: true, Preserve: true}
	if c.powerCycle {
		request.RebootMode = machine.UpgradeRequest_POWERCYCLE
	}
	//nolint:staticcheck // Talos 1.12 has no other.
	_, err := c.machine.Upgrade(ctx, request)
	return final(ctx, err, "the upgrade was refused")
}

// Install makes a pulled image the one that the machine boots next. It must read
// the installer's exit code, since the stream ends with OK whatever that is.
func (c *Client) Install(ctx context.Context, image string) error {
	stream, err := machine.NewLifecycleServiceClient(c.route).Upgrade(ctx, &machine.LifecycleServiceUpgradeRequest{
		Containerd: systemImages, Source: &machine.InstallArtifactsSource{ImageName: image},
	})
	var lastLine string
	for err == nil {
		var reply *machine.LifecycleServiceUpgradeResponse
		reply, err = stream.Recv()
		switch progress := reply.GetProgress().GetResponse().(type) {
		case *machine.LifecycleServiceInstallProgress_Message:
			// The lines that follow a complaint about keys quote the config.
			if strings.TrimSpace(progress.Message) != "" && !strings.Contains(lastLine, unknownKeys) {
				lastLine = progress.Message
			}
		case *machine.LifecycleServiceInstallProgress_ExitCode:
			if progress.ExitCode == 0 {
				return nil
			}
			return &RejectedError{Reason: fmt.Sprintf("the installer exited with code %d: %s", progress.ExitCode, withoutValues(lastLine))}
		}
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the installer's output ended without an exit code")
	}
	return final(ctx, err, "the upgrade was refused")
}

// final makes every error a *RejectedError, but for those of a lost connection
// or of a machine that is busy.
func final(ctx context.Context, err error, what string) error {
	switch code := status.Code(err); {
	case err == nil, ctx.Err() != nil, code == codes.Unavailable, code == codes.FailedPrecondition:
		return err
	}
	return &RejectedError{Reason: what + ": " + Explain(err)}
}
