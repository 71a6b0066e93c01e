package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The services that Talos 1.13 added.
type (
	imageAPI struct {
		machine.UnimplementedImageServiceServer
		*boot
	}
	lifecycleAPI struct {
		machine.UnimplementedLifecycleServiceServer
		*boot
	}
)

func (a machineAPI) ImagePull(ctx context.Context, request *machine.ImagePullRequest) (*machine.ImagePullResponse, error) {
	return &machine.ImagePullResponse{Messages: []*machine.ImagePull{{}}}, a.pull(ctx, request.GetReference())
}

func (a imageAPI) Pull(request *machine.ImageServicePullRequest, stream grpc.ServerStreamingServer[machine.ImageServicePullResponse]) error {
	if err := a.pull(stream.Context(), request.GetImageRef()); err != nil {
		return err
	}
	return stream.Send(&machine.ImageServicePullResponse{Response: &machine.ImageServicePullResponse_Name{Name: request.GetImageRef()}})
}

func (b *boot) pull(ctx context.Context, reference string) error {
	if !sleep(ctx, b.delays.ImagePull) {
		return ctx.Err()
	}
	if read(b.m.sim, func() bool { return b.m.faults[ImagePullFails] }) {
		return status.Errorf(codes.NotFound, "error pulling image: failed to pull image %q: not found", reference)
	}
	if strings.Contains(reference, "installer") {
		if _, err := b.pullInstaller(reference); err != nil {
			return status.Errorf(codes.NotFound, "error pulling image: %s", err)
		}
	}
	b.update(func() { b.pulled[reference] = true })
	return nil
}

// Upgrade is the legacy call, which pulls, checks etcd, drains and reboots.
func (a machineAPI) Upgrade(ctx context.Context, request *machine.UpgradeRequest) (*machine.UpgradeResponse, error) {
	if a.m.Status().SystemDisk == "" {
		return nil, status.Error(codes.FailedPrecondition, "Talos is not installed")
	}
	next, err := a.pullInstaller(request.GetImage())
	if err == nil {
		err = a.pull(ctx, request.GetImage())
	}
	if err != nil {
		return nil, fmt.Errorf("error validating installer image %q: %s", request.GetImage(), status.Convert(err).Message())
	}

	if a.requireControlPlane("upgrade") == nil && !request.GetForce() && !request.GetPreserve() {
		if err := a.checkEtcdForUpgrade(ctx); err != nil {
			return nil, fmt.Errorf("error validating etcd for upgrade: %w", err)
		}
	}

	reply := &machine.Upgrade{Ack: "Upgrade request received"}
	a.update(func() {
		if request.GetStage() {
			a.m.disk.staged = &next
			reply.ActorId = a.begin(sequenceStageUpgrade, politely, func(ctx context.Context, _ *sequence) error {
				return a.shutDown(ctx, ending{cause: disruption{verb: "upgraded"}, reboot: true})
			})
			return
		}
		reply.ActorId = a.begin(sequenceUpgrade, politely, func(ctx context.Context, _ *sequence) error {
			if err := a.drain(ctx); err != nil {
				return err
			}
			if err := a.stopServices(ctx, disruption{verb: "upgraded", talosDrained: true}); err != nil {
				return err
			}
			return a.installUpgradeAndReboot(ctx, next)
		})
	})
	return &machine.UpgradeResponse{Messages: []*machine.Upgrade{reply}}, nil
}

func (b *boot) checkEtcdForUpgrade(ctx context.Context) error {
	client, c, err := b.anyEtcd(ctx, 0)
	if err != nil {
		return err
	}
	list, err := client.MemberList(ctx)
	if err != nil {
		return err
	}
	if len(list.Members) == 2 {
		return errors.New("etcd member count(2) is insufficient to maintain quorum if upgrade commences")
	}

	for _, member := range list.Members {
		if member.GetName() == "" {
			return fmt.Errorf("etcd member %016x is not started, all members must be running to perform an upgrade", member.GetID())
		}
		if read(b.m.sim, func() bool { return c.voter(member.GetID()) == nil }) {
			return fmt.Errorf("etcd member %016x is not healthy; all members must be healthy to perform an upgrade", member.GetID())
		}
	}
	return nil
}

// Upgrade only runs the installer: no pull, etcd check, drain or reboot. A
// failure of the installer is an exit code in a stream that ends well.
func (a lifecycleAPI) Upgrade(request *machine.LifecycleServiceUpgradeRequest, stream grpc.ServerStreamingServer[machine.LifecycleServiceUpgradeResponse]) error {
	if !a.upgrading.TryLock() {
		return status.Error(codes.FailedPrecondition, "another installation/upgrade is already in progress")
	}
	defer a.upgrading.Unlock()

	reference := request.GetSource().GetImageName()
	switch {
	case a.m.Status().SystemDisk == "":
		return status.Error(codes.FailedPrecondition, "machine is not installed")
	case reference == "":
		return status.Error(codes.InvalidArgument, "installer image name is required")
	case !read(a.m.sim, func() bool { return a.pulled[reference] }):
		return status.Errorf(codes.Internal, "upgrade failed: installer image %q not found in containerd store", reference)
	}

	next, err := a.pullInstaller(reference)
	if err == nil {
		err = a.runInstaller(stream.Context(), next)
	}
	message, exitCode := "installation of "+next.version.tag+" complete", int32(0)
	if err != nil {
		message, exitCode = "Error: "+err.Error(), 1
	}

	for _, progress := range []*machine.LifecycleServiceInstallProgress{
		{Response: &machine.LifecycleServiceInstallProgress_Message{Message: message}},
		{Response: &machine.LifecycleServiceInstallProgress_ExitCode{ExitCode: exitCode}},
	} {
		if err := stream.Send(&machine.LifecycleServiceUpgradeResponse{Progress: progress}); err != nil {
			return err
		}
	}
	return nil
}

func (b *boot) runInstaller(ctx context.Context, next image) error {
	if !sleep(ctx, b.delays.Install) {
		return ctx.Err()
	}
	if host := b.image.version; host.minor > next.version.minor+1 {
		return fmt.Errorf("host version %s is too new to downgrade to Talos %s", host.tag[1:], next.version.tag[1:])
	}
	if read(b.m.sim, func() bool { return b.m.faults[UpgradeFails] }) {
		return errors.New("failed to install bootloader: input/output error")
	}

	b.update(func() {
		if b.upgraded { // the running version stays the fallback
			b.m.disk.image = b.image
		}
		b.m.disk.upgradeTo(next)
		b.upgraded = true
	})
	return nil
}

func (b *boot) installUpgradeAndReboot(ctx context.Context, next image) error {
	if err := b.runInstaller(ctx, next); err != nil {
		return err
	}
	b.update(func() { b.setStage(runtime.MachineStageRebooting) })
	return b.shutDown(ctx, ending{reboot: true})
}

func (a machineAPI) Rollback(context.Context, *machine.RollbackRequest) (*machine.RollbackResponse, error) {
	err := errors.New("cannot rollback to previous installation: no fallback entry")
	a.update(func() {
		if a.m.disk.previous != nil {
			a.m.disk.revert()
			a.beginReboot(byForce)
			err = nil
		}
	})
	return &machine.RollbackResponse{Messages: []*machine.Rollback{{}}}, err
}
