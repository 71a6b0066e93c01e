package cloud

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Balancer is the load balancer in front of a cluster's Kubernetes API.
type Balancer struct {
	Type, Algorithm   string
	Public            bool
	Interval, Timeout time.Duration
	Retries           int
	Network           int64
}

// Addresses are where a server or a load balancer answers.
type Addresses struct{ Public, Private string }

func (c *Client) loadBalancers() kind[hcloud.LoadBalancer] {
	api := &c.api.LoadBalancer
	return kind[hcloud.LoadBalancer]{
		noun: "load balancer", byID: api.GetByID, byName: api.GetByName,
		object: func(b *hcloud.LoadBalancer) object { return object{b.ID, b.Name, b.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.LoadBalancer, error) {
			return api.AllWithOpts(ctx, hcloud.LoadBalancerListOpts{ListOpts: options})
		},
		relabel: func(ctx context.Context, b *hcloud.LoadBalancer, labels map[string]string) error {
			return errorOf(api.Update(ctx, b, hcloud.LoadBalancerUpdateOpts{Labels: labels}))
		},
		remove: func(ctx context.Context, b *hcloud.LoadBalancer) error {
			result, _, err := api.DeleteWithResult(ctx, b)
			return c.finish(ctx)(result.Action, nil, err)
		},
	}
}

func controlPlanesOf(owner string) string {
	return ownedBy(owner) + "," + roleLabel + "=" + string(cluster.ControlPlane)
}

// EnsureLoadBalancer makes the load balancer. It finds the control planes by
// label, so it needs no call when one comes or goes.
func (c *Client) EnsureLoadBalancer(ctx context.Context, ref *Ref, want Balancer, home string) (addresses Addresses, err error) {
	err = c.loadBalancers().ensure(ctx, ref, func() (*hcloud.LoadBalancer, error) {
		if err := c.checkBalancerType(ctx, want.Type); err != nil {
			return nil, err
		}
		result, _, err := c.api.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
			Name: ref.Name, Labels: ref.labels(), Location: &hcloud.Location{Name: home},
			LoadBalancerType: &hcloud.LoadBalancerType{Name: want.Type},
			Algorithm:        &hcloud.LoadBalancerAlgorithm{Type: hcloud.LoadBalancerAlgorithmType(want.Algorithm)},
			Network:          &hcloud.Network{ID: want.Network}, PublicInterface: &want.Public,
		})
		return result.LoadBalancer, c.finish(ctx)(result.Action, nil, err)
	}, func(*hcloud.LoadBalancer) error {
		balancer, err := c.attachedBalancer(ctx, *ref, want.Network)
		if err != nil {
			return err
		}
		for _, fix := range c.balancerFixes(ctx, balancer, ref.Owner, want) {
			if err := c.finish(ctx)(fix()); err != nil {
				return err
			}
		}
		if addresses.Private = balancerAddress(balancer, want.Network); !want.Public {
			return nil
		}
		if balancer.PublicNet.IPv4.IP == nil {
			if balancer, err = c.loadBalancers().read(ctx, *ref); err != nil {
				return err
			}
		}
		addresses.Public = balancer.PublicNet.IPv4.IP.String()
		return nil
	})
	return addresses, err
}

// attachedBalancer gives the load balancer once it is in the network.
func (c *Client) attachedBalancer(ctx context.Context, ref Ref, network int64) (balancer *hcloud.LoadBalancer, err error) {
	asked := false
	err = until(ctx, bootPatience, func() (bool, error) {
		if balancer, err = c.loadBalancers().read(ctx, ref); err != nil || balancerAddress(balancer, network) != "" {
			return true, err
		}
		if asked {
			return false, nil
		}
		asked = true
		err := c.finish(ctx)(c.api.LoadBalancer.AttachToNetwork(ctx, balancer, hcloud.LoadBalancerAttachToNetworkOpts{Network: &hcloud.Network{ID: network}}))
		return false, unless(err, hcloud.ErrorCodeLoadBalancerAlreadyAttached)
	})
	if err != nil {
		return nil, fmt.Errorf("wait for its private address: %w", err)
	}
	return balancer, nil
}

func balancerAddress(balancer *hcloud.LoadBalancer, network int64) string {
	for _, link := range balancer.PrivateNet {
		if link.Network.ID == network && link.IP != nil {
			return link.IP.String()
		}
	}
	return ""
}

