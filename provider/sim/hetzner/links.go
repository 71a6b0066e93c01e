package hetzner

import (
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// link is a server's or a load balancer's place on a network.
type link struct {
	network *network
	address netip.Addr
	aliases []netip.Addr
}

func (n *network) holds(l *link) bool { return l != nil && l.network == n }

func (c *Cloud) linksOf(n *network) []*link {
	all := each(c.loadBalancers.rows, func(l *loadBalancer) *link { return l.link })
	for _, s := range c.servers.rows {
		all = append(all, s.links...)
	}
	return filter(all, n.holds)
}

// free reports whether the address is in a subnet, not reserved and not taken.
func (n *network) free(address netip.Addr, links []*link) bool {
	subnet, ok := first(n.subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
	return ok && address != subnet.Addr() && subnet.Contains(address.Next()) && address != n.gateway() &&
		!slices.ContainsFunc(links, func(l *link) bool { return l.address == address || slices.Contains(l.aliases, address) })
}

// join finds a place: at ip, or else the lowest free one, in ipRange if that is given.
func (c *Cloud) join(n *network, from schema.Location, ip, ipRange *string) (*link, error) {
	links := c.linksOf(n)
	if len(links) >= maxNetworkMembers {
		return nil, overLimit("attached_resources_per_network", "a network can have 100 attached resources")
	}
	subnets := filter(n.subnets, func(subnet netip.Prefix) bool {
		return n.zone == from.NetworkZone && or(ipRange, subnet.String()) == subnet.String()
	})

	if ip != nil && len(subnets) > 0 {
		address, err := netip.ParseAddr(*ip)
		if err != nil || !slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) }) {
			return nil, invalid("ip", "must be an address in one of the network's subnets")
		}
		if !n.free(address, links) {
			return nil, failure("ip_not_available", "IP %s is not available", address)
		}
		return &link{network: n, address: address}, nil
	}

	for _, subnet := range subnets {
		for address := subnet.Addr(); subnet.Contains(address); address = address.Next() {
			if n.free(address, links) {
				return &link{network: n, address: address}, nil
			}
		}
	}
	return nil, failure("no_subnet_available", "no subnet or IP is available in the network for zone %s", from.NetworkZone)
}

func (c *Cloud) aliasesFor(l *link, wanted []string) ([]netip.Addr, error) {
	others := without(c.linksOf(l.network), l)

	var aliases []netip.Addr
	for _, text := range wanted {
		address, _ := netip.ParseAddr(text)
		if address == l.address || !l.network.free(address, others) {
			return nil, failure("ip_not_available", "IP %s is not available", text)
		}
		aliases = append(aliases, address)
	}
	return aliases, nil
}
