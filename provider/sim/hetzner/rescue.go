package hetzner

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/internal/rescue"
)

const sshPort = 22

// rescueBoot is one run of the rescue system, and its view of the server. Its
// methods are called from SSH sessions, so they take the lock.
type rescueBoot struct {
	cloud  *Cloud
	server *server
	target string
	cancel context.CancelFunc
}

// enterRescue serves SSH on a high port, for which the proxy stands as port 22.
func (c *Cloud) enterRescue(s *server) error {
	if s.ipv4 == nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(c.ctx, "tcp", net.JoinHostPort(s.ipv4.address, "0"))
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(c.ctx)
	s.rescue = &rescueBoot{cloud: c, server: s, target: fmt.Sprintf("%s:%d", s.ipv4.address, sshPort), cancel: cancel}
	system := rescue.System{Server: s.rescue, Keys: s.rescueKeys, Password: s.rescuePassword, Arch: goArch[s.kind.arch]}
	c.tasks.Go(func() { system.Serve(ctx, listener) })
	return c.sim.ForwardThroughProxy(s.rescue.target, listener.Addr().String())
}

func (c *Cloud) leaveRescue(s *server) {
	if s.rescue != nil {
		s.rescue.cancel()
		c.note(c.sim.ForwardThroughProxy(s.rescue.target, ""))
		s.rescue = nil
	}
}

func (b *rescueBoot) whileRunning(work func(*Cloud, *server)) {
	b.cloud.mu.Lock()
	defer b.cloud.mu.Unlock()

	if b.server.rescue == b {
		work(b.cloud, b.server)
	}
}

func (b *rescueBoot) Reachable() (admitted bool) {
	b.whileRunning(func(c *Cloud, s *server) { admitted = c.admission(s)(sshPort) })
	return admitted
}

func (b *rescueBoot) Overwrite(with *rescue.Image) {
	b.whileRunning(func(c *Cloud, s *server) {
		c.scrapMachine(s)
		s.disk = with
	})
}

func (b *rescueBoot) PowerOff() { b.whileRunning(func(c *Cloud, s *server) { c.soon(s, c.powerOff) }) }
func (b *rescueBoot) Reboot()   { b.whileRunning(func(c *Cloud, s *server) { c.soon(s, c.restart) }) }

func (b *rescueBoot) Internet() (internet rescue.Internet) {
	b.whileRunning(func(c *Cloud, _ *server) {
		internet = rescue.Internet{
			FactoryHost: strings.TrimPrefix(c.sim.ImageFactoryURL(), "http://"), Schematics: c.sim.Schematics(), Fault: c.rescueFault,
		}
		c.cutDownload(&internet)
	})
	return internet
}
