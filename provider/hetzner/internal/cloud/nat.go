package cloud

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

const (
	gatewayRole  = "nat"
	gatewayImage = "debian-13"
)

// gatewayConfig is for cloud-init, given the network's range. The gateway forwards
// nothing to link-local addresses, or a node could take its metadata for its own.
const gatewayConfig = `#cloud-config
packages: [nftables, unattended-upgrades]
write_files:
  - path: /etc/sysctl.d/90-nat.conf
    content: |
      net.ipv4.ip_forward = 1
  - path: /etc/nftables.conf
    defer: true
    content: |
      flush ruleset
      table ip gateway {
        chain forward {
          type filter hook forward priority filter; policy drop;
          ip daddr 169.254.0.0/16 drop
          ct state established,related accept
          iifname != "eth0" oifname "eth0" ip saddr %[1]s accept
        }
        chain postrouting {
          type nat hook postrouting priority srcnat;
          oifname "eth0" ip saddr %[1]s masquerade
        }
      }
runcmd:
  - [systemctl, mask, --now, ssh.service, ssh.socket]
  - [systemctl, enable, nftables]
  - [systemctl, restart, nftables]
  - [sysctl, --system]
`

// EnsureGateway makes a running server that forwards its network's traffic to the internet.
func (c *Client) EnsureGateway(ctx context.Context, ref *Ref, want Server, home string) (Addresses, error) {
	err := c.servers().ensure(ctx, ref, func() (*hcloud.Server, error) {
		if err := c.CheckOffers(ctx, home, []Offer{want.Offer}); err != nil {
			return nil, err
		}
		network, err := c.networks().read(ctx, Ref{ID: want.Network, Name: "of the cluster"})
		if err != nil {
			return nil, err
		}
		return c.createServer(ctx, hcloud.ServerCreateOpts{
			Name: ref.Name, Labels: merged(ref.labels(), map[string]string{roleLabel: gatewayRole}),
			ServerType: &hcloud.ServerType{Name: want.ServerType}, Location: &hcloud.Location{Name: want.Location},
			Image: &hcloud.Image{Name: gatewayImage}, UserData: fmt.Sprintf(gatewayConfig, network.IPRange),
			SSHKeys: []*hcloud.SSHKey{{ID: want.SSHKey}}, Networks: []*hcloud.Network{network},
			Firewalls: []*hcloud.ServerCreateFirewall{{Firewall: hcloud.Firewall{ID: want.Firewall}}},
		})
	}, nil)
	if err != nil {
		return Addresses{}, err
	}
	want.Start = true
	return c.EnsureServer(ctx, ref, want)
}

// ReadGateway is ReadServer for a gateway, which must also be running.
func (c *Client) ReadGateway(ctx context.Context, ref Ref, want Server) (at Addresses, same bool, err error) {
	server, err := c.servers().read(ctx, ref)
	if err != nil {
		return at, false, err
	}
	at = addressesOf(server, want.Network)
	return at, at.Private != "" && guards(server, want.Firewall) && server.Status != hcloud.ServerStatusOff, nil
}

// DeleteGateway deletes a gateway to which the default route no longer leads. If a route is
// declared, there must be one: an update that was killed while it moved the route has left
// none, and after a revert this delete is the only call that can notice.
func (c *Client) DeleteGateway(ctx context.Context, ref Ref, networkID int64, routeDeclared bool) error {
	return c.servers().delete(ctx, ref, func(server *hcloud.Server) error {
		network, _, err := c.api.Network.GetByID(ctx, networkID)
		if err != nil || network == nil {
			return err
		}
		switch route := defaultGateway(network); {
		case route == "" && routeDeclared:
			return errors.New("the network has no default route, so servers without a public address have no way out; run `pulumi up --refresh`")
		case route != "" && route == addressesOf(server, networkID).Private:
			return errors.New("the network's default route still leads to it; run `pulumi up --refresh`, without --target or --exclude. " +
				"If nat was removed after an update that did not finish, put it back for one update")
		}
		return nil
	})
}

// Route is a network's default route.
type Route struct {
	Network int64
	Owner   string
	// Gateway is where it leads, and Former where it was last declared to.
	Gateway, Former string
}

// defaultGateway is empty if the network has no default route.
func defaultGateway(network *hcloud.Network) string {
	for _, route := range network.Routes {
		if bits, _ := route.Destination.Mask.Size(); bits == 0 {
			return route.Gateway.String()
		}
	}
	return ""
}

