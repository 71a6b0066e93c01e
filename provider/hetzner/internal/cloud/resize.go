package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// resizingLabel is on a server from before we shut it down until it is on again.
const resizingLabel = cluster.AnnotationPrefix + "resizing"

// shutdownWindow bounds the calls that lead up to a shutdown, since the look that allowed it ages.
const shutdownWindow = time.Minute

// Instances gives the servers of the project's pools with a count, by ID.
func (c *Client) Instances(ctx context.Context) (map[string]cluster.Instance, error) {
	servers, err := c.servers().list(ctx, labelled(roleLabel))
	instances := map[string]cluster.Instance{}
	for _, server := range servers {
		instances[strconv.FormatInt(server.ID, 10)] = cluster.Instance{
			Size: server.ServerType.Name, Off: server.Status == hcloud.ServerStatusOff && !server.Locked, Resizing: server.Labels[resizingLabel] != "",
		}
	}
	return instances, explain("list the servers", err)
}

// instance finds a server by its ID alone.
func (c *Client) instance(ctx context.Context, id string) (*hcloud.Server, error) {
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not the ID of a server", id)
	}
	server, _, err := c.api.Server.GetByID(ctx, number)
	if server == nil && err == nil {
		err = ErrGone
	}
	return server, err
}

// Stop marks a server, shuts it down and waits until it is off. It never cuts the
// power, which could damage the data that a resize is meant to keep.
func (c *Client) Stop(ctx context.Context, id string, patience time.Duration) error {
	asking, cancel := context.WithTimeout(ctx, shutdownWindow)
	defer cancel()
	err := converge(asking, "shut the server down", func() error {
		server, err := c.instance(asking, id)
		if err == nil {
			err = c.setLabel(asking, server, resizingLabel, "true")
		}
		if err != nil || server.Status == hcloud.ServerStatusOff {
			return err
		}
		return c.finish(asking)(c.api.Server.Shutdown(asking, server))
	})
	if err != nil {
		return err
	}
	// The action ends once the server has been asked.
	err = until(ctx, patience, func() (bool, error) {
		server, err := c.instance(ctx, id)
		return err == nil && server.Status == hcloud.ServerStatusOff, err
	})
	if errors.Is(err, errGaveUp) {
		return fmt.Errorf("the server is not off %s after it was told to shut down (timeouts.boot). Power it off in the Hetzner Console, and run `pulumi up` again", patience)
	}
	return explain("wait for the server to be off", err)
}

// Start gives a server that is off a type, unless that is empty, powers it on and
// removes the mark of Stop. The disk keeps its size, so that the server can go back.
func (c *Client) Start(ctx context.Context, id, serverType string) error {
	refused := converge(ctx, "change the server's type to "+serverType, func() error {
		server, err := c.idleInstance(ctx, id)
		if err != nil || serverType == "" || server.ServerType.Name == serverType {
			return err
		}
		return c.finish(ctx)(c.api.Server.ChangeType(ctx, server, hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: serverType}, UpgradeDisk: false}))
	})
	// A change that succeeds starts the server by itself.
	err := converge(ctx, "power the server on", func() error {
		server, err := c.idleInstance(ctx, id)
		if err == nil && server.Status == hcloud.ServerStatusOff {
			err = c.finish(ctx)(c.api.Server.Poweron(ctx, server))
		}
		if err != nil {
			return err
		}
		return c.setLabel(ctx, server, resizingLabel, "")
	})
	if refused != nil && err == nil {
		return fmt.Errorf("%w. The server was started again as it was", refused)
	}
	return errors.Join(refused, err)
}

// idleInstance waits out an action whose reply was lost.
func (c *Client) idleInstance(ctx context.Context, id string) (server *hcloud.Server, err error) {
	err = until(ctx, actionPatience, func() (bool, error) {
		server, err = c.instance(ctx, id)
		return err == nil && !server.Locked && (server.Status == hcloud.ServerStatusRunning || server.Status == hcloud.ServerStatusOff), err
	})
	return server, err
}

// setLabel removes the label if the value is empty.
func (c *Client) setLabel(ctx context.Context, server *hcloud.Server, label, value string) error {
	if server.Labels[label] == value {
		return nil
	}
	labels := maps.Clone(server.Labels)
	if labels[label] = value; value == "" {
		delete(labels, label)
	}
	return c.servers().relabel(ctx, server, labels)
}

// PoolServer is a server of a pool with a count, as the cloud has it.
type PoolServer struct {
	Ref
	Offer
	Private bool
	server  *hcloud.Server
}

// PoolServers lists those of an owner, the oldest first.
func (c *Client) PoolServers(ctx context.Context, owner string) ([]PoolServer, error) {
	servers, err := c.servers().list(ctx, labelled(ownedBy(owner)+","+roleLabel))
	servers = slices.DeleteFunc(servers, func(s *hcloud.Server) bool { return s.Labels[roleLabel] == gatewayRole })
	slices.SortStableFunc(servers, func(a, b *hcloud.Server) int { return a.Created.Compare(b.Created) })
	all := make([]PoolServer, len(servers))
	for i, s := range servers {
		all[i] = PoolServer{Ref{s.ID, s.Name, owner, s.Labels[tokenLabel]}, Offer{s.ServerType.Name, s.Location.Name}, s.PublicNet.IPv4.IsUnspecified(), s}
	}
	return all, explain("list the cluster's servers", err)
}

// CheckResize says why Hetzner would not give a server another type. While a resize has
// left one of its cluster's servers off, a lack of capacity must not stop the update that starts it.
func (c *Client) CheckResize(ctx context.Context, s PoolServer, serverType string, all []PoolServer) error {
	want, err := c.serverType(ctx, Offer{serverType, s.Location})
	if err != nil {
		return err
	}
	soldOut := func(at hcloud.ServerTypeLocation) bool { return at.Location.Name == s.Location && !at.Available }
	midway := func(other PoolServer) bool { return other.server.Labels[resizingLabel] != "" }
	var reason string
	switch have := s.server.ServerType; {
	case have.Architecture != want.Architecture:
		reason = fmt.Sprintf("its architecture would change from %s to %s", have.Architecture, want.Architecture)
	case have.StorageType != want.StorageType:
		reason = fmt.Sprintf("its storage would change from %s to %s", have.StorageType, want.StorageType)
	case s.server.PrimaryDiskSize > want.Disk:
		reason = fmt.Sprintf("its disk of %d GB cannot shrink to %d GB", s.server.PrimaryDiskSize, want.Disk)
	case slices.ContainsFunc(want.Locations, soldOut) && !slices.ContainsFunc(all, midway):
		return fmt.Errorf("%s cannot be resized now, since %s is sold out in %s. Run `pulumi up` later, or choose another serverType", s.Name, serverType, s.Location)
	default:
		return nil
	}
	return fmt.Errorf("%s cannot be resized from %s to %s, since %s. Choose another serverType, or set onTypeChange to replace", s.Name, s.ServerType, serverType, reason)
}
