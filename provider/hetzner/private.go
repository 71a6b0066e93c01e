package hetzner

import (
	"context"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// lacksPublicIP reads the publicIp of a pool or a server.
func lacksPublicIP(in inferx.Input) bool {
	public, known := in.Get("publicIp").Bool()
	return known && !public
}

// checkPrivatePools refuses those that could not get out, or not be reached.
func (d declaration) checkPrivatePools() {
	for i, p := range d.pools {
		if !p.Private {
			continue
		}
		public, access := p.in.Get("publicIp"), d.in.Get("access")
		other := slices.IndexFunc(d.pools, func(q pool) bool { return q.Autoscaled && !q.Private && !q.in.Get("publicIp").IsUnknown() })
		switch {
		case !d.in.Get("nat").IsSet():
			public.Failf("its servers could pull no image; add nat, such as {serverType: cx23}")
		case p.FloatingIP:
			public.Failf("floatingIp needs a public link; remove one of the two")
		case i == 0 && d.sharesIP():
			public.Failf("sharedIp needs a public link; remove one of the two")
		case i == 0 && !access.IsUnknown() && !isPrivate(access):
			public.Failf("the provider could reach no control plane; set access to private, and run Pulumi in the network or give the provider a proxy there")
		case p.Autoscaled && other >= 0:
			public.Failf("the autoscaler has one such setting for all its pools; give pool %s the same, or give one of the two a count", d.pools[other].Name)
		}
	}
}

// checkReachable refuses a new server that the provider could not configure. Only a
// node that has its config trusts a control plane, and so can be reached through one.
func checkReachable(ctx context.Context, c serverCall) error {
	access := c.Inputs.Get("access")
	if c.State.CloudID != "" || !lacksPublicIP(c.Inputs) || access.IsUnknown() || isPrivate(access) || resources.HasProxy(ctx) {
		return nil
	}
	return fmt.Errorf("%s would have no public address, and a blank machine cannot be reached through a control plane. "+
		"Give the provider a proxy in the cluster's network, or run Pulumi there and set access to private, or give the pool autoscale: those servers configure themselves", c.ref.Name)
}

// checkCapacity counts the load balancer and the gateway, which take a place in the network
// as a node does. It only warns if all fits until a pool grows, since such a cluster works.
func (d declaration) checkCapacity() (warnings []string) {
	besides, others := "the load balancer", 1
	if nat := d.in.Get("nat"); nat.Get("serverType").IsSet() && !nat.IsUnknown() {
		besides, others = "the load balancer and the gateway", 2
	}
	least, most := others, others
	for _, p := range d.pools {
		least, most = least+p.Most()-p.Max+p.Min, most+p.Most()
	}
	const text = "with the control planes and %s, the pools take %s%d places, and a Hetzner network has %d; lower %s"
	switch {
	case most <= cloud.NetworkCapacity || most-others > cloud.NetworkCapacity: // readPools reports the latter.
	case least > cloud.NetworkCapacity:
		d.in.Get("workerPools").Failf(text, besides, "", least, cloud.NetworkCapacity, "a count or an autoscale.min")
	default:
		warnings = append(warnings, fmt.Sprintf("workerPools: "+text, besides, "up to ", most, cloud.NetworkCapacity, "an autoscale.max, which cannot be reached"))
	}
	return warnings
}
