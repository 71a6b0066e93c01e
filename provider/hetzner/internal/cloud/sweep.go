package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

// serviceLabel is on each load balancer that a cloud controller manager made or adopted.
const serviceLabel = "hcloud-ccm/service-uid"

// Sweep deletes a cluster's servers, and the load balancers that no resource stands
// for: a killed run's, and the controllers'. It needs no Kubernetes API. If there
// are servers, guard may object.
func (c *Client) Sweep(ctx context.Context, anchor Ref, scope Scope, report Reporter, guard func() error) error {
	if taken, err := c.superseded(ctx, anchor, sweepLabel); taken || err != nil {
		return err
	}
	own, err := c.OwnServers(ctx, anchor.Owner)
	if err == nil && len(own) > 0 {
		report.Show(status.Of("delete "+health.Count(len(own), "server"), ""))
		err = guard()
	}
	if err != nil {
		return err
	}
	// Only while the gateway exists does a route in the user's network show as ours.
	if err := c.withdrawRoute(ctx, anchor.Owner, scope.Network); err != nil {
		return err
	}
	// The controllers run on control planes, so these go first.
	if err := errors.Join(c.servers().sweep(ctx, anchor.Owner), c.loadBalancers().sweep(ctx, anchor.Owner)); err != nil {
		return err
	}
	servers, err := c.autoscaled(ctx, scope)
	if err != nil {
		return err
	}
	if len(servers) > 0 {
		report.Show(status.Of("delete "+health.Count(len(servers), "autoscaled server"), ""))
	}
	return errors.Join(c.servers().removeAll(ctx, servers), c.sweepServices(ctx, anchor, scope.Network, report), c.reportVolumes(ctx, report))
}

// sweepServices has no cluster's label to go by. In a network that the user
// manages and that others still use, it cannot tell whose a load balancer is.
func (c *Client) sweepServices(ctx context.Context, anchor Ref, networkID int64, report Reporter) error {
	network, _, err := c.api.Network.GetByID(ctx, networkID)
	if err != nil || network == nil {
		return explain("read the network", err)
	}
	balancers, err := c.loadBalancers().list(ctx, labelled(serviceLabel))
	if err != nil {
		return explain("list the load balancers of Services", err)
	}
	shared := network.Labels[ownerLabel] != anchor.Owner && len(network.Servers) > 0
	balancers = slices.DeleteFunc(balancers, func(balancer *hcloud.LoadBalancer) bool {
		// Our servers are gone, so one that still has targets serves another cluster.
		if balancerAddress(balancer, networkID) == "" || len(balancer.Targets) > 0 && len(network.Servers) > 0 {
			return true
		}
		if shared {
			report.Warn(fmt.Sprintf("Load balancer %s is kept, and still bills: it belongs to a Kubernetes Service, but others use network %s too. Delete it if it was this cluster's.", balancer.Name, network.Name))
		}
		return shared
	})
	if balancers, err = c.spareAdopted(ctx, anchor, network, balancers, report); err != nil {
		return err
	}
	return c.loadBalancers().removeAll(ctx, balancers)
}

func (c *Client) reportVolumes(ctx context.Context, report Reporter) error {
	volumes, err := c.api.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: labelled("")})
	var names []string
	for _, volume := range volumes {
		if volume.Server == nil {
			names = append(names, fmt.Sprintf("%s (%d GB)", volume.Name, volume.Size))
		}
	}
	if len(names) > 0 {
		report.Warn("Volumes are kept, and still bill. These are now attached to no server: " + strings.Join(names, ", ") + ". Delete those whose data you do not need.")
	}
	return explain("list the volumes", err)
}

// DeleteAnchor deletes whatever a killed run left under the owner's label, and
// last the anchor. It fails with ErrKept while the owner has servers: those come
// only after a Sweep is in state and go with it, so they are another state's.
func (c *Client) DeleteAnchor(ctx context.Context, anchor Ref) error {
	if taken, err := c.superseded(ctx, anchor, tokenLabel); taken || err != nil {
		return err
	}
	if servers, err := c.OwnServers(ctx, anchor.Owner); len(servers) > 0 || err != nil {
		return cmp.Or(err, ErrKept)
	}
	for _, sweep := range []func(context.Context, string) error{
		c.loadBalancers().sweep, c.floatingIPs().sweep, c.snapshots().sweep,
		c.placementGroups().sweep, c.firewalls().sweep, c.networks().sweep, c.sshKeys().sweep,
	} {
		if err := sweep(ctx, anchor.Owner); err != nil {
			return err
		}
	}
	return nil
}
