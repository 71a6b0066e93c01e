package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// These calls answer at once. An OK says only that a sequence was asked for.

func (a machineAPI) Reboot(_ context.Context, request *machine.RebootRequest) (*machine.RebootResponse, error) {
	reply := &machine.Reboot{}
	a.update(func() { reply.ActorId = a.beginReboot(politely, request.GetMode() == machine.RebootRequest_DEFAULT) })
	return &machine.RebootResponse{Messages: []*machine.Reboot{reply}}, nil
}

func (b *boot) beginReboot(urgency urgency, kexec bool) string {
	return b.begin(sequenceReboot, urgency, func(ctx context.Context, _ *sequence) error {
		return b.shutDown(ctx, ending{cause: disruption{verb: "rebooted"}, reboot: true, kexec: kexec})
	})
}

func (a machineAPI) Shutdown(_ context.Context, request *machine.ShutdownRequest) (*machine.ShutdownResponse, error) {
	reply := &machine.Shutdown{}
	a.update(func() {
		reply.ActorId = a.begin(sequenceShutdown, byForce, func(ctx context.Context, _ *sequence) error {
			if !request.GetForce() {
				_ = a.drain(ctx) // a failed shutdown powers off all the same
			}
			return a.shutDown(ctx, ending{cause: disruption{verb: "shut down", talosDrained: !request.GetForce()}})
		})
	})
	return &machine.ShutdownResponse{Messages: []*machine.Shutdown{reply}}, nil
}

func (a machineAPI) Reset(_ context.Context, request *machine.ResetRequest) (*machine.ResetResponse, error) {
	wipe, err := a.planWipe(request, a.m.Status().SystemDisk)
	if err != nil {
		return nil, err
	}

	reply := &machine.Reset{}
	a.update(func() {
		reply.ActorId = a.begin(sequenceReset, politely, func(ctx context.Context, _ *sequence) error {
			if request.GetGraceful() {
				_ = a.drain(ctx)
				// A failure here reboots the machine with nothing wiped.
				if read(a.m.sim, func() bool { return a.m.disk.etcd != nil }) {
					if err := a.leaveEtcd(ctx); err != nil {
						return fmt.Errorf("task leaveEtcd: failed: %w", err)
					}
				}
			}
			cause := disruption{verb: "reset", talosDrained: request.GetGraceful(), wipes: true}
			return a.shutDown(ctx, ending{cause: cause, reboot: request.GetReboot(), wipe: &wipe})
		})
	})
	return &machine.ResetResponse{Messages: []*machine.Reset{reply}}, nil
}

// planWipe reads a reset's scope. With no partition listed, that is the whole
// system disk.
func (b *boot) planWipe(request *machine.ResetRequest, systemDisk string) (Wipe, error) {
	listed, mode := request.GetSystemPartitionsToWipe(), request.GetMode()
	wipe := Wipe{
		Partitions: partitionsToWipe(request), UserDisks: request.GetUserDisksToWipe(),
		SystemDisk: len(listed) == 0 && mode != machine.ResetRequest_USER_DISKS,
	}

	if len(wipe.UserDisks) > 0 && mode == machine.ResetRequest_SYSTEM_DISK {
		return wipe, errors.New("reset failed: invalid input, wipe mode SYSTEM_DISK doesn't support UserDisksToWipe parameter")
	}
	for _, device := range wipe.UserDisks {
		switch disk := find(b.hardware.Disks, func(d Disk) bool { return d.path() == device }); {
		case disk.Name == "":
			return wipe, fmt.Errorf("reset user disk failed: device %s wasn't found", device)
		case !disk.writable():
			return wipe, fmt.Errorf("reset user disk failed: device %s is readonly", device)
		case device == systemDisk:
			return wipe, fmt.Errorf("reset user disk failed: device %s is the system disk", device)
		}
	}

	if len(listed) > 0 && mode == machine.ResetRequest_USER_DISKS {
		return wipe, errors.New("reset failed: invalid input, wipe mode USER_DISKS doesn't support SystemPartitionsToWipe parameter")
	}
	for _, partition := range listed {
		if !slices.Contains(systemVolumes, partition.GetLabel()) && !b.canWipe(partition.GetLabel(), wipe.Partitions) {
			return wipe, fmt.Errorf("failed to get volume status with label %q: resource doesn't exist", partition.GetLabel())
		}
		if systemDisk == "" {
			return wipe, fmt.Errorf("failed to reset: volume %q is not located", partition.GetLabel())
		}
	}
	return wipe, nil
}

var systemVolumes = []string{constants.MetaPartitionLabel, constants.StatePartitionLabel, constants.EphemeralPartitionLabel}

func partitionsToWipe(request *machine.ResetRequest) []string {
	var labels []string
	for _, partition := range request.GetSystemPartitionsToWipe() {
		if partition.GetWipe() {
			labels = append(labels, partition.GetLabel())
		}
	}
	return labels
}
