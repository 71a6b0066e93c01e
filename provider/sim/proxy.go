package sim

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// SOCKSProxyURL and HTTPProxyURL name one loopback proxy, which speaks SOCKS5
// and HTTP CONNECT. It reaches the machines and load balancers on any of their
// addresses, the Image Factory, and what AddName and ForwardThroughProxy add. It
// refuses all else.
func (s *Simulator) SOCKSProxyURL() string { return "socks5://" + s.proxy.Address() }

// HTTPProxyURL is the same proxy as SOCKSProxyURL.
func (s *Simulator) HTTPProxyURL() string { return "http://" + s.proxy.Address() }

// ProxiedConnections counts the connections that the proxy has carried, by the
// "host:port" that was asked for.
func (s *Simulator) ProxiedConnections() map[string]int { return s.proxy.Carried() }

// AddName makes a DNS name, or a foreign IP address, stand for a simulated
// address. The proxy and the machines resolve it; the host's resolver does not.
func (s *Simulator) AddName(name, address string) error {
	parsed, err := netip.ParseAddr(address)
	if err != nil {
		return err
	}
	s.update(func() { s.names[strings.ToLower(name)] = parsed })
	return nil
}

// ForwardThroughProxy makes the proxy carry connections for target, a
// "host:port", to a listener of the caller's on a loopback "ip:port". An empty
// listener undoes it.
func (s *Simulator) ForwardThroughProxy(target, listener string) error {
	return s.proxy.Forward(target, listener)
}

func (s *Simulator) dialForProxy(_ context.Context, target string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	return s.dial(host, uint16(port), wire.FromProxy)
}

// dial connects within the simulated network. It never opens a socket.
func (s *Simulator) dial(host string, port uint16, origin wire.Origin) (net.Conn, error) {
	s.mu.Lock()
	address, ok := s.resolve(host)
	s.mu.Unlock()

	if !ok {
		return nil, fmt.Errorf("dial tcp: lookup %s: no such host", host)
	}
	return s.network.Dial(netip.AddrPortFrom(address, port), origin)
}

// resolve knows the added names, IP addresses and the machines' hostnames.
func (s *Simulator) resolve(host string) (netip.Addr, bool) {
	if address, ok := s.names[strings.ToLower(host)]; ok {
		return address, true
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return address, true
	}
	if m := find(s.machines, func(m *Machine) bool { return m.boot != nil && m.hostname == host }); m != nil {
		return m.address, true
	}
	return netip.Addr{}, false
}
