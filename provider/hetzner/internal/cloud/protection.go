package cloud

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// protectedLabel says that a server's protection is ours to lift. It is written
// before that is set, and removed after it is lifted. Any other is the user's own.
const protectedLabel = cluster.AnnotationPrefix + "protected"

// protectionLabels spare a new server the request that labels it.
func protectionLabels(labels map[string]string, protected bool) map[string]string {
	if protected {
		labels[protectedLabel] = "true"
	}
	return labels
}

// protect sets a server's delete and rebuild protection, or lifts ours.
func (c *Client) protect(ctx context.Context, server *hcloud.Server, protected bool) error {
	switch {
	case !protected:
		if err := c.liftProtection(ctx, server); err != nil {
			return err
		}
		return c.setLabel(ctx, server, protectedLabel, "")
	case server.Protection.Delete:
		return nil
	}
	if err := c.setLabel(ctx, server, protectedLabel, "true"); err != nil {
		return err
	}
	return c.changeProtection(ctx, server, true)
}

func (c *Client) liftProtection(ctx context.Context, server *hcloud.Server) error {
	if !server.Protection.Delete || server.Labels[protectedLabel] == "" {
		return nil
	}
	return c.changeProtection(ctx, server, false)
}

// changeProtection gives both kinds one value, as Hetzner demands.
func (c *Client) changeProtection(ctx context.Context, server *hcloud.Server, on bool) error {
	return c.finish(ctx)(c.api.Server.ChangeProtection(ctx, server, hcloud.ServerChangeProtectionOpts{Delete: &on, Rebuild: &on}))
}

// protectedAsWanted allows for a protection of the user's own.
func protectedAsWanted(server *hcloud.Server, protected bool) bool {
	return protected && server.Protection.Delete || !protected && server.Labels[protectedLabel] == ""
}
