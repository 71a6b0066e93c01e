package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/api/storage"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const memoryKiB = 8 << 20

// machineAPI is Talos's MachineService. The api_*.go files hold its methods.
type machineAPI struct {
	machine.UnimplementedMachineServiceServer
	*boot
}

type storageAPI struct {
	storage.UnimplementedStorageServiceServer
	*boot
}

// requireControlPlane takes the lock.
func (b *boot) requireControlPlane(api string) error {
	if read(b.m.sim, func() bool { return b.controlPlane }) {
		return nil
	}
	return status.Errorf(codes.Unimplemented, "%s is only available on control plane nodes", api)
}

func (a machineAPI) Version(context.Context, *emptypb.Empty) (*machine.VersionResponse, error) {
	version := &machine.Version{
		Version:  &machine.VersionInfo{Tag: a.image.version.tag, Sha: "simulated", Os: "linux", Arch: a.hardware.Arch},
		Platform: &machine.PlatformInfo{Name: a.image.platform, Mode: a.modeName()},
	}
	if read(a.m.sim, func() bool { return a.config != nil }) {
		version.Features = &machine.FeaturesInfo{Rbac: true}
	}
	return &machine.VersionResponse{Messages: []*machine.Version{version}}, nil
}

func (a machineAPI) Hostname(context.Context, *emptypb.Empty) (*machine.HostnameResponse, error) {
	return &machine.HostnameResponse{Messages: []*machine.Hostname{{Hostname: a.m.Status().Hostname}}}, nil
}

func (machineAPI) Memory(context.Context, *emptypb.Empty) (*machine.MemoryResponse, error) {
	info := &machine.MemInfo{Memtotal: memoryKiB, Memfree: memoryKiB / 2, Memavailable: memoryKiB / 2}
	return &machine.MemoryResponse{Messages: []*machine.Memory{{Meminfo: info}}}, nil
}

func (a machineAPI) ServiceList(context.Context, *emptypb.Empty) (*machine.ServiceListResponse, error) {
	return read(a.m.sim, func() *machine.ServiceListResponse {
		list := &machine.ServiceList{}
		for _, id := range slices.Sorted(maps.Keys(a.services)) {
			s := a.services[id]
			list.Services = append(list.Services, &machine.ServiceInfo{
				Id: id, State: s.state, Health: s.health, Events: &machine.ServiceEvents{Events: slices.Clone(s.events)},
			})
		}
		return &machine.ServiceListResponse{Messages: []*machine.ServiceList{list}}
	}), nil
}

func (a machineAPI) ServiceRestart(_ context.Context, request *machine.ServiceRestartRequest) (*machine.ServiceRestartResponse, error) {
	if request.GetId() != serviceKubelet {
		return nil, fmt.Errorf("service %q doesn't support restart operation via API", request.GetId())
	}
	a.update(func() { a.kubeletRestarts++ })
	return &machine.ServiceRestartResponse{Messages: []*machine.ServiceRestart{{Resp: `Service "kubelet" restarted`}}}, nil
}

func (a storageAPI) Disks(context.Context, *emptypb.Empty) (*storage.DisksResponse, error) {
	list, system := &storage.Disks{}, a.m.Status().SystemDisk

	for _, disk := range a.hardware.Disks {
		kind := storage.Disk_SSD
		if disk.CDROM {
			kind = storage.Disk_CD
		} else if disk.Transport == "nvme" {
			kind = storage.Disk_NVME
		}
		list.Disks = append(list.Disks, &storage.Disk{
			DeviceName: disk.path(), Size: disk.Size, Model: disk.Model, Serial: disk.Serial, Type: kind,
			Readonly: !disk.writable(), SystemDisk: disk.path() == system,
		})
	}
	return &storage.DisksResponse{Messages: []*storage.Disks{list}}, nil
}
