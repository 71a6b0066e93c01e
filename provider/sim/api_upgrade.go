package sim

import (
	"context"
	"errors"
	"fmt"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// lifecycleAPI is the service that Talos 1.13 added.
type lifecycleAPI struct {
	machine.UnimplementedLifecycleServiceServer
	*boot
}

// Upgrade is the legacy call, which pulls, checks etcd, drains and reboots.
func (a machineAPI) Upgrade(ctx context.Context, request *machine.UpgradeRequest) (*machine.UpgradeResponse, error) {
	if a.m.Status().SystemDisk == "" {
		return nil, status.Error(codes.FailedPrecondition, "Talos is not installed")
	}
	// The pull calls fill another store, so they do not spare this pull.
	var next image
	err := a.pull(ctx, inSystemContainerd(request.GetImage()), 1, func(int64) {})
	if err == nil {
		next, err = a.installedBy(request.GetImage())
	}
	if err != nil {
		return nil, fmt.Errorf("error validating installer image %q: %s", request.GetImage(), status.Convert(err).Message())
	}

	if a.requireControlPlane("upgrade") == nil && !request.GetForce() && !request.GetPreserve() {
		if err := a.checkEtcdForUpgrade(ctx); err != nil {
			return nil, fmt.Errorf("error validating etcd for upgrade: %w", err)
		}
	}

	reply, kexec := &machine.Upgrade{Ack: "Upgrade request received"}, request.GetRebootMode() == machine.UpgradeRequest_DEFAULT
	a.update(func() {
		next.kernelArgs = a.extraKernelArgs()
		if request.GetStage() {
			a.m.disk.staged = &next
			reply.ActorId = a.begin(sequenceStageUpgrade, politely, func(ctx context.Context, _ *sequence) error {
				return a.shutDown(ctx, ending{cause: disruption{verb: "upgraded"}, reboot: true, kexec: kexec})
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
			return a.installUpgradeAndReboot(ctx, next, kexec)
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
	next, err := a.prepareInstaller(request)
	if err != nil {
		a.upgrading.Unlock()
		return err
	}

	// The installer outlives the stream, and holds the lock until it has ended.
	message, exitCode, ended := "installation of "+next.version.tag+" complete", int32(0), make(chan struct{})
	a.update(func() {
		a.tasks.Go(func() {
			defer close(ended)
			defer a.upgrading.Unlock()
			if err := a.runInstaller(a.ctx, next); err != nil {
				message, exitCode = "Error: "+err.Error(), 1
			}
			a.logUpgradeEnd(exitCode)
		})
	})
	select {
	case <-ended:
	case <-stream.Context().Done():
		return stream.Context().Err()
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

// prepareInstaller checks a request, and works out what it installs.
func (b *boot) prepareInstaller(request *machine.LifecycleServiceUpgradeRequest) (image, error) {
	reference, disk := request.GetSource().GetImageName(), b.m.Status().SystemDisk
	switch {
	case disk == "":
		return image{}, status.Error(codes.FailedPrecondition, "machine is not installed")
	case reference == "":
		return image{}, status.Error(codes.InvalidArgument, "installer image name is required")
	}
	b.logUpgradeStart(reference, disk)
	if !b.holds(storedImage{request.GetContainerd().GetDriver(), request.GetContainerd().GetNamespace(), reference}) {
		return image{}, status.Errorf(codes.Internal, "upgrade failed: installer image %q not found in containerd store", reference)
	}
	next, err := b.installedBy(reference)
	next.kernelArgs = b.preservedKernelArgs()
	return next, err
}

func (a machineAPI) Rollback(context.Context, *machine.RollbackRequest) (*machine.RollbackResponse, error) {
	err := errors.New("cannot rollback to previous installation: no fallback entry")
	a.update(func() {
		if a.m.disk.previous != nil {
			a.m.disk.revert()
			a.beginReboot(byForce, true)
			err = nil
		}
	})
	return &machine.RollbackResponse{Messages: []*machine.Rollback{{}}}, err
}
