package sim

import (
	"net/netip"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config/config"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// This file holds what a fake cloud needs of the machines that are its servers.

// Plug replaces the machine's PrivateNetwork and ExtraAddresses, even while it runs.
func (m *Machine) Plug(network string, addresses ...netip.Addr) {
	m.update(func() {
		m.hardware.PrivateNetwork, m.hardware.extra = network, slices.Clone(addresses)
		m.hardware.ExtraAddresses = addressTexts(addresses)
	})
}

// Shield puts a firewall before the machine's Address. A client's new connection
// goes unanswered unless admits, which must take no lock, allows its port.
func (m *Machine) Shield(admits func(port uint16) bool) {
	public := read(m.sim, func() netip.Addr { return m.hardware.lease })
	m.host.Drop(func(to netip.AddrPort) bool { return to.Addr() == public && !admits(to.Port()) })
}

// Sessions returns the Kubernetes of each cluster whose API works now.
func (s *Simulator) Sessions() []*kube.Session {
	return read(s, func() (sessions []*kube.Session) {
		for _, c := range s.clusters {
			if c.session != nil {
				sessions = append(sessions, c.session)
			}
		}
		return sessions
	})
}

// extraAddresses are those that the machine takes up. A private network's need
// DHCP on the second link, or a static address of the config's own.
func (b *boot) extraAddresses() []netip.Addr {
	if b.m.hardware.PrivateNetwork == "" || b.config == nil || b.privateLinkIsUp() {
		return b.m.hardware.extra
	}
	return nil
}

func (b *boot) privateLinkIsUp() bool {
	links := b.links()
	names := namesOf(links[len(links)-1])

	for _, device := range b.config.Machine().Network().Devices() {
		if slices.Contains(names, device.Interface()) {
			return !device.Ignore() && (device.DHCP() || len(device.Addresses()) > 0)
		}
	}
	return b.config.RunDefaultDHCPOperators() ||
		slices.ContainsFunc(b.config.NetworkDHCPv4Configs(), func(client config.NetworkDHCPv4Config) bool {
			return slices.Contains(names, client.Name())
		}) ||
		slices.ContainsFunc(b.config.NetworkCommonLinkConfigs(), func(link config.NetworkCommonLinkConfig) bool {
			return slices.Contains(names, link.Name()) && len(link.Addresses()) > 0
		})
}

// onOwnNetwork turns a neighbour's private address, which a machine of another
// network may have too, into one that only the neighbour has. It takes the lock.
func (b *boot) onOwnNetwork(host string) string {
	address, err := netip.ParseAddr(host)
	if err != nil || address.IsLoopback() {
		return host
	}
	return read(b.m.sim, func() string {
		network := b.m.hardware.PrivateNetwork
		for _, m := range b.m.sim.machines {
			if network != "" && m.hardware.PrivateNetwork == network && m.boot != nil && m.boot.answersOn(address) {
				return m.hardware.lease.String()
			}
		}
		return host
	})
}

// ServesKubernetes reports whether the machine's API server port answers.
func (m *Machine) ServesKubernetes() bool {
	return read(m.sim, func() bool { return m.boot != nil && m.boot.online() && m.boot.kubeAPI != nil })
}

// JudgeDeletion records the violations of a client that is about to destroy the
// machine through its cloud, which to the cluster is a reset with no warning.
func (m *Machine) JudgeDeletion() {
	b := read(m.sim, func() *boot { return m.boot })
	if b == nil {
		return
	}
	cause := disruption{verb: "deleted", wipes: true}
	b.judgeDrain(b.ctx, cause)
	b.update(func() { b.judgeQuorum(cause) })
}
