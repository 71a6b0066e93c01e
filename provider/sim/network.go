package sim

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// networkLag lets the reply to an apply out, as a rule, before the addresses change.
const networkLag = 50 * time.Millisecond

// networkState is what a config does to the machine's reachability.
type networkState struct {
	own    []netip.Addr // sorted; those that the machine knows of
	listen []netip.Addr // the same, and the outside of a NAT; the main one first
	// cutOff leaves the ports open but silent. filtered is the ingress firewall
	// blocking new connections to apid.
	cutOff, filtered bool
}

func (n networkState) equal(other networkState) bool {
	return slices.Equal(n.listen, other.listen) && n.cutOff == other.cutOff && n.filtered == other.filtered
}

func (b *boot) online() bool { return !b.network.cutOff }

func (b *boot) answersOn(address netip.Addr) bool {
	return address.IsValid() && (address == b.vip || slices.Contains(b.network.listen, address))
}

func (b *boot) planNetwork() networkState {
	dhcp, static := true, []netip.Addr(nil)
	if b.config != nil {
		dhcp, static = b.linkSettings()
	}

	var plan networkState
	if dhcp || b.image.platform != platformMetal { // a cloud configures the link itself
		plan.listen = append(plan.listen, b.hardware.lease)
	}
	for _, address := range slices.Concat(static, b.extraAddresses()) {
		if !slices.Contains(plan.listen, address) {
			plan.listen = append(plan.listen, address)
		}
	}

	// Static addresses outside loopback belong to no network that exists here.
	stranded := len(b.hardware.extra) == 0 && !slices.ContainsFunc(plan.listen, netip.Addr.IsLoopback)
	if stranded {
		plan.listen = []netip.Addr{b.m.address}
	}
	plan.own = slices.DeleteFunc(slices.SortedFunc(slices.Values(plan.listen), netip.Addr.Compare),
		func(address netip.Addr) bool { return b.hardware.BehindNAT && address == b.hardware.lease })

	if b.config != nil {
		plan.cutOff = stranded || (b.m.badConfig != nil && b.m.badConfig(b.config.submitted))
		plan.filtered = blocks(b.config.NetworkRules(), plan.listen[0], talosPort)
	}
	return plan
}

// linkSettings reads what the config says of the first link. Talos runs DHCP on a link by
// default, but not once the config mentions that link, or has any link document.
func (b *boot) linkSettings() (dhcp bool, static []netip.Addr) {
	dhcp = b.config.RunDefaultDHCPOperators()

	first := b.links()[0]
	names := namesOf(first)

	devices := slices.DeleteFunc(b.config.Machine().Network().Devices(), func(device config.Device) bool {
		return !configures(device, first)
	})
	if len(devices) > 0 {
		dhcp = slices.ContainsFunc(devices, func(device config.Device) bool { return device.DHCP() && !device.Ignore() })
	}
	for _, device := range devices {
		for _, text := range device.Addresses() {
			host, _, _ := strings.Cut(text, "/")
			if address, err := netip.ParseAddr(host); err == nil {
				static = append(static, address)
			}
		}
	}

	for _, client := range b.config.NetworkDHCPv4Configs() {
		dhcp = dhcp || slices.Contains(names, client.Name())
	}
	for _, link := range b.config.NetworkCommonLinkConfigs() {
		if !slices.Contains(names, link.Name()) {
			continue
		}
		if !link.Up().ValueOr(true) {
			return false, nil
		}
		for _, address := range link.Addresses() {
			static = append(static, address.Address().Addr())
		}
	}
	return dhcp, static
}

// blocks takes a client to come from 127.0.0.1, or from the machine's subnet.
func blocks(firewall config.NetworkRuleConfig, neighbour netip.Addr, port uint16) bool {
	covers := func(subnets []netip.Prefix) bool {
		return slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool {
			return subnet.Contains(neighbour) || subnet.Contains(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
		})
	}

	blocked := firewall.DefaultAction() == nethelpers.DefaultActionBlock
	for _, rule := range firewall.Rules() {
		if rule.Protocol() != nethelpers.ProtocolTCP ||
			!slices.ContainsFunc(rule.PortRanges(), func(r [2]uint16) bool { return r[0] <= port && port <= r[1] }) {
			continue
		}
		if covers(rule.Subnets()) && !covers(rule.ExceptSubnets()) {
			return false
		}
		blocked = true
	}
	return blocked
}

