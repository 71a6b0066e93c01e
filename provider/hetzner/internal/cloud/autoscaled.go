package cloud

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
)

// Scope finds what a cluster's controllers made. They write no label of ours, so
// their own labels and membership of the cluster's network are the mark.
type Scope struct {
	// Prefix begins the name of each of the cluster's node groups.
	Prefix  string
	Network int64
}

func (s Scope) holds(server *hcloud.Server) bool {
	return strings.HasPrefix(server.Labels[autoscale.GroupLabel], s.Prefix+"-") && addressesOf(server, s.Network).Private != ""
}

func (c *Client) autoscaled(ctx context.Context, scope Scope) ([]*hcloud.Server, error) {
	servers, err := c.servers().list(ctx, labelled(autoscale.GroupLabel))
	return slices.DeleteFunc(servers, func(server *hcloud.Server) bool { return !scope.holds(server) }), explain("list the autoscaled servers", err)
}

// AutoscaledServers lists the servers that the cluster's autoscaler made.
func (c *Client) AutoscaledServers(ctx context.Context, scope Scope) ([]autoscale.Server, error) {
	found, err := c.autoscaled(ctx, scope)
	var servers []autoscale.Server
	for _, server := range found {
		if server.Status != hcloud.ServerStatusDeleting {
			servers = append(servers, autoscale.Server{ID: server.ID, Name: server.Name, Group: server.Labels[autoscale.GroupLabel], ServerType: server.ServerType.Name})
		}
	}
	return servers, err
}

// AutoscaledAddresses gives the private address of each of them that is running, by name.
func (c *Client) AutoscaledAddresses(ctx context.Context, scope Scope) (map[string]string, error) {
	found, err := c.autoscaled(ctx, scope)
	addresses := map[string]string{}
	for _, server := range found {
		if server.Status == hcloud.ServerStatusRunning {
			addresses[server.Name] = addressesOf(server, scope.Network).Private
		}
	}
	return addresses, err
}

// DeleteAutoscaled deletes one of them, if it is still in scope.
func (c *Client) DeleteAutoscaled(ctx context.Context, scope Scope, server autoscale.Server) error {
	found, _, err := c.api.Server.GetByID(ctx, server.ID)
	if err != nil || found == nil || !scope.holds(found) {
		return explain("read server "+server.Name, err)
	}
	return c.servers().removeAll(ctx, []*hcloud.Server{found})
}

// GuardAutoscaled moves them to another firewall.
func (c *Client) GuardAutoscaled(ctx context.Context, scope Scope, former, wanted int64) error {
	servers, err := c.autoscaled(ctx, scope)
	for _, server := range servers {
		err = errors.Join(err, explain("change the firewall of "+server.Name, c.swapFirewall(ctx, server, former, wanted)))
	}
	return err
}
