package wire

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// Host is one machine's presence on the network.
type Host struct {
	network *Network

	// Guarded by network.mu.
	bindings map[netip.AddrPort]*binding
	conns    map[*conn]struct{}
	drops    func(netip.AddrPort) bool
}

// Port is an open port. With no Queue it is silent: it accepts connections and
// never answers, which is as near as loopback gets to dropping packets.
type Port struct {
	Number uint16
	Queue  *Queue
	// Filtered silences only new connections, as a stateful firewall does.
	Filtered bool
}

type binding struct {
	host     *Host
	address  netip.AddrPort
	port     Port
	listener net.Listener // nil unless the address is a loopback one
}

// NewHost returns a host with no open port.
func (n *Network) NewHost() *Host {
	return &Host{network: n, bindings: map[netip.AddrPort]*binding{}, conns: map[*conn]struct{}{}}
}

// Set opens exactly these ports on these addresses. Connections to an address
// that has gone, or to a silent port, go silent; they are reset if it answers
// again. An address that another host has stays with that host.
func (h *Host) Set(addresses []netip.Addr, ports []Port) error {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()

	wanted := map[netip.AddrPort]Port{}
	for _, address := range addresses {
		for _, port := range ports {
			wanted[netip.AddrPortFrom(address, port.Number)] = port
		}
	}

	for address, b := range h.bindings {
		if _, ok := wanted[address]; !ok {
			b.close()
		}
	}
	var errs []error
	for address, port := range wanted {
		errs = append(errs, h.bind(address, port))
	}

	for c := range h.conns {
		port, open := wanted[c.local]
		switch {
		case !slices.Contains(addresses, c.local.Addr()), open && port.Queue == nil:
			c.silent.Store(true)
		case c.silent.Load() && !port.Filtered:
			c.drop()
		}
	}
	return errors.Join(errs...)
}

// Drop silences the new connections that do not come from the simulator itself,
// to the addresses for which drops returns true. drops must take no lock.
func (h *Host) Drop(drops func(netip.AddrPort) bool) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.drops = drops
}

// Silence keeps the ports open, but makes them and all connections silent.
func (h *Host) Silence() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()

	for _, b := range h.bindings {
		b.port.Queue = nil
	}
	for c := range h.conns {
		c.silent.Store(true)
	}
}

// Reset closes every port and connection.
func (h *Host) Reset() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()

	for _, b := range h.bindings {
		b.close()
	}
	for c := range h.conns {
		c.drop()
	}
}

func (h *Host) bind(address netip.AddrPort, port Port) error {
	if b, ok := h.network.bindings[address]; ok {
		if b.host == h {
			b.port = port
		}
		return nil
	}

	b := &binding{host: h, address: address, port: port}
	if address.Addr().IsLoopback() {
		var err error
		if b.listener, err = listenAgain(address); err != nil {
			return err
		}
		go b.accept()
	}
	h.bindings[address], h.network.bindings[address] = b, b
	return nil
}

// listenAgain outwaits a child process that, between fork and exec, still holds
// a copy of the socket that was just closed.
func listenAgain(address netip.AddrPort) (net.Listener, error) {
	for attempt := 0; ; attempt++ {
		listener, err := listen(address)
		if !errors.Is(err, syscall.EADDRINUSE) || attempt == 50 {
			return listener, err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (b *binding) accept() {
	network := b.host.network

	for {
		raw, err := b.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}

		network.mu.Lock()
		if network.bindings[b.address] == b {
			b.admit(raw, FromOutside)
		} else {
			_ = raw.Close()
		}
		network.mu.Unlock()
	}
}

func (b *binding) admit(raw net.Conn, origin Origin) {
	network := b.host.network
	if origin != FromSimulator {
		network.accepted.Add(1)
	}
	if origin == FromOutside && network.proxyOnly {
		_ = raw.Close()
		return
	}

	c := &conn{Conn: raw, host: b.host, local: b.address}
	b.host.conns[c] = struct{}{}
	dropped := origin != FromSimulator && b.host.drops != nil && b.host.drops(b.address)
	if b.port.Queue != nil && !b.port.Filtered && !dropped {
		go b.port.Queue.deliver(c)
		return
	}
	c.silent.Store(true)
	go func() { _, _ = io.Copy(io.Discard, c) }()
}

func (b *binding) close() {
	if b.listener != nil {
		_ = b.listener.Close()
	}
	delete(b.host.bindings, b.address)
	delete(b.host.network.bindings, b.address)
}
