package hetzner

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	maxNetworkMembers    = 100
	maxSubnets           = 50
	maxRoutes            = 100
	maxNetworksPerServer = 3
)

type network struct {
	base

	ipRange netip.Prefix
	zone    string
	subnets []netip.Prefix
	routes  []schema.NetworkRoute
}

func (n *network) gateway() netip.Addr { return n.ipRange.Addr().Next() }

func (n *network) view(c *Cloud) any {
	return schema.Network{
		ID: n.id, Name: n.name, Labels: n.labels, Created: n.created, IPRange: n.ipRange.String(),
		Protection: schema.NetworkProtection{Delete: n.protected}, Routes: append([]schema.NetworkRoute{}, n.routes...),
		Subnets: each(n.subnets, func(subnet netip.Prefix) schema.NetworkSubnet {
			return schema.NetworkSubnet{Type: "cloud", IPRange: subnet.String(), NetworkZone: n.zone, Gateway: n.gateway().String()}
		}),
		Servers:       ids(filter(c.servers.rows, func(s *server) bool { return slices.ContainsFunc(s.links, n.holds) })),
		LoadBalancers: ids(filter(c.loadBalancers.rows, func(l *loadBalancer) bool { return n.holds(l.link) })),
	}
}

func (c *Cloud) routeNetworks() {
	c.networks.route(c, "network", nil)
	c.networks.routeUpdate(c, nil)
	c.networks.routeProtection(c)
	c.networks.routeDelete(c, c.deleteNetwork)
	c.handle("POST /networks", withBody(c.createNetwork))

	routeAction(c, &c.networks, "add_subnet", func(n *network, body schema.NetworkSubnet) (*action, error) {
		before := n.subnets
		if err := n.addSubnet(body); err != nil {
			return nil, err
		}
		return c.act("add_subnet", n, nil).orUndo(func() { n.subnets = before }), nil
	})
	routeAction(c, &c.networks, "delete_subnet", func(n *network, body schema.NetworkActionDeleteSubnetRequest) (*action, error) {
		subnet, _ := netip.ParsePrefix(body.IPRange)
		if !slices.Contains(n.subnets, subnet) {
			return nil, failure(NotFound, "subnet not found")
		}
		if slices.ContainsFunc(c.linksOf(n), func(l *link) bool { return subnet.Contains(l.address) }) {
			return nil, failure("service_error", "cannot remove subnet because servers are attached to it")
		}
		return c.act("delete_subnet", n, func() { n.subnets = without(n.subnets, subnet) }), nil
	})
	routeAction(c, &c.networks, "add_route", func(n *network, body schema.NetworkRoute) (*action, error) {
		if err := n.addRoute(body); err != nil {
			return nil, err
		}
		return c.act("add_route", n, nil).orUndo(func() { n.routes = without(n.routes, body) }), nil
	})
	routeAction(c, &c.networks, "delete_route", func(n *network, body schema.NetworkRoute) (*action, error) {
		if !slices.Contains(n.routes, body) {
			return nil, failure(NotFound, "route not found")
		}
		return c.act("delete_route", n, func() { n.routes = without(n.routes, body) }), nil
	})
	routeAction(c, &c.networks, "change_ip_range", func(n *network, body schema.NetworkActionChangeIPRangeRequest) (*action, error) {
		wider, err := parsePrivateRange("ip_range", body.IPRange, 24)
		if err != nil {
			return nil, err
		}
		if !covers(wider, n.ipRange) {
			return nil, invalid("ip_range", "the range can only be extended")
		}
		return c.act("change_ip_range", n, func() { n.ipRange = wider }), nil
	})
}

func (c *Cloud) createNetwork(body schema.NetworkCreateRequest) (reply, error) {
	meta, err := c.networks.draft(c, body.Name, body.Labels, Networks)
	if err != nil {
		return nil, err
	}
	n := &network{base: meta}
	n.ipRange, err = parsePrivateRange("ip_range", body.IPRange, 24)
	for _, subnet := range body.Subnets {
		err = cmp.Or(err, n.addSubnet(subnet))
	}
	for _, route := range body.Routes {
		err = cmp.Or(err, n.addRoute(route))
	}
	if err != nil {
		return nil, err
	}
	c.networks.add(n)
	return reply{"network": n.view(c)}, nil
}

// deleteNetwork detaches whatever is still on it.
func (c *Cloud) deleteNetwork(n *network) (reply, error) {
	for _, s := range c.servers.rows {
		if l, ok := first(s.links, n.holds); ok {
			s.links = without(s.links, l)
			s.plug()
		}
	}
	for _, l := range c.loadBalancers.rows {
		if n.holds(l.link) {
			l.link = nil
		}
	}
	c.networks.remove(n)
	return nil, nil
}

func (n *network) addSubnet(wanted schema.NetworkSubnet) error {
	subnet, err := parsePrivateRange("ip_range", wanted.IPRange, 30)
	_, zoneErr := firstInZone(wanted.NetworkZone)
	switch {
	case err != nil || zoneErr != nil:
		return cmp.Or(err, zoneErr)
	case wanted.Type != "cloud" && wanted.Type != "server":
		return invalid("type", "the simulator has only subnets of type cloud")
	case len(n.subnets) > 0 && n.zone != wanted.NetworkZone:
		return invalid("network_zone", "all subnets must be in one network zone")
	case !covers(n.ipRange, subnet):
		return invalid("ip_range", "must be within the network's range")
	case n.uses(subnet):
		return invalid("ip_range", "overlaps with a subnet or a route")
	case len(n.subnets) == maxSubnets:
		return overLimit("subnets_per_network", "a network can have 50 subnets")
	}
	n.zone, n.subnets = wanted.NetworkZone, append(slices.Clip(n.subnets), subnet)
	return nil
}

func (n *network) addRoute(route schema.NetworkRoute) error {
	destination, err := netip.ParsePrefix(route.Destination)
	gateway, _ := netip.ParseAddr(route.Gateway)
	switch {
	case err != nil || (destination.Bits() > 0 && n.uses(destination)):
		return invalid("destination", "must be a range that overlaps no subnet or route")
	case !n.ipRange.Contains(gateway) || gateway == n.gateway():
		return invalid("gateway", "must be within the network's range, and not its first address")
	case len(n.routes) == maxRoutes:
		return overLimit("routes_per_network", "a network can have 100 routes")
	}
	n.routes = append(n.routes, route)
	return nil
}

func (n *network) uses(ipRange netip.Prefix) bool {
	return slices.ContainsFunc(n.subnets, ipRange.Overlaps) || slices.ContainsFunc(n.routes, func(route schema.NetworkRoute) bool {
		destination := netip.MustParsePrefix(route.Destination)
		return destination.Bits() > 0 && destination.Overlaps(ipRange)
	})
}

func parsePrivateRange(field, text string, longest int) (netip.Prefix, error) {
	ipRange, err := netip.ParsePrefix(text)
	private := slices.ContainsFunc([]string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"}, func(block string) bool {
		return covers(netip.MustParsePrefix(block), ipRange)
	})
	if err != nil || !private || ipRange != ipRange.Masked() || ipRange.Bits() > longest {
		return ipRange, invalid(field, "must be a private IPv4 range of at least /%d", longest)
	}
	return ipRange, nil
}

func covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}
