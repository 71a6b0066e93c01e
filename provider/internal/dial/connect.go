package dial

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

// connectTunnel dials through an HTTP proxy with the CONNECT method.
type connectTunnel struct{ proxy *url.URL }

func (t connectTunnel) dial(ctx context.Context, network, address string) (net.Conn, error) {
	secure := t.proxy.Scheme == "https"
	port := "80"
	if secure {
		port = "443"
	}
	conn, err := direct.DialContext(ctx, network, net.JoinHostPort(t.proxy.Hostname(), cmp.Or(t.proxy.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("reach the proxy: %w", err)
	}
	if secure {
		conn = tls.Client(conn, &tls.Config{ServerName: t.proxy.Hostname()})
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	reader, err := t.request(conn, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("connect to %s through the proxy at %s: %w", address, t.proxy.Host, err)
	}
	return bufferedConn{conn, reader}, nil
}

func (t connectTunnel) request(conn net.Conn, address string) (io.Reader, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := t.proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	return reader, nil
}

// bufferedConn keeps what a server that speaks first, as SSH does, sent right
// behind the proxy's reply.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
