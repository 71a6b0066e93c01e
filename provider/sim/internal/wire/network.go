// Package wire is the simulator's network. It opens and closes loopback ports
// as machines gain and lose addresses, makes connections go silent, counts
// them, and connects peers in memory, so that an address which is only
// advertised never reaches a socket.
package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc/test/bufconn"
)

// Origin says who opened a connection.
type Origin int

// The origins. Only the simulator's own connections go uncounted.
const (
	FromOutside Origin = iota
	FromProxy
	FromSimulator
)

// Private ports lie below the kernel's ephemeral range, so that no outgoing
// connection takes one while its server restarts.
const (
	firstPrivatePort = 20000
	lastPrivatePort  = 32000
)

// Network connects hosts.
type Network struct {
	private   netip.Addr
	proxyOnly bool
	accepted  atomic.Int64

	mu       sync.Mutex
	bindings map[netip.AddrPort]*binding
	nextPort uint16
}

// NewNetwork returns a network whose private listeners are on the given
// address. With proxyOnly, hosts drop connections from outside.
func NewNetwork(private netip.Addr, proxyOnly bool) *Network {
	return &Network{
		private: private, proxyOnly: proxyOnly,
		bindings: map[netip.AddrPort]*binding{}, nextPort: firstPrivatePort,
	}
}

// Connections counts what hosts have accepted from outside or from the proxy.
func (n *Network) Connections() int { return int(n.accepted.Load()) }

// ListenPrivate opens an uncounted port that has not been handed out before.
func (n *Network) ListenPrivate() (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()

	for n.nextPort < lastPrivatePort {
		n.nextPort++
		listener, err := listen(netip.AddrPortFrom(n.private, n.nextPort))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
	return nil, fmt.Errorf("no free port on %s", n.private)
}

// ReservePrivate is ListenPrivate for a server that opens its own socket.
func (n *Network) ReservePrivate() (string, error) {
	listener, err := n.ListenPrivate()
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// Dial connects to a host in memory.
func (n *Network) Dial(address netip.AddrPort, origin Origin) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()

	b, ok := n.bindings[address]
	if !ok {
		return nil, fmt.Errorf("dial tcp %s: connect: %w", address, syscall.ECONNREFUSED)
	}
	near, far, err := pipe()
	if err != nil {
		return nil, err
	}
	b.admit(far, origin)
	return near, nil
}

// pipe is buffered, as TLS peers may write at the same moment.
func pipe() (near, far net.Conn, err error) {
	listener := bufconn.Listen(16 << 10)
	defer listener.Close()

	accepted := make(chan net.Conn, 1)
	go func() {
		conn, _ := listener.Accept()
		accepted <- conn
	}()
	if near, err = listener.Dial(); err != nil {
		return nil, nil, err
	}
	return near, <-accepted, nil
}

func listen(address netip.AddrPort) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address.String())
}

// Splice copies both ways until either side ends, then closes both.
func Splice(a, b net.Conn) {
	done := make(chan struct{}, 2)
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		done <- struct{}{}
	}
	go pump(a, b)
	go pump(b, a)

	<-done
	_ = a.Close()
	_ = b.Close()
	<-done
}
