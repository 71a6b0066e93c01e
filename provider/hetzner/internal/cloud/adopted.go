package cloud

import (
	"context"
	"fmt"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// whyAdopted says what shows that the cloud controller manager did not make a load
// balancer, or is empty. It labels and attaches any that a Service names, so neither
// proves anything. Those that it makes have that one label, and no protection.
func whyAdopted(balancer *hcloud.LoadBalancer, clusterMade time.Time) string {
	switch {
	case balancer.Protection.Delete:
		return "is protected"
	case len(balancer.Labels) > 1:
		return "has labels of its own"
	case balancer.Created.Before(clusterMade):
		return "is older than the cluster"
	}
	return ""
}

// madeAt is when a cluster was made. An anchor that somebody deleted is made
// anew, so the cluster's own network is the better witness.
func (c *Client) madeAt(ctx context.Context, anchor Ref, network *hcloud.Network) (time.Time, error) {
	if network.Labels[ownerLabel] == anchor.Owner {
		return network.Created, nil
	}
	key, err := c.sshKeys().find(ctx, anchor)
	if err != nil || key == nil {
		return network.Created, explain("read SSH key "+anchor.Name, err)
	}
	return key.Created, nil
}

// spareAdopted names the load balancers that are the user's, and gives the others.
func (c *Client) spareAdopted(ctx context.Context, anchor Ref, network *hcloud.Network, balancers []*hcloud.LoadBalancer, report Reporter) (rest []*hcloud.LoadBalancer, err error) {
	if len(balancers) == 0 {
		return nil, nil
	}
	made, err := c.madeAt(ctx, anchor, network)
	if err != nil {
		return nil, err
	}
	for _, balancer := range balancers {
		why := whyAdopted(balancer, made)
		if why == "" {
			rest = append(rest, balancer)
			continue
		}
		report.Warn(fmt.Sprintf("Load balancer %s is kept, and still bills: a Kubernetes Service used it, but it %s. Delete it if you do not need it.", balancer.Name, why))
		// The network is about to go. One that may still need it stays in it, and stops the destroy there.
		if network.Labels[ownerLabel] != anchor.Owner || !balancer.PublicNet.Enabled || len(balancer.Targets) > 0 {
			continue
		}
		if err := c.finish(ctx)(c.api.LoadBalancer.DetachFromNetwork(ctx, balancer, hcloud.LoadBalancerDetachFromNetworkOpts{Network: network})); err != nil {
			return nil, explain("detach load balancer "+balancer.Name+" from the network", err)
		}
	}
	return rest, nil
}
