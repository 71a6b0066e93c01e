package hetzner

import (
	"cmp"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	ipv4 = "ipv4"
	ipv6 = "ipv6"
)

// takeAddress hands out a public IPv4 address, which here is a loopback one. As
// at Hetzner, a new server may get the address of one that was deleted.
func (c *Cloud) takeAddress() string {
	if len(c.freeAddresses) == 0 {
		return c.sim.SpareAddress()
	}
	address := c.freeAddresses[0]
	c.freeAddresses = c.freeAddresses[1:]
	return address
}

func (c *Cloud) giveBack(address string) { c.freeAddresses = append(c.freeAddresses, address) }

// ipv6Block is in the range for documentation. Nothing answers there.
func ipv6Block(id int64) string { return fmt.Sprintf("2001:db8:%x:%x::", 1+id>>16, id&0xffff) }

// publicIP is what primary and floating IPs share.
type publicIP struct {
	base

	family, address string
	location        schema.Location
	server          *server
}

func (c *Cloud) newPublicIP(meta base, family string, location schema.Location) publicIP {
	ip := publicIP{base: meta, family: family, location: location, address: ipv6Block(meta.id) + "/64"}
	if family == ipv4 {
		ip.address = c.takeAddress()
	}
	return ip
}

func checkFamily(family string) error {
	if family != ipv4 && family != ipv6 {
		return invalid("type", "must be ipv4 or ipv6")
	}
	return nil
}

func (ip *publicIP) serverID() *int64 {
	if ip.server == nil {
		return nil
	}
	return &ip.server.id
}

func (c *Cloud) retire(ip *publicIP) error {
	if ip.server != nil {
		return failure("must_be_unassigned", "the IP must be unassigned first")
	}
	if ip.family == ipv4 {
		c.giveBack(ip.address)
	}
	return nil
}

type primaryIP struct {
	publicIP

	autoDelete bool
}

func (p *primaryIP) view(*Cloud) any {
	shown := schema.PrimaryIP{
		ID: p.id, Name: p.name, Labels: p.labels, Created: p.created, Type: p.family, IP: p.address, Location: p.location,
		AutoDelete: p.autoDelete, AssigneeID: p.serverID(), AssigneeType: "unassigned", Protection: schema.PrimaryIPProtection{Delete: p.protected},
	}
	if p.server != nil {
		shown.AssigneeType = typeServer
	}
	return shown
}

func (s *server) slotFor(family string) **primaryIP {
	if family == ipv4 {
		return &s.ipv4
	}
	return &s.ipv6
}

func (p *primaryIP) assign(s *server) error {
	switch {
	case p.server != nil:
		return failure("primary_ip_assigned", "primary IP is already assigned")
	case p.location != s.location:
		return failure("primary_ip_datacenter_mismatch", "primary IP is in another location")
	case *s.slotFor(p.family) != nil:
		return failure(Code("server_has_"+p.family), "server already has an %s address", p.family)
	case s.machine != nil && p.family == ipv4 && s.machine.Options().Address != p.address:
		return failure("unsupported_error", "the simulator cannot change the address of a server that has booted Talos")
	}
	p.server, *s.slotFor(p.family) = s, p
	return nil
}

func (p *primaryIP) unassign() {
	if p.server != nil {
		*p.server.slotFor(p.family), p.server = nil, nil
	}
}

// givePrimaryIP assigns the IP with that ID to a new server, or else a new IP
// that goes when the server does.
func (c *Cloud) givePrimaryIP(s *server, family string, id int64) error {
	if id != 0 {
		p, err := c.primaryIPs.get(id)
		if err != nil {
			return err
		}
		if p.family != family {
			return failure("primary_ip_version_mismatch", "primary IP has the wrong IP version")
		}
		return p.assign(s)
	}

	if err := c.withinQuota(PrimaryIPs, len(c.primaryIPs.rows)); err != nil {
		return err
	}
	meta := c.newBase(fmt.Sprint("primary_ip-", c.lastID+1), map[string]string{})
	p := &primaryIP{publicIP: c.newPublicIP(meta, family, s.location), autoDelete: true}
	c.primaryIPs.add(p)
	return p.assign(s)
}

func (c *Cloud) releasePrimaryIPs(s *server) {
	for _, p := range without([]*primaryIP{s.ipv4, s.ipv6}, nil) {
		if p.unassign(); p.autoDelete && !p.protected && c.retire(&p.publicIP) == nil {
			c.primaryIPs.remove(p)
		}
	}
}

func (c *Cloud) routePrimaryIPs() {
	t := &c.primaryIPs
	t.route(c, "primary_ip", func(r *call, p *primaryIP) bool { return r.asksFor("ip", p.address) })
	t.routeProtection(c)
	t.routeUpdate(c, func(p *primaryIP, change edit) error {
		p.autoDelete = or(change.AutoDelete, p.autoDelete)
		return nil
	})
	t.routeDelete(c, func(p *primaryIP) (reply, error) {
		err := c.retire(&p.publicIP)
		if err == nil {
			t.remove(p)
		}
		return nil, err
	})
	c.handle("POST /primary_ips", withBody(c.createPrimaryIP))

	routeAction(c, t, "assign", func(p *primaryIP, body schema.PrimaryIPActionAssignRequest) (*action, error) {
		return c.assignPrimaryIP(p, body.AssigneeID)
	})
	routeAction(c, t, "unassign", func(p *primaryIP, _ struct{}) (*action, error) {
		if p.server != nil {
			if err := p.server.stopped(); err != nil {
				return nil, err
			}
			if p.family == ipv4 && p.server.machine != nil {
				return nil, failure("unsupported_error", "the simulator cannot change the address of a server that has booted Talos")
			}
		}
		return c.act("unassign_primary_ip", p, p.unassign), nil
	})
}

func (c *Cloud) assignPrimaryIP(p *primaryIP, server int64) (*action, error) {
	s, err := c.servers.get(server)
	if err == nil {
		err = s.stopped()
	}
	if err == nil {
		err = p.assign(s)
	}
	if err != nil {
		return nil, err
	}
	return c.act("assign_primary_ip", p, nil).orUndo(p.unassign), nil
}

func (c *Cloud) createPrimaryIP(body schema.PrimaryIPCreateRequest) (reply, error) {
	meta, err := c.primaryIPs.draft(c, body.Name, body.Labels, PrimaryIPs)
	_, location, homeErr := c.homeOf("location", body.Location, body.AssigneeID)
	if err := cmp.Or(err, checkFamily(body.Type), homeErr); err != nil {
		return nil, err
	}

	p := &primaryIP{publicIP: c.newPublicIP(meta, body.Type, location), autoDelete: or(body.AutoDelete, false)}
	result := reply{}
	if body.AssigneeID != nil {
		a, err := c.assignPrimaryIP(p, *body.AssigneeID)
		if err != nil {
			return nil, err
		}
		result["action"] = a.view()
	}
	c.primaryIPs.add(p)
	result["primary_ip"] = p.view(c)
	return result, nil
}

// homeOf places something new: with its server if it has one, or in the location.
func (c *Cloud) homeOf(field, location string, serverID *int64) (*server, schema.Location, error) {
	if serverID == nil {
		home, err := findLocation(field, location)
		return nil, home, err
	}
	s, err := c.servers.get(*serverID)
	if err != nil {
		return nil, schema.Location{}, err
	}
	return s, s.location, nil
}
