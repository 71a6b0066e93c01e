package sim

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/extensions"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	talcluster "github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	taletcd "github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	talhardware "github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	taltime "github.com/siderolabs/talos/pkg/machinery/resources/time"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
)

// resourceList collects a machine's COSI resources.
type resourceList []resource.Resource

// add appends a new typed resource with the given spec.
func add[S any](list *resourceList, r interface {
	resource.Resource
	TypedSpec() *S
}, spec S,
) {
	*r.TypedSpec() = spec
	*list = append(*list, r)
}

// publish derives every resource from the state. The store finds what changed.
func (b *boot) publish() {
	var list resourceList

	b.listHardware(&list)
	b.listImage(&list)
	b.listNetwork(&list)
	b.listRuntime(&list)
	b.listConfig(&list)
	b.listSecrets(&list)
	b.listPeers(&list)
	b.listKubernetes(&list)

	if err := b.store.Publish(list); err != nil {
		b.m.sim.addProblem(err)
	}
}

func (b *boot) listHardware(list *resourceList) {
	add(list, talhardware.NewSystemInformation(talhardware.SystemInformationID), talhardware.SystemInformationSpec{
		Manufacturer: "talos-sim", ProductName: "Simulated machine", UUID: b.hardware.UUID,
	})

	for _, disk := range b.hardware.Disks {
		spec := block.DiskSpec{
			DevPath: disk.path(), Transport: disk.Transport, Model: disk.Model, Serial: disk.Serial,
			Readonly: disk.ReadOnly, CDROM: disk.CDROM, IOSize: 512, SectorSize: 512,
		}
		spec.SetSize(disk.Size)
		add(list, block.NewDisk(block.NamespaceName, disk.Name), spec)

		if disk.path() != b.m.disk.device {
			continue
		}
		add(list, block.NewSystemDisk(block.NamespaceName, block.SystemDiskID), block.SystemDiskSpec{DiskID: disk.Name, DevPath: disk.path()})
		b.listVolumes(list, disk)
	}
}

func (b *boot) listImage(list *resourceList) {
	add(list, runtime.NewVersion(), runtime.VersionSpec{Name: "Talos", Version: b.image.version.tag})
	add(list, runtime.NewPlatformMetadataSpec(runtime.NamespaceName, runtime.PlatformMetadataID), runtime.PlatformMetadataSpec{
		Platform: b.image.platform, Hostname: b.hardware.Hostname, ProviderID: b.hardware.ProviderID,
	})
	add(list, runtime.NewSecurityStateSpec(runtime.NamespaceName), runtime.SecurityStateSpec{
		SecureBoot: b.hardware.SecureBoot, BootedWithUKI: b.hardware.SecureBoot,
	})

	if b.image.schematic == "" {
		return
	}
	names, _ := b.m.sim.factory.Extensions(b.image.schematic)
	for i, name := range names {
		add(list, runtime.NewExtensionStatus(runtime.NamespaceName, strconv.Itoa(i)), extensions.Layer{
			Image: fmt.Sprintf("%d.sqsh", i), Metadata: extensions.Metadata{Name: path.Base(name), Version: b.image.version.tag},
		})
	}
	add(list, runtime.NewExtensionStatus(runtime.NamespaceName, strconv.Itoa(len(names))), extensions.Layer{
		Image: fmt.Sprintf("%d.sqsh", len(names)), Metadata: extensions.Metadata{Name: "schematic", Version: b.image.schematic},
	})
}

