package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// nodeMonitorPeriod is how often a Node that is not Ready, or that matched no
// server, is looked up again.
const nodeMonitorPeriod = 5 * time.Second

type cloudController struct {
	*process

	network   *hcloud.Network
	privateIP bool

	lookedUp map[types.UID]time.Time
	balanced map[types.UID]attempt
}

func startCloudController(ctx context.Context, p *process) (func(context.Context), error) {
	c := &cloudController{process: p, lookedUp: map[types.UID]time.Time{}, balanced: map[types.UID]attempt{}}

	var err error
	if c.privateIP, err = p.envBool("HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP", false); err != nil {
		return nil, err
	}
	if _, err = p.envBool("HCLOUD_NETWORK_ROUTES_ENABLED", true); err != nil {
		return nil, err
	}
	switch {
	case !p.atLeast("1.30.1"):
		return nil, errors.New("panic: runtime error: invalid memory address or nil pointer dereference (servers have no datacenter)")
	case parseFlags(p.args).text("cloud-provider", "") != "hcloud":
		return nil, errors.New("--cloud-provider must be hcloud")
	case p.env["HCLOUD_LOAD_BALANCERS_LOCATION"] != "" && p.env["HCLOUD_LOAD_BALANCERS_NETWORK_ZONE"] != "":
		return nil, errors.New("only one of HCLOUD_LOAD_BALANCERS_LOCATION and HCLOUD_LOAD_BALANCERS_NETWORK_ZONE can be set")
	}
	if _, _, err := p.cloud.Location.List(ctx, hcloud.LocationListOpts{}); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.findNetwork(ctx), c.checkRights(ctx)); err != nil {
		return nil, err
	}

	return func(ctx context.Context) {
		for turn := 0; sleep(ctx, tick); turn++ {
			if c.syncNodes(ctx); turn%4 == 0 {
				c.syncServices(ctx)
			}
		}
	}, nil
}

// checkRights also asks for those that only the real one uses.
func (c *cloudController) checkRights(ctx context.Context) error {
	return cmp.Or(
		c.may(ctx, "list watch", "nodes services configmaps"), c.may(ctx, "get update patch delete", "nodes"),
		c.may(ctx, "patch", "nodes/status services/status events"), c.may(ctx, "create", "events"),
	)
}

func (c *cloudController) findNetwork(ctx context.Context) (err error) {
	name := c.env["HCLOUD_NETWORK"]
	if name == "" {
		return nil
	}
	if c.network, _, err = c.cloud.Network.Get(ctx, name); err != nil || c.network == nil {
		return cmp.Or(err, fmt.Errorf("network %s not found", name))
	}
	own, _, err := c.cloud.Server.GetByName(ctx, c.ServerOf(c.pod.Spec.NodeName))
	if err == nil && (own == nil || own.PrivateNetFor(c.network) == nil) {
		return fmt.Errorf("this node is not attached to network %s", name)
	}
	return err
}

// syncNodes initializes new Nodes, and deletes those whose server has gone. A
// Node that is Ready is never looked up, so it outlives its server for a while.
func (c *cloudController) syncNodes(ctx context.Context) {
	due := filter(c.cluster.Nodes(), func(node *corev1.Node) bool {
		return (hasTaint(node, uninitializedTaint) || !isReady(node)) && time.Since(c.lookedUp[node.UID]) > nodeMonitorPeriod
	})
	if len(due) == 0 {
		return
	}
	servers, err := c.cloud.Server.All(ctx)

	for _, node := range due {
		c.lookedUp[node.UID] = time.Now()
		if err != nil {
			continue
		}
		// What fails here is tried again in the next period.
		switch server := find(servers, func(s *hcloud.Server) bool { return runsOn(node, s) }); {
		case server == nil && !isReady(node):
			_ = c.client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))})
		case server != nil && hasTaint(node, uninitializedTaint) && c.ownsAddresses(server, node):
			_ = c.editNode(ctx, node.Name, func(node *corev1.Node) {
				node.Spec.ProviderID = providerID(server)
				maps.Copy(node.Labels, cloudLabels(server.ServerType.Name, server.Location.Name))
				removeTaint(node, uninitializedTaint)
			})
		}
	}
}

// ownsAddresses is false if the kubelet chose an address that Hetzner does not
// list for the server: a floating IP, or one on a network other than HCLOUD_NETWORK.
func (c *cloudController) ownsAddresses(server *hcloud.Server, node *corev1.Node) bool {
	known := []string{server.PublicNet.IPv4.IP.String()}
	if c.network != nil && server.PrivateNetFor(c.network) != nil {
		known = append(known, server.PrivateNetFor(c.network).IP.String())
	}
	return !slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool {
		return address.Type == corev1.NodeInternalIP && !slices.Contains(known, address.Address)
	})
}