func (c *Client) checkBalancerType(ctx context.Context, name string) error {
	types, err := c.api.LoadBalancerType.All(ctx)
	var names []string
	for _, offered := range types {
		names = append(names, offered.Name)
	}
	if err == nil && !slices.Contains(names, name) {
		return fmt.Errorf("there is no load balancer type %q at Hetzner; set loadBalancer.type to one of %s", name, strings.Join(names, ", "))
	}
	return err
}

type fix = func() (*hcloud.Action, *hcloud.Response, error)

// balancerFixes lists the calls that would make a load balancer what is wanted.
func (c *Client) balancerFixes(ctx context.Context, have *hcloud.LoadBalancer, owner string, want Balancer) []fix {
	api, port := &c.api.LoadBalancer, cluster.KubernetesPort
	var fixes []fix
	add := func(needed bool, call fix) {
		if needed {
			fixes = append(fixes, call)
		}
	}
	add(have.PublicNet.Enabled && !want.Public, func() (*hcloud.Action, *hcloud.Response, error) { return api.DisablePublicInterface(ctx, have) })
	add(!have.PublicNet.Enabled && want.Public, func() (*hcloud.Action, *hcloud.Response, error) { return api.EnablePublicInterface(ctx, have) })
	add(have.LoadBalancerType.Name != want.Type, func() (*hcloud.Action, *hcloud.Response, error) {
		if err := c.checkBalancerType(ctx, want.Type); err != nil {
			return nil, nil, err
		}
		return api.ChangeType(ctx, have, hcloud.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloud.LoadBalancerType{Name: want.Type}})
	})
	add(string(have.Algorithm.Type) != want.Algorithm, func() (*hcloud.Action, *hcloud.Response, error) {
		return api.ChangeAlgorithm(ctx, have, hcloud.LoadBalancerChangeAlgorithmOpts{Type: hcloud.LoadBalancerAlgorithmType(want.Algorithm)})
	})

	const tcp = hcloud.LoadBalancerServiceProtocolTCP
	i := slices.IndexFunc(have.Services, func(service hcloud.LoadBalancerService) bool { return service.ListenPort == port })
	add(i < 0, func() (*hcloud.Action, *hcloud.Response, error) {
		return api.AddService(ctx, have, hcloud.LoadBalancerAddServiceOpts{
			Protocol: tcp, ListenPort: &port, DestinationPort: &port, Proxyprotocol: new(false),
			HealthCheck: &hcloud.LoadBalancerAddServiceOptsHealthCheck{Protocol: tcp, Port: &port, Interval: &want.Interval, Timeout: &want.Timeout, Retries: &want.Retries},
		})
	})
	add(i >= 0 && !serves(have.Services[i], want), func() (*hcloud.Action, *hcloud.Response, error) {
		return api.UpdateService(ctx, have, port, hcloud.LoadBalancerUpdateServiceOpts{
			Protocol: tcp, DestinationPort: &port, Proxyprotocol: new(false),
			HealthCheck: &hcloud.LoadBalancerUpdateServiceOptsHealthCheck{Protocol: tcp, Port: &port, Interval: &want.Interval, Timeout: &want.Timeout, Retries: &want.Retries},
		})
	})
	targeted := slices.ContainsFunc(have.Targets, func(target hcloud.LoadBalancerTarget) bool {
		return target.LabelSelector != nil && target.LabelSelector.Selector == controlPlanesOf(owner)
	})
	add(!targeted, func() (*hcloud.Action, *hcloud.Response, error) {
		return api.AddLabelSelectorTarget(ctx, have, hcloud.LoadBalancerAddLabelSelectorTargetOpts{Selector: controlPlanesOf(owner), UsePrivateIP: new(true)})
	})
	return fixes
}

func serves(service hcloud.LoadBalancerService, want Balancer) bool {
	check := service.HealthCheck
	return service.Protocol == hcloud.LoadBalancerServiceProtocolTCP && service.DestinationPort == cluster.KubernetesPort && !service.Proxyprotocol &&
		check.Port == cluster.KubernetesPort && check.Interval == want.Interval && check.Timeout == want.Timeout && check.Retries == want.Retries
}

// ReadLoadBalancer reports whether the load balancer is still as wanted.
func (c *Client) ReadLoadBalancer(ctx context.Context, ref Ref, want Balancer) (same bool, err error) {
	balancer, err := c.loadBalancers().read(ctx, ref)
	return err == nil && balancerAddress(balancer, want.Network) != "" && len(c.balancerFixes(ctx, balancer, ref.Owner, want)) == 0, err
}

// DeleteLoadBalancer deletes the load balancer.
func (c *Client) DeleteLoadBalancer(ctx context.Context, ref Ref) error {
	return c.loadBalancers().delete(ctx, ref, nil)
}