func defaultRoute(gateway string) hcloud.NetworkRoute {
	return hcloud.NetworkRoute{Destination: new(ipNet(netip.PrefixFrom(netip.IPv4Unspecified(), 0))), Gateway: net.ParseIP(gateway)}
}

// mayChangeRoute spares the default route of a user's network, on which other
// servers may depend, unless it leads to one of the owner's gateways.
func (c *Client) mayChangeRoute(ctx context.Context, network *hcloud.Network, owner string) (bool, error) {
	if network.Labels[ownerLabel] == owner {
		return true, nil
	}
	gateways, err := c.servers().list(ctx, labelled(ownedBy(owner)+","+roleLabel+"="+gatewayRole))
	return slices.ContainsFunc(gateways, func(s *hcloud.Server) bool { return addressesOf(s, network.ID).Private == defaultGateway(network) }), err
}

func (c *Client) dropRoute(ctx context.Context, network *hcloud.Network) error {
	return c.finish(ctx)(c.api.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: defaultRoute(defaultGateway(network))}))
}

// EnsureRoute points the default route at a gateway. It gives the network's
// router, which is the next hop of every server.
func (c *Client) EnsureRoute(ctx context.Context, want Route) (router string, err error) {
	err = converge(ctx, "set the network's default route", func() error {
		network, err := c.networks().read(ctx, Ref{ID: want.Network, Name: "of the cluster"})
		if err != nil {
			return err
		}
		first, _ := netip.AddrFromSlice(network.IPRange.IP)
		router = first.Unmap().Next().String()
		if !network.IPRange.Contains(net.ParseIP(want.Gateway)) || want.Gateway == router {
			return fmt.Errorf("%s is no server's address in network %s (%s); set nat.gatewayIp to your gateway's private address", want.Gateway, network.Name, network.IPRange)
		}
		present := defaultGateway(network)
		if present == want.Gateway {
			return nil
		}
		if present != "" {
			ours, err := c.mayChangeRoute(ctx, network, want.Owner)
			if err != nil {
				return err
			}
			if !ours && present != want.Former {
				return fmt.Errorf("network %s already has one, to %s, which others may use; set nat.gatewayIp to that address, or delete the route", network.Name, present)
			}
			if err := c.dropRoute(ctx, network); err != nil {
				return err
			}
		}
		return c.finish(ctx)(c.api.Network.AddRoute(ctx, network, hcloud.NetworkAddRouteOpts{Route: defaultRoute(want.Gateway)}))
	})
	return router, err
}

// ReadRoute reports whether the default route leads to the gateway.
func (c *Client) ReadRoute(ctx context.Context, want Route) (bool, error) {
	network, err := c.networks().read(ctx, Ref{ID: want.Network, Name: "of the cluster"})
	return err == nil && defaultGateway(network) == want.Gateway, err
}

// DeleteRoute refuses while a server of the cluster has no other way out.
func (c *Client) DeleteRoute(ctx context.Context, owner string, scope Scope) error {
	own, err := c.servers().list(ctx, labelled(ownedBy(owner)))
	if err != nil {
		return explain("list the cluster's servers", err)
	}
	scaled, err := c.autoscaled(ctx, scope)
	if err != nil {
		return err
	}
	var dependent []string
	for _, server := range slices.Concat(own, scaled) {
		if server.PublicNet.IPv4.IsUnspecified() && server.Status != hcloud.ServerStatusDeleting {
			dependent = append(dependent, server.Name)
		}
	}
	if len(dependent) > 0 {
		return fmt.Errorf("nat is kept, since these servers have no other way out: %s. Put nat back until they are gone; "+
			"changing autoscaler.scaleDownTrigger replaces those that are outdated", strings.Join(dependent, ", "))
	}
	return c.withdrawRoute(ctx, owner, scope.Network)
}

// withdrawRoute deletes the default route, if it is the owner's to delete.
func (c *Client) withdrawRoute(ctx context.Context, owner string, networkID int64) error {
	return converge(ctx, "delete the network's default route", func() error {
		network, _, err := c.api.Network.GetByID(ctx, networkID)
		if err != nil || network == nil || defaultGateway(network) == "" {
			return err
		}
		if ours, err := c.mayChangeRoute(ctx, network, owner); err != nil || !ours {
			return err
		}
		return c.dropRoute(ctx, network)
	})
}
