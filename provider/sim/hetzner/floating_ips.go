package hetzner

import (
	"cmp"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

type floatingIP struct {
	publicIP

	description *string
	// elected is the last server whose Talos asked for the address, which it does once for each election.
	elected *server
}

func (f *floatingIP) view(*Cloud) any {
	return schema.FloatingIP{
		ID: f.id, Name: f.name, Labels: f.labels, Created: f.created, Description: f.description, Type: f.family, IP: f.address,
		HomeLocation: f.location, Server: f.serverID(), Protection: schema.FloatingIPProtection{Delete: f.protected},
	}
}

func (c *Cloud) routeFloatingIPs() {
	t := &c.floatingIPs
	t.route(c, "floating_ip", nil)
	t.routeProtection(c)
	t.routeUpdate(c, func(f *floatingIP, change edit) error {
		f.description = cmp.Or(change.Description, f.description)
		return nil
	})
	t.routeDelete(c, func(f *floatingIP) (reply, error) {
		err := c.retire(&f.publicIP)
		if err == nil {
			t.remove(f)
		}
		return nil, err
	})
	c.handle("POST /floating_ips", withBody(c.createFloatingIP))

	routeAction(c, t, "assign", func(f *floatingIP, body schema.FloatingIPActionAssignRequest) (*action, error) {
		s, err := c.servers.get(body.Server)
		if err == nil {
			err = c.idle(s)
		}
		if err != nil {
			return nil, err
		}
		if s.location.NetworkZone != f.location.NetworkZone {
			return nil, invalid("server", "server is in another network zone than the floating IP")
		}
		return c.assignFloatingIP(f, s), nil
	})
	routeAction(c, t, "unassign", func(f *floatingIP, _ struct{}) (*action, error) {
		return c.act("unassign_floating_ip", f, func() { f.server = nil }), nil
	})
}

func (c *Cloud) assignFloatingIP(f *floatingIP, s *server) *action {
	f.server = s
	return c.act("assign_floating_ip", f, nil).orUndo(func() { f.server = nil })
}

func (c *Cloud) createFloatingIP(body schema.FloatingIPCreateRequest) (reply, error) {
	meta, err := c.floatingIPs.draft(c, or(body.Name, fmt.Sprint("floating_ip-", c.lastID+1)), body.Labels, FloatingIPs)
	s, location, homeErr := c.homeOf("home_location", or(body.HomeLocation, ""), body.Server)
	if err := cmp.Or(err, checkFamily(body.Type), homeErr); err != nil {
		return nil, err
	}

	f := &floatingIP{publicIP: c.newPublicIP(meta, body.Type, location), description: body.Description}
	c.floatingIPs.add(f)
	result := reply{}
	if s != nil {
		result["action"] = c.assignFloatingIP(f, s).view()
	}
	result["floating_ip"] = f.view(c)
	return result, nil
}