func (b *boot) superviseNetwork(ctx context.Context) {
	for b.m.await(ctx, func() bool { return !b.network.equal(b.wantedNetwork) }) && sleep(ctx, networkLag) {
		b.update(func() { b.network = b.wantedNetwork })
	}
}

func (b *boot) openPorts() {
	var ports []wire.Port
	if b.apid != nil {
		ports = append(ports, wire.Port{Number: talosPort, Queue: b.apid, Filtered: b.network.filtered})
	}
	if b.kubeAPI != nil {
		ports = append(ports, *b.kubeAPI)
	}
	if b.etcdClients != nil {
		ports = append(ports, b.etcdPort())
	}
	if b.network.cutOff {
		ports = append(ports, wire.Port{Number: talosPort})
		for i := range ports {
			ports[i].Queue = nil
		}
	}

	b.m.address = b.network.listen[0]
	if i := slices.IndexFunc(b.network.listen, netip.Addr.IsLoopback); i >= 0 {
		b.m.address = b.network.listen[i]
	}
	for _, address := range b.addresses() {
		if !slices.Contains(b.everHeld, address) {
			b.everHeld = append(b.everHeld, address)
		}
	}
	if err := b.m.host.Set(b.withVIP(b.network.listen), ports); err != nil {
		b.m.sim.addProblem(err)
	}
}

// addresses are those that the machine knows itself to have now.
func (b *boot) addresses() []netip.Addr { return b.withVIP(b.network.own) }

func (b *boot) withVIP(addresses []netip.Addr) []netip.Addr {
	if !b.vip.IsValid() {
		return addresses
	}
	return append(slices.Clip(addresses), b.vip)
}

// within returns the addresses that Talos's subnet filters select: each entry
// adds its matches, or with a leading "!" removes them.
func within(addresses []netip.Addr, filters []string) []netip.Addr {
	var selected []netip.Addr
	if len(filters) > 0 && strings.HasPrefix(filters[0], "!") {
		selected = slices.Clone(addresses)
	}

	for _, filter := range filters {
		text, exclude := strings.CutPrefix(filter, "!")
		subnet, _ := netip.ParsePrefix(text)
		matches := func(address netip.Addr) bool { return subnet.Contains(address) || address.String() == text }

		if exclude {
			selected = slices.DeleteFunc(selected, matches)
			continue
		}
		for _, address := range addresses {
			if matches(address) && !slices.Contains(selected, address) {
				selected = append(selected, address)
			}
		}
	}
	return selected
}

// chooseHostname prefers the config's name, then the platform's, then one made
// from the node identity, then one made from the address.
func (b *boot) chooseHostname() {
	var static, stable string
	if b.config != nil && b.config.NetworkHostnameConfig() != nil {
		settings := b.config.NetworkHostnameConfig()
		static = settings.Hostname()
		if settings.AutoHostname() == nethelpers.AutoHostnameKindStable && b.m.disk.identity != "" {
			sum := sha256.Sum256([]byte(b.m.disk.identity))
			digits := fmt.Sprintf("%x", sum[:3])
			stable = "talos-" + digits[:3] + "-" + digits[3:]
		}
	}

	byAddress := "talos-" + strings.NewReplacer(".", "-", ":", "").Replace(b.network.listen[0].String())
	b.m.hostname, b.domain, _ = strings.Cut(cmp.Or(static, b.hardware.Hostname, stable, byAddress), ".")
}

func (b *boot) fqdn() string { return strings.TrimSuffix(b.m.hostname+"."+b.domain, ".") }

func (b *boot) nodeName() string {
	if b.config != nil && b.config.Machine().Kubelet().RegisterWithFQDN() {
		return strings.ToLower(b.fqdn())
	}
	return strings.ToLower(b.m.hostname)
}

func addressTexts(addresses []netip.Addr) []string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	return texts
}
