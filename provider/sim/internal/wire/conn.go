package wire

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// conn is the server's end of a connection. Once silent, nothing passes in
// either direction, not even the server's close.
type conn struct {
	net.Conn

	host           *Host
	local          netip.AddrPort
	silent, closed atomic.Bool
}

func (c *conn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.local) }

func (c *conn) Read(p []byte) (int, error) {
	for !c.closed.Load() {
		n, err := c.Conn.Read(p)
		if !c.silent.Load() {
			return n, err
		}
		if err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) && !isTimeout(err) {
				c.release() // the client has given up
			}
			return 0, err
		}
	}
	return 0, net.ErrClosed
}

func (c *conn) Write(p []byte) (int, error) {
	if c.silent.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.closed.Store(true)
	if c.silent.Load() {
		return c.SetDeadline(time.Now()) // frees the server's goroutines, and tells the client nothing
	}
	c.release()
	return nil
}

func (c *conn) release() {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	c.drop()
}

// drop expects the network's lock held.
func (c *conn) drop() {
	delete(c.host.conns, c)
	_ = c.Conn.Close()
}

func isTimeout(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}

// Queue is a listener that outlives changes of address: a server accepts from
// it, and Host.Set decides which sockets feed it.
type Queue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewQueue returns an open queue.
func NewQueue() *Queue { return &Queue{conns: make(chan net.Conn), closed: make(chan struct{})} }

// Accept implements net.Listener.
func (q *Queue) Accept() (net.Conn, error) {
	select {
	case c := <-q.conns:
		return c, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (q *Queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

// Addr implements net.Listener. A queue has no one address.
func (q *Queue) Addr() net.Addr { return &net.TCPAddr{} }

func (q *Queue) deliver(c net.Conn) {
	select {
	case q.conns <- c:
	case <-q.closed:
		_ = c.Close()
	}
}
