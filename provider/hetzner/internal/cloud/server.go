package cloud

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// bootPatience bounds the wait for a server to start and get its addresses.
const bootPatience = 10 * time.Minute

// Server is a server of a pool with a fixed count.
type Server struct {
	Offer
	Role cluster.Role
	// Image is a snapshot's ID, or a label selector. It matters only at creation.
	Image                                     string
	SSHKey, Network, Firewall, PlacementGroup int64
	// Private gives it no public address, and so no firewall.
	Private bool
	// FormerFirewall is taken off the server, if it is another.
	FormerFirewall int64
	// Start powers on a server that is off. It is for one that has never run:
	// any other was stopped on purpose.
	Start bool
	// Protected sets Hetzner's delete and rebuild protection.
	Protected bool
}

func (c *Client) servers() kind[hcloud.Server] {
	api := &c.api.Server
	return kind[hcloud.Server]{
		noun: "server", byID: api.GetByID, byName: api.GetByName,
		object: func(s *hcloud.Server) object { return object{s.ID, s.Name, s.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.Server, error) {
			return api.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: options})
		},
		relabel: func(ctx context.Context, s *hcloud.Server, labels map[string]string) error {
			return errorOf(api.Update(ctx, s, hcloud.ServerUpdateOpts{Labels: labels}))
		},
		remove: func(ctx context.Context, s *hcloud.Server) error {
			// Every guard has passed by now, so the removal is one that was asked for.
			if err := c.liftProtection(ctx, s); err != nil {
				return err
			}
			result, _, err := api.DeleteWithResult(ctx, s)
			if err != nil {
				return err
			}
			return c.actions.wait(ctx, result.Action)
		},
	}
}

// EnsureServer makes a server that boots Talos into maintenance mode, behind
// its firewall from the start and with no user data.
func (c *Client) EnsureServer(ctx context.Context, ref *Ref, want Server) (addresses Addresses, err error) {
	err = c.servers().ensure(ctx, ref, func() (*hcloud.Server, error) {
		serverType, err := c.serverType(ctx, want.Offer)
		if err != nil {
			return nil, err
		}
		image, err := c.findImage(ctx, want.Image, serverType.Architecture)
		if err != nil {
			return nil, err
		}
		options := hcloud.ServerCreateOpts{
			Name: ref.Name, Labels: protectionLabels(merged(ref.labels(), map[string]string{roleLabel: string(want.Role)}), want.Protected),
			ServerType: serverType, Location: &hcloud.Location{Name: want.Location}, Image: image,
			SSHKeys: []*hcloud.SSHKey{{ID: want.SSHKey}}, Networks: []*hcloud.Network{{ID: want.Network}},
			Firewalls:      []*hcloud.ServerCreateFirewall{{Firewall: hcloud.Firewall{ID: want.Firewall}}},
			PlacementGroup: &hcloud.PlacementGroup{ID: want.PlacementGroup},
		}
		if want.Private {
			options.PublicNet, options.Firewalls = &hcloud.ServerCreatePublicNet{}, nil
		}
		return c.createServer(ctx, options)
	}, func(*hcloud.Server) error {
		server, err := c.settledServer(ctx, *ref)
		if err != nil {
			return err
		}
		if err := c.swapFirewall(ctx, server, want.FormerFirewall, want.Firewall); err != nil {
			return err
		}
		if err := c.protect(ctx, server, want.Protected); err != nil {
			return err
		}
		if addressesOf(server, want.Network).Private == "" {
			err := c.finish(ctx)(c.api.Server.AttachToNetwork(ctx, server, hcloud.ServerAttachToNetworkOpts{Network: &hcloud.Network{ID: want.Network}}))
			if unless(err, hcloud.ErrorCodeServerAlreadyAttached) != nil {
				return err
			}
			if server, err = c.settledServer(ctx, *ref); err != nil {
				return err
			}
		}
		if addresses = addressesOf(server, want.Network); want.Start && server.Status == hcloud.ServerStatusOff {
			return c.finish(ctx)(c.api.Server.Poweron(ctx, server))
		}
		return nil
	})
	return addresses, err
}

func (c *Client) createServer(ctx context.Context, options hcloud.ServerCreateOpts) (*hcloud.Server, error) {
	result, _, err := c.api.Server.Create(ctx, options)
	if err = c.finishAll(ctx)(append([]*hcloud.Action{result.Action}, result.NextActions...), nil, err); err != nil {
		err = fmt.Errorf("order a %s in %s: %w", options.ServerType.Name, options.Location.Name, err)
	}
	return result.Server, err
}

// settledServer gives a server once it is running or off. After a lost reply
// its actions are not known, and its status is all there is to go by.
func (c *Client) settledServer(ctx context.Context, ref Ref) (server *hcloud.Server, err error) {
	err = until(ctx, bootPatience, func() (bool, error) {
		server, err = c.servers().read(ctx, ref)
		return err == nil && (server.Status == hcloud.ServerStatusRunning || server.Status == hcloud.ServerStatusOff), err
	})
	if err != nil && server != nil {
		err = fmt.Errorf("it is still %s: %w", server.Status, err)
	}
	return server, err
}

func addressesOf(server *hcloud.Server, network int64) Addresses {
	var addresses Addresses
	if !server.PublicNet.IPv4.IsUnspecified() {
		addresses.Public = server.PublicNet.IPv4.IP.String()
	}
	for _, link := range server.PrivateNet {
		if link.Network.ID == network && link.IP != nil {
			addresses.Private = link.IP.String()
		}
	}
	return addresses
}

// ReadServer gives a server's addresses, and whether it is still in its
// network and behind its firewall.
func (c *Client) ReadServer(ctx context.Context, ref Ref, want Server) (addresses Addresses, same bool, err error) {
	server, err := c.servers().read(ctx, ref)
	if err != nil {
		return addresses, false, err
	}
	addresses = addressesOf(server, want.Network)
	return addresses, addresses.Private != "" && protectedAsWanted(server, want.Protected) && (!takesFirewall(server) || guards(server, want.Firewall)), nil
}

// DeleteServer deletes a server, unless the guard objects to the machine at its
// present addresses.
func (c *Client) DeleteServer(ctx context.Context, ref Ref, network int64, guard func(at Addresses, off bool) error) error {
	return c.servers().delete(ctx, ref, func(server *hcloud.Server) error {
		return guard(addressesOf(server, network), server.Status == hcloud.ServerStatusOff)
	})
}

// ControlPlanes gives the addresses of an owner's control planes.
func (c *Client) ControlPlanes(ctx context.Context, owner string) ([]Addresses, error) {
	servers, err := c.servers().list(ctx, labelled(controlPlanesOf(owner)))
	var all []Addresses
	for _, server := range servers {
		if len(server.PrivateNet) > 0 {
			all = append(all, addressesOf(server, server.PrivateNet[0].Network.ID))
		}
	}
	return all, explain("list the control planes", err)
}

// OwnServers names the servers that bear an owner's label.
func (c *Client) OwnServers(ctx context.Context, owner string) ([]string, error) {
	servers, err := c.servers().list(ctx, labelled(ownedBy(owner)))
	names := make([]string, len(servers))
	for i, server := range servers {
		names[i] = server.Name
	}
	slices.Sort(names)
	return names, explain("list the cluster's servers", err)
}
