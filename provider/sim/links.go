package sim

import (
	"encoding/hex"
	"net"
	"slices"
	"strconv"
	"strings"

	networkpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/network"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/proto"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
)

// links are the machine's physical ones. A cloud boots Talos with net.ifnames=0,
// and on metal the kernel's name says where the card sits.
func (b *boot) links() []*network.LinkStatus {
	names := []string{"eth0", "eth1"}
	if b.image.platform == platformMetal {
		names = []string{"enp0s3", "enp0s8"}
	}
	// With no public link, the private one is the first.
	if b.m.hardware.PrivateNetwork == "" || b.hardware.BehindNAT {
		names = names[:1]
	}
	var links []*network.LinkStatus
	for i, name := range names {
		mac := nethelpers.HardwareAddr(slices.Clone(b.hardware.mac))
		mac[0] += byte(i) * 0x84
		link := network.NewLinkStatus(network.NamespaceName, name)
		*link.TypedSpec() = network.LinkStatusSpec{
			Index: uint32(i + 2), Type: nethelpers.LinkEther, HardwareAddr: mac, PermanentAddr: mac, MTU: 1500, Driver: "virtio_net",
			AltNames: []string{"enx" + hex.EncodeToString(mac)}, LinkState: true, OperationalState: nethelpers.OperStateUp,
		}
		links = append(links, link)
	}
	if b.config != nil {
		for _, alias := range b.config.NetworkLinkAliasConfigs() {
			giveAlias(links, alias)
		}
	}
	return links
}

// giveAlias skips a plain name whose selector finds several links.
func giveAlias(links []*network.LinkStatus, alias config.NetworkLinkAliasConfig) {
	selected := slices.DeleteFunc(slices.Clone(links), func(link *network.LinkStatus) bool {
		var spec networkpb.LinkStatusSpec
		if proto.ResourceSpecToProto(link, &spec) != nil {
			return true
		}
		matches, _ := alias.LinkSelector().EvalBool(celenv.LinkLocator(), map[string]any{"link": &spec})
		return !matches
	})
	if len(selected) > 1 && !alias.IsPatternAlias() {
		return
	}
	for i, link := range slices.DeleteFunc(selected, func(link *network.LinkStatus) bool { return link.TypedSpec().Alias != "" }) {
		link.TypedSpec().Alias = strings.Replace(alias.Name(), "%d", strconv.Itoa(i), 1)
	}
}

func namesOf(link *network.LinkStatus) []string { return slices.Collect(network.AllLinkNames(link)) }

// configures reports whether an entry of machine.network.interfaces is about a link.
func configures(device config.Device, link *network.LinkStatus) bool {
	selector := device.Selector()
	if selector == nil {
		return slices.Contains(namesOf(link), device.Interface())
	}
	mac := selector.HardwareAddress() + selector.PermanentAddress()
	return mac == "" || strings.Contains(mac, "*") || strings.Contains(mac, net.HardwareAddr(link.TypedSpec().HardwareAddr).String())
}

// hasLinkForVIP is false if the shared address is put on a link that is not there.
func (b *boot) hasLinkForVIP() bool {
	links := b.links()
	for _, shared := range b.config.NetworkVirtualIPConfigs() {
		return slices.ContainsFunc(links, func(link *network.LinkStatus) bool { return slices.Contains(namesOf(link), shared.Link()) }) ||
			slices.ContainsFunc(b.config.NetworkCommonLinkConfigs(), func(link config.NetworkCommonLinkConfig) bool {
				_, physical := link.(config.NetworkPhysicalLinkConfig)
				return !physical && link.Name() == shared.Link()
			})
	}
	return slices.ContainsFunc(b.config.Machine().Network().Devices(), func(device config.Device) bool {
		return device.VIPConfig() != nil && (device.Bond() != nil || device.Bridge() != nil ||
			slices.ContainsFunc(links, func(link *network.LinkStatus) bool { return configures(device, link) }))
	})
}
