package hetzner

import (
	"net/netip"
	"slices"
	"strings"
)

// wayOut is the router of a server's network, if the default route there leads to a gateway.
func (c *Cloud) wayOut(s *server) netip.Addr {
	for _, own := range s.links {
		for _, route := range own.network.routes {
			leadsTo := func(l *link) bool { return own.network.holds(l) && l.address.String() == route.Gateway }
			if route.Destination == "0.0.0.0/0" && slices.ContainsFunc(c.servers.rows, func(g *server) bool { return slices.ContainsFunc(g.links, leadsTo) && g.forwards() }) {
				return own.network.gateway()
			}
		}
	}
	return netip.Addr{}
}

// forwards takes a server's user data at its word, since only Talos runs here.
func (s *server) forwards() bool {
	script := strings.ToLower(s.userData)
	return s.ipv4 != nil && s.currentStatus() == statusRunning && strings.Contains(script, "ip_forward") && strings.Contains(script, "masquerade")
}

// connect tells a machine that has no public address of its way out.
func (c *Cloud) connect(s *server) {
	if s.machine != nil && s.ipv4 == nil {
		s.machine.RouteThrough(c.wayOut(s))
	}
}

// followVIP assigns a floating IP to the control plane that holds it, as Talos does.
func (c *Cloud) followVIP(s *server) {
	for _, f := range c.floatingIPs.rows {
		if s.machine != nil && f.elected != s && s.machine.Status().VIP == f.address {
			f.server, f.elected = s, s
		}
	}
}

func (c *Cloud) reachesMetadata(server string) bool {
	m := c.Machine(server)
	return m == nil || m.ReachesMetadata()
}
