package hetzner

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// NATSettings choose the way out for servers that have no public address.
type NATSettings struct {
	ServerType *string `pulumi:"serverType,optional"`
	Location   *string `pulumi:"location,optional"`
	GatewayIP  *string `pulumi:"gatewayIp,optional"`
}

// Annotate describes the settings.
func (n *NATSettings) Annotate(a infer.Annotator) {
	const swaps = " Changing it makes a new gateway, with another public address, and cuts the connections that go through the old one."
	a.Describe(&n, "A gateway that the provider runs, by its `serverType`, or one of your own, by its `gatewayIp`.")
	a.Describe(&n.ServerType, "The gateway's server type, such as `cx23`. Required, unless `gatewayIp` is given."+swaps)
	a.Describe(&n.Location, "The gateway's location. Defaults to the cluster's `location`."+swaps)
	a.Describe(&n.GatewayIP, "The private address of a gateway that you run in the cluster's network. Defaults to none. Changing it moves the network's default route.")
}

func parseGatewayIP(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || !address.Is4() || !address.IsPrivate() {
		return netip.Addr{}, fmt.Errorf("%q is not a private IPv4 address; give your gateway's address in the cluster's network, such as 10.0.0.2", text)
	}
	return address, nil
}

func (d declaration) checkNAT() {
	nat, network := d.in.Get("nat"), d.in.Get("network")
	if !nat.IsSet() || nat.IsUnknown() {
		return
	}
	own := nat.Get("gatewayIp")
	inferx.Parse(nat.Get("serverType"), parseName)
	inferx.Parse(nat.Get("location"), parseName)
	address, ipRange := inferx.Parse(own, parseGatewayIP), readNetwork(network).IPRange
	switch {
	case own.IsSet() == nat.Get("serverType").IsSet():
		nat.Failf("give it either serverType, for a gateway that the provider runs, or gatewayIp, for one of your own")
	case own.IsSet() && nat.Get("location").IsSet():
		nat.Get("location").Failf("the gateway that gatewayIp names has its own; remove one of the two")
	case address.IsValid() && ipRange.IsValid() && !network.HasUnknown() && (!ipRange.Contains(address) || address == ipRange.Addr().Next()):
		own.Failf("no server can have it: it must be in the network's range, and not its first address, which is Hetzner's router; give your gateway's private address")
	}
}

// gateway is the one that the provider runs. Its name is empty if there is none, and
// its type and location are if they are not known.
func (c *construction) gateway() (name, serverType, location string) {
	nat := c.in.Get("nat")
	if !nat.Get("serverType").IsSet() {
		return "", "", ""
	}
	serverType, location = inferx.Parse(nat.Get("serverType"), parseName), cmp.Or(inferx.Parse(nat.Get("location"), parseName), c.home)
	if serverType != "" && location != "" && !nat.Get("location").IsUnknown() {
		return fleet.Gateway(c.prefix, serverType, location), serverType, location
	}
	// A preview keeps the one that exists.
	if sweep, made := c.children[childKey{sweepToken, c.prefix}]; made {
		former := readTexts(sweep.Read("formerServers"))
		if i := slices.IndexFunc(former, func(name string) bool { return fleet.IsGateway(c.prefix, name) }); i >= 0 {
			name = former[i]
		}
	}
	return name, "", ""
}

// routeNames has the route's name, if the cluster has one.
func (c *construction) routeNames() []string {
	if !c.in.Get("nat").IsSet() {
		return nil
	}
	return []string{fleet.Route(c.prefix)}
}

// makeNAT makes the gateway and then the route. Whatever boots without a public address comes after c.router.
func (c *construction) makeNAT() error {
	nat := c.in.Get("nat")
	if !nat.IsSet() {
		return nil
	}
	address := inferx.After(inferx.Unknown, nat.Value())
	if own := nat.Get("gatewayIp"); own.IsSet() {
		address = derived(own.Value(), inferx.Parse(own, parseGatewayIP).String())
	}
	if name, serverType, location := c.gateway(); name != "" {
		given := func(text string) property.Value {
			if text == "" {
				return inferx.Unknown
			}
			return property.New(text).WithSecret(nat.HasSecret() || c.in.Get("location").HasSecret())
		}
		b := batch{}
		c.add(b, gatewayToken, name, values{
			"serverType": given(serverType), "location": given(location), "clusterLocation": c.location(),
			"networkId": c.networkID, "sshKeyId": c.sshKeyID, "firewallId": c.firewallID,
		})
		if err := c.run(b); err != nil {
			return err
		}
		if c.natAddress = c.output(gatewayToken, name, "publicAddress"); serverType != "" {
			address = c.output(gatewayToken, name, "privateAddress")
		}
	}
	b, name := batch{}, fleet.Route(c.prefix)
	c.add(b, routeToken, name, values{"prefix": property.New(c.prefix), "networkId": c.networkID, "gatewayIp": address})
	err := c.run(b)
	c.router = c.output(routeToken, name, "router")
	return err
}
