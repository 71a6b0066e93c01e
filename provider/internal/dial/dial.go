// Package dial opens every connection that the provider makes, so that one
// proxy setting covers them all.
package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

// Func opens a TCP connection.
type Func func(ctx context.Context, network, address string) (net.Conn, error)

var direct = &net.Dialer{KeepAlive: 15 * time.Second}

// New returns a dialer that sends everything through an HTTP CONNECT or SOCKS5
// proxy. If proxyURL is empty, HTTPS_PROXY and NO_PROXY decide for each address.
func New(proxyURL string) (Func, error) {
	if proxyURL = strings.TrimSpace(proxyURL); proxyURL == "" {
		return fromEnvironment(), nil
	}
	// The URL may hold a password, so no error repeats it.
	parsed, err := url.Parse(proxyURL)
	if err != nil || parsed.Hostname() == "" {
		return nil, errors.New("the proxy is not a URL; write it as http://host:port or socks5://host:port")
	}
	return through(parsed)
}

func fromEnvironment() Func {
	choose := httpproxy.FromEnvironment().ProxyFunc()
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		chosen, err := choose(&url.URL{Scheme: "https", Host: address})
		if err != nil {
			return nil, errors.New("HTTPS_PROXY is not a URL; correct or unset it")
		}
		if chosen == nil {
			return direct.DialContext(ctx, network, address)
		}
		dial, err := through(chosen)
		if err != nil {
			return nil, fmt.Errorf("HTTPS_PROXY: %w", err)
		}
		return dial(ctx, network, address)
	}
}

func through(proxyURL *url.URL) (Func, error) {
	switch proxyURL.Scheme {
	case "http", "https":
		return connectTunnel{proxyURL}.dial, nil
	case "socks5", "socks5h":
		dialer, err := proxy.FromURL(proxyURL, direct)
		if err != nil {
			return nil, fmt.Errorf("set up the SOCKS5 proxy at %s: %w", proxyURL.Host, err)
		}
		return dialer.(proxy.ContextDialer).DialContext, nil
	}
	return nil, fmt.Errorf("the proxy's scheme is %q; use http, https or socks5", proxyURL.Scheme)
}
