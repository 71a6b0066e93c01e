package cloud

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// NetworkCapacity is the most servers and load balancers that a network holds.
const NetworkCapacity = 100

func (c *Client) networks() kind[hcloud.Network] {
	api := &c.api.Network
	return kind[hcloud.Network]{
		noun: "network", byID: api.GetByID, byName: api.GetByName,
		object: func(n *hcloud.Network) object { return object{n.ID, n.Name, n.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.Network, error) {
			return api.AllWithOpts(ctx, hcloud.NetworkListOpts{ListOpts: options})
		},
		relabel: func(ctx context.Context, n *hcloud.Network, labels map[string]string) error {
			return errorOf(api.Update(ctx, n, hcloud.NetworkUpdateOpts{Labels: labels}))
		},
		remove: c.removeNetwork,
	}
}

// EnsureNetwork makes a network whose first /24 is a subnet in the zone of a
// location. The rest stays free for routes.
func (c *Client) EnsureNetwork(ctx context.Context, ref *Ref, ipRange netip.Prefix, home string) error {
	location, err := c.location(ctx, home)
	if err != nil {
		return err
	}
	return c.networks().ensure(ctx, ref, func() (*hcloud.Network, error) {
		network, _, err := c.api.Network.Create(ctx, hcloud.NetworkCreateOpts{
			Name: ref.Name, Labels: ref.labels(), IPRange: new(ipNet(ipRange)),
			Subnets: []hcloud.NetworkSubnet{{
				Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: location.NetworkZone, IPRange: new(ipNet(netip.PrefixFrom(ipRange.Addr(), 24))),
			}},
		})
		return network, err
	}, nil)
}

// Subnets gives those of a network that servers in a location can join.
func (c *Client) Subnets(ctx context.Context, id int64, home string) ([]string, error) {
	location, err := c.location(ctx, home)
	if err != nil {
		return nil, err
	}
	network, _, err := c.api.Network.GetByID(ctx, id)
	if err != nil {
		return nil, explain("read the network", err)
	}
	if network == nil {
		return nil, fmt.Errorf("the project has no network %d; check network.id, or run `pulumi up --refresh` if it was deleted", id)
	}
	var subnets []string
	for _, subnet := range network.Subnets {
		if subnet.NetworkZone == location.NetworkZone && subnet.Type != hcloud.NetworkSubnetTypeVSwitch {
			subnets = append(subnets, subnet.IPRange.String())
		}
	}
	if len(subnets) == 0 {
		return nil, fmt.Errorf("network %s has no subnet in %s, the zone of %s; choose a location in the network's zone", network.Name, location.NetworkZone, location.Name)
	}
	return subnets, nil
}

// ReadNetwork fails with ErrGone if the network has been deleted.
func (c *Client) ReadNetwork(ctx context.Context, ref Ref) error {
	_, err := c.networks().read(ctx, ref)
	return err
}

// DeleteNetwork deletes a network that is empty.
func (c *Client) DeleteNetwork(ctx context.Context, ref Ref) error {
	return c.networks().delete(ctx, ref, nil)
}

// removeNetwork refuses while there are members: Hetzner would cut them off.
func (c *Client) removeNetwork(ctx context.Context, network *hcloud.Network) error {
	servers, err := namesOf(ctx, c.servers(), network.Servers)
	if err != nil {
		return err
	}
	balancers, err := namesOf(ctx, c.loadBalancers(), network.LoadBalancers)
	if err != nil {
		return err
	}
	if members := slices.Concat(servers, balancers); len(members) > 0 {
		return fmt.Errorf("it still holds what this cluster did not make: %s. Delete or detach that, then run `pulumi destroy` again", strings.Join(members, ", "))
	}
	return outcomeOf(c.api.Network.Delete(ctx, network))
}

// namesOf names the objects that still exist, of some that are known by ID.
func namesOf[T any](ctx context.Context, k kind[T], stubs []*T) ([]string, error) {
	var names []string
	for _, stub := range stubs {
		found, _, err := k.byID(ctx, k.object(stub).id)
		if err != nil {
			return nil, err
		}
		if found != nil {
			names = append(names, k.noun+" "+k.object(found).name)
		}
	}
	return names, nil
}

// CheckRoom reports whether the declared servers and the cluster's load balancer fit in a
// network beside what it holds now. Old servers leave only after the new ones have joined.
func (c *Client) CheckRoom(ctx context.Context, networkID int64, owner string, declared []string) error {
	network, _, err := c.api.Network.GetByID(ctx, networkID)
	if err != nil || network == nil || len(network.Servers)+len(network.LoadBalancers)+len(declared) < NetworkCapacity {
		return explain("read the network", err)
	}
	existing, err := c.OwnServers(ctx, owner)
	if err != nil {
		return err
	}
	balancers, err := c.loadBalancers().list(ctx, labelled(ownedBy(owner)))
	if err != nil {
		return explain("list the cluster's load balancers", err)
	}
	added := len(slices.DeleteFunc(slices.Clone(declared), func(name string) bool { return slices.Contains(existing, name) }))
	if len(balancers) == 0 {
		added++
	}
	if held := len(network.Servers) + len(network.LoadBalancers); held+added > NetworkCapacity {
		return fmt.Errorf("network %s holds %d servers and load balancers, and %d more would pass Hetzner's limit of %d. Old servers leave only after the new ones have joined, "+
			"so change one pool at a time, or lower a count first. No server was created", network.Name, held, added, NetworkCapacity)
	}
	return nil
}

func ipNet(prefix netip.Prefix) net.IPNet {
	return net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
