package hetzner_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
)

// cidr keeps host bits, which net.ParseCIDR clears.
func cidr(text string) *net.IPNet {
	ip, block, _ := net.ParseCIDR(text)
	return &net.IPNet{IP: ip, Mask: block.Mask}
}

func subnet(text string, zone hcloud.NetworkZone) hcloud.NetworkSubnet {
	return hcloud.NetworkSubnet{Type: "cloud", IPRange: cidr(text), NetworkZone: zone}
}

func (p project) network(name string) *hcloud.Network {
	return got(p.api.Network.Create(p.ctx, hcloud.NetworkCreateOpts{
		Name: name, IPRange: cidr("10.0.0.0/16"), Subnets: []hcloud.NetworkSubnet{subnet("10.0.0.0/24", "eu-central")},
	}))
}

func allow(port, source string) hcloud.FirewallRule {
	return hcloud.FirewallRule{Direction: "in", Protocol: "tcp", Port: &port, SourceIPs: []net.IPNet{*cidr(source)}}
}

func TestNetworksKeepToTheirRules(t *testing.T) {
	p := newProject(t)
	for _, bad := range []string{"198.51.100.0/24", "10.0.0.0/25"} {
		requireCode(t, "invalid_input", errOf(p.api.Network.Create(p.ctx, hcloud.NetworkCreateOpts{Name: "n", IPRange: cidr(bad)})))
	}
	network := p.network("n")
	for _, bad := range []hcloud.NetworkSubnet{subnet("10.0.0.128/25", "eu-central"), subnet("10.1.0.0/24", "eu-central"), subnet("10.0.1.0/24", "us-east")} {
		requireCode(t, "invalid_input", errOf(p.api.Network.AddSubnet(p.ctx, network, hcloud.NetworkAddSubnetOpts{Subnet: bad})))
	}
	second := subnet("10.0.1.0/24", "eu-central")
	p.done(p.api.Network.AddSubnet(p.ctx, network, hcloud.NetworkAddSubnetOpts{Subnet: second}))

	a := p.AddServer(hcloud.ServerCreateOpts{Name: "a", Networks: []*hcloud.Network{network}})
	require.Equal(t, "10.0.0.2", a.PrivateNet[0].IP.String(), "the first address is the gateway's")

	b, attach := p.AddServer(hcloud.ServerCreateOpts{Name: "b"}), p.api.Server.AttachToNetwork
	requireCode(t, "ip_not_available", errOf(attach(p.ctx, b, hcloud.ServerAttachToNetworkOpts{Network: network, IP: a.PrivateNet[0].IP})))
	p.done(attach(p.ctx, b, hcloud.ServerAttachToNetworkOpts{Network: network, IPRange: second.IPRange}))
	require.Equal(t, "10.0.1.1", p.Server("b").PrivateNet[0].IP.String())
	requireCode(t, "server_already_attached", errOf(attach(p.ctx, b, hcloud.ServerAttachToNetworkOpts{Network: network})))

	requireCode(t, "service_error", errOf(p.api.Network.DeleteSubnet(p.ctx, network, hcloud.NetworkDeleteSubnetOpts{Subnet: second})))
	require.NoError(t, deleted(p.api.Network.Delete(p.ctx, network)))
	require.Empty(t, p.Server("b").PrivateNet)
}

func TestANetworkHoldsAHundredServers(t *testing.T) {
	p := newProject(t)
	network := p.network("n")

	var err error
	for i := 0; err == nil && i < 200; i++ {
		options := plainServer(fmt.Sprint("s-", i))
		options.Networks = []*hcloud.Network{network}
		err = p.create(options)
	}
	requireCode(t, hcloud.ErrorCodeResourceLimitExceeded, err)
	require.Len(t, p.Held()["servers"], 100)
}

