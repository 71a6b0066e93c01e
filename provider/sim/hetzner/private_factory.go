package hetzner

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/internal/rescue"
)

// ServePrivateFactory serves disk images at an address that the simulator's proxy
// reaches and the rescue system does not. It has the schematics of the simulator's
// Image Factory, and demands the login unless that is nil. The URL holds no login.
func (c *Cloud) ServePrivateFactory(login *url.Userinfo) (*url.URL, error) {
	listener, err := new(net.ListenConfig).Listen(c.ctx, "tcp", net.JoinHostPort(c.sim.SpareAddress(), "0"))
	if err != nil {
		return nil, fmt.Errorf("open a private Image Factory: %w", err)
	}
	host := listener.Addr().String()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); login != nil && url.UserPassword(user, password).String() != login.String() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		internet := rescue.Internet{FactoryHost: host, Schematics: c.sim.Schematics()}
		c.mu.Lock()
		c.cutDownload(&internet)
		c.mu.Unlock()
		internet.ServeHTTP(w, r)
	})}
	context.AfterFunc(c.ctx, func() { _ = server.Close() })
	c.tasks.Go(func() { _ = server.Serve(listener) })
	return &url.URL{Scheme: "http", Host: host}, c.sim.ForwardThroughProxy(host, host)
}

// CutDownloads breaks the next downloads of a disk image off halfway, whether by
// the rescue system or from a private factory.
func (c *Cloud) CutDownloads(times int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutDownloads = times
}

func (c *Cloud) cutDownload(internet *rescue.Internet) {
	if c.cutDownloads > 0 {
		c.cutDownloads--
		internet.Fault = "transfer closed with outstanding read data remaining"
	}
}
