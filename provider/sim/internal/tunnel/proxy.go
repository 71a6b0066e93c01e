// Package tunnel is a proxy that speaks SOCKS5 and HTTP CONNECT on one port. It
// resolves no name and dials nothing but loopback listeners that it was given.
package tunnel

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// Dialer connects to a "host:port", or refuses.
type Dialer func(ctx context.Context, target string) (net.Conn, error)

// Proxy is a running proxy.
type Proxy struct {
	address string
	dial    Dialer
	cancel  context.CancelFunc
	done    chan struct{}

	mu       sync.Mutex
	forwards map[string]netip.AddrPort
	carried  map[string]int
}

// Serve runs a proxy that offers to dial whatever Forward has not claimed.
func Serve(listener net.Listener, dial Dialer) *Proxy {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{
		address: listener.Addr().String(), dial: dial, cancel: cancel, done: make(chan struct{}),
		forwards: map[string]netip.AddrPort{}, carried: map[string]int{},
	}
	go func() {
		defer close(p.done)
		wire.Relay(ctx, listener, p.negotiate)
	}()
	return p
}

// Address is the proxy's "ip:port".
func (p *Proxy) Address() string { return p.address }

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.cancel()
	<-p.done
}

// Carried counts the connections made so far, by target.
func (p *Proxy) Carried() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.carried)
}

// Forward maps a target to a loopback listener. An empty listener unmaps it.
func (p *Proxy) Forward(target, listener string) error {
	p.mu.Lock()
	defer p.mu.Unlock()

	if listener == "" {
		delete(p.forwards, target)
		return nil
	}
	address, err := netip.ParseAddrPort(listener)
	if err != nil || !address.Addr().IsLoopback() {
		return fmt.Errorf("forward %s: %q is not a loopback address and port", target, listener)
	}
	p.forwards[target] = address
	return nil
}

func (p *Proxy) negotiate(ctx context.Context, client net.Conn) (net.Conn, error) {
	reader := bufio.NewReader(client)
	first, err := reader.Peek(1)
	if err != nil {
		return nil, err
	}

	dialect := httpConnect
	if first[0] == socksVersion {
		dialect = socks5
	}
	target, err := dialect.readTarget(reader, client)
	if err != nil {
		return nil, err
	}

	server, err := p.connect(ctx, target)
	if err != nil {
		_, _ = client.Write(dialect.refused)
		return nil, err
	}
	_, _ = client.Write(dialect.granted)

	// A client may have sent its first bytes without waiting for the answer.
	if early, _ := reader.Peek(reader.Buffered()); len(early) > 0 {
		_, _ = server.Write(early)
	}
	return server, nil
}

func (p *Proxy) connect(ctx context.Context, target string) (conn net.Conn, err error) {
	p.mu.Lock()
	listener, forwarded := p.forwards[target]
	p.mu.Unlock()

	if forwarded {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", listener.String())
	} else {
		conn, err = p.dial(ctx, target)
	}
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.carried[target]++
	return conn, nil
}