func TestAFirewallInUseCannotBeDeleted(t *testing.T) {
	p := newProject(t)
	for _, bad := range []hcloud.FirewallRule{allow("50000", "198.51.100.7/24"), allow("2-1", "0.0.0.0/0")} {
		requireCode(t, "invalid_input", errOf(p.api.Firewall.Create(p.ctx, hcloud.FirewallCreateOpts{Name: "f", Rules: []hcloud.FirewallRule{bad}})))
	}

	byLabel := []hcloud.FirewallResource{{Type: "label_selector", LabelSelector: &hcloud.FirewallResourceLabelSelector{Selector: "cluster=a"}}}
	created := got(p.api.Firewall.Create(p.ctx, hcloud.FirewallCreateOpts{Name: "f", Rules: []hcloud.FirewallRule{allow("50000", "198.51.100.7/32")}, ApplyTo: byLabel}))
	p.Await(created.Actions...)

	require.Len(t, p.AddServer(hcloud.ServerCreateOpts{Name: "in", Labels: map[string]string{"cluster": "a"}}).PublicNet.Firewalls, 1)
	require.Empty(t, p.AddServer(hcloud.ServerCreateOpts{Name: "out"}).PublicNet.Firewalls)
	requireCode(t, "firewall_already_applied", errOf(p.api.Firewall.ApplyResources(p.ctx, created.Firewall, byLabel)))
	requireCode(t, "resource_in_use", deleted(p.api.Firewall.Delete(p.ctx, created.Firewall)))

	p.Await(got(p.api.Firewall.RemoveResources(p.ctx, created.Firewall, byLabel))...)
	require.NoError(t, deleted(p.api.Firewall.Delete(p.ctx, created.Firewall)))
}

func TestALoadBalancerNeedsItsNetworkForPrivateTargets(t *testing.T) {
	p := newProject(t)
	network, balancers := p.network("n"), &p.api.LoadBalancer
	p.AddServer(hcloud.ServerCreateOpts{Name: "cp", Labels: map[string]string{"role": "cp"}, Networks: []*hcloud.Network{network}})

	created := got(balancers.Create(p.ctx, hcloud.LoadBalancerCreateOpts{
		Name: "api", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		Algorithm: &hcloud.LoadBalancerAlgorithm{Type: "least_connections"},
	}))
	p.Await(created.Action)
	balancer, private := created.LoadBalancer, hcloud.LoadBalancerAddLabelSelectorTargetOpts{Selector: "role=cp", UsePrivateIP: new(true)}

	requireCode(t, "load_balancer_not_attached_to_network", errOf(balancers.AddLabelSelectorTarget(p.ctx, balancer, private)))
	requireCode(t, "load_balancer_not_attached_to_network", errOf(balancers.DisablePublicInterface(p.ctx, balancer)))
	p.done(balancers.AttachToNetwork(p.ctx, balancer, hcloud.LoadBalancerAttachToNetworkOpts{Network: network, IP: net.ParseIP("10.0.0.254")}))
	p.done(balancers.AddLabelSelectorTarget(p.ctx, balancer, private))
	requireCode(t, "target_already_defined", errOf(balancers.AddLabelSelectorTarget(p.ctx, balancer, private)))
	p.done(balancers.DisablePublicInterface(p.ctx, balancer))

	p.done(balancers.AddService(p.ctx, balancer, hcloud.LoadBalancerAddServiceOpts{
		Protocol: "tcp", ListenPort: new(6443), DestinationPort: new(6443), Proxyprotocol: new(false),
		HealthCheck: &hcloud.LoadBalancerAddServiceOptsHealthCheck{
			Protocol: "tcp", Port: new(6443), Interval: new(time.Minute), Timeout: new(time.Second), Retries: new(1),
		},
	}))
	every := func(interval time.Duration) hcloud.LoadBalancerUpdateServiceOpts {
		return hcloud.LoadBalancerUpdateServiceOpts{HealthCheck: &hcloud.LoadBalancerUpdateServiceOptsHealthCheck{
			Protocol: "tcp", Port: new(6443), Interval: &interval, Timeout: new(2 * time.Second), Retries: new(2),
		}}
	}
	requireCode(t, "invalid_input", errOf(balancers.UpdateService(p.ctx, balancer, 6443, every(time.Second))))
	p.done(balancers.UpdateService(p.ctx, balancer, 6443, every(5*time.Second)))

	balancer = got(balancers.GetByID(p.ctx, balancer.ID))
	require.False(t, balancer.PublicNet.Enabled)
	require.EqualValues(t, "least_connections", balancer.Algorithm.Type)
	require.Equal(t, 5*time.Second, balancer.Services[0].HealthCheck.Interval)
	require.Equal(t, 6443, balancer.Services[0].DestinationPort)
	require.Len(t, balancer.Targets[0].Targets, 1)
	require.Len(t, got(p.api.Network.GetByID(p.ctx, network.ID)).LoadBalancers, 1)

	p.Await(got(balancers.DeleteWithResult(p.ctx, balancer)).Action)
	require.Empty(t, p.Held()["loadBalancers"])
}