func (b *boot) listNetwork(list *resourceList) {
	links := b.links()
	linkName := links[0].Metadata().ID()
	add(list, network.NewHardwareAddr(network.NamespaceName, network.FirstHardwareAddr), network.HardwareAddrSpec{Name: linkName, HardwareAddr: links[0].TypedSpec().HardwareAddr})
	for _, link := range links {
		*list = append(*list, link)
	}
	add(list, network.NewHostnameStatus(network.NamespaceName, network.HostnameID), network.HostnameStatusSpec{
		Hostname: b.m.hostname, Domainname: b.domain,
	})

	for _, prefix := range prefixes(b.addresses()) {
		family := nethelpers.FamilyInet4
		if prefix.Addr().Is6() {
			family = nethelpers.FamilyInet6
		}
		add(list, network.NewAddressStatus(network.NamespaceName, network.AddressID(linkName, prefix)), network.AddressStatusSpec{
			Address: prefix, LinkIndex: 2, LinkName: linkName, Family: family,
		})
	}

	own := b.network.own
	add(list, network.NewNodeAddress(network.NamespaceName, network.NodeAddressDefaultID), network.NodeAddressSpec{
		Addresses: prefixes(own[:min(1, len(own))]),
	})
	for id, addresses := range map[string][]netip.Addr{
		network.NodeAddressCurrentID: b.addresses(), network.NodeAddressRoutedID: b.addresses(), network.NodeAddressAccumulativeID: b.everHeld,
	} {
		spec := network.NodeAddressSpec{Addresses: prefixes(addresses)}
		add(list, network.NewNodeAddress(network.NamespaceName, id), spec)
		if b.config != nil {
			add(list, network.NewNodeAddress(network.NamespaceName, network.FilteredNodeAddressID(id, k8s.NodeAddressFilterNoK8s)), spec)
		}
	}
}

func prefixes(addresses []netip.Addr) []netip.Prefix {
	var list []netip.Prefix
	for _, address := range slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare) {
		list = append(list, netip.PrefixFrom(address, min(address.BitLen()-8, 64)))
	}
	return list
}

func (b *boot) listRuntime(list *resourceList) {
	unmet := b.unmetConditions()
	add(list, runtime.NewMachineStatus(), runtime.MachineStatusSpec{
		Stage: b.stage, Status: runtime.MachineStatusStatus{Ready: len(unmet) == 0, UnmetConditions: unmet},
	})
	add(list, taltime.NewStatus(), taltime.StatusSpec{Synced: !b.m.faults[TimeUnsynced]})

	// A service has a resource only while it runs.
	for id, s := range b.services {
		if s.state == stateRunning {
			add(list, v1alpha1.NewService(id), v1alpha1.ServiceSpec{Running: true, Healthy: s.health.GetHealthy(), Unknown: s.health.GetUnknown()})
		}
	}
	if b.member != nil && b.healthy(serviceEtcd) {
		add(list, taletcd.NewMember(taletcd.NamespaceName, taletcd.LocalMemberID), taletcd.MemberSpec{MemberID: taletcd.FormatMemberID(b.member.ID())})
	}
}

func (b *boot) listConfig(list *resourceList) {
	machineType := config.NewMachineType()
	*list = append(*list, machineType)

	if b.persisted != nil {
		*list = append(*list, config.NewMachineConfigWithID(b.persisted.Provider, config.PersistentID))
	}
	if b.config == nil {
		return
	}
	machineType.SetMachineType(b.config.Machine().Type())
	*list = append(*list, config.NewMachineConfig(b.config.Provider))

	add(list, talcluster.NewInfo(), talcluster.InfoSpec{ClusterID: b.config.Cluster().ID(), ClusterName: b.config.Cluster().Name()})
	if b.identified {
		add(list, talcluster.NewIdentity(talcluster.NamespaceName, talcluster.LocalIdentity), talcluster.IdentitySpec{NodeID: b.m.disk.identity})
	}
}

// listPeers waits for a client to ask, since it grows with the square of the
// cluster. Each request refreshes it.
func (b *boot) listPeers(list *resourceList) {
	if !b.listsPeers || b.config == nil {
		return
	}
	for _, m := range b.m.sim.machines {
		if peer := m.boot; peer != nil && peer.config != nil && b.discovers(peer) {
			add(list, talcluster.NewMember(talcluster.NamespaceName, peer.nodeName()), talcluster.MemberSpec{
				NodeID: m.disk.identity, Addresses: peer.network.own, Hostname: peer.fqdn(),
				MachineType: peer.config.Machine().Type(), OperatingSystem: "Talos (" + peer.image.version.tag + ")",
			})
		}
	}
}
