package cloud

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

func (c *Client) floatingIPs() kind[hcloud.FloatingIP] {
	api := &c.api.FloatingIP
	return kind[hcloud.FloatingIP]{
		noun: "floating IP", byID: api.GetByID, byName: api.GetByName,
		object: func(f *hcloud.FloatingIP) object { return object{f.ID, f.Name, f.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.FloatingIP, error) {
			return api.AllWithOpts(ctx, hcloud.FloatingIPListOpts{ListOpts: options})
		},
		relabel: func(ctx context.Context, f *hcloud.FloatingIP, labels map[string]string) error {
			return errorOf(api.Update(ctx, f, hcloud.FloatingIPUpdateOpts{Labels: labels}))
		},
		remove: func(ctx context.Context, f *hcloud.FloatingIP) error {
			if f.Server != nil {
				if err := c.finish(ctx)(api.Unassign(ctx, f)); err != nil {
					return err
				}
			}
			return outcomeOf(api.Delete(ctx, f))
		},
	}
}

// EnsureFloatingIP makes a floating IPv4 address, and gives it.
func (c *Client) EnsureFloatingIP(ctx context.Context, ref *Ref, home string) (address string, err error) {
	err = c.floatingIPs().ensure(ctx, ref, func() (*hcloud.FloatingIP, error) {
		result, _, err := c.api.FloatingIP.Create(ctx, hcloud.FloatingIPCreateOpts{
			Name: &ref.Name, Labels: ref.labels(), Type: hcloud.FloatingIPTypeIPv4, HomeLocation: &hcloud.Location{Name: home},
		})
		return result.FloatingIP, c.finish(ctx)(result.Action, nil, err)
	}, func(ip *hcloud.FloatingIP) error {
		address = ip.IP.String()
		return nil
	})
	return address, err
}

// ReadFloatingIP gives the ID of the server that has a floating IP, or zero.
func (c *Client) ReadFloatingIP(ctx context.Context, ref Ref) (server int64, err error) {
	ip, err := c.floatingIPs().read(ctx, ref)
	if err != nil || ip.Server == nil {
		return 0, err
	}
	return ip.Server.ID, nil
}

// AssignFloatingIP routes a floating IP to a server.
func (c *Client) AssignFloatingIP(ctx context.Context, ref Ref, server int64) error {
	return converge(ctx, "assign floating IP "+ref.Name, func() error {
		if holder, err := c.ReadFloatingIP(ctx, ref); err != nil || holder == server {
			return err
		}
		return c.finish(ctx)(c.api.FloatingIP.Assign(ctx, &hcloud.FloatingIP{ID: ref.ID}, &hcloud.Server{ID: server}))
	})
}

// DeleteFloatingIP deletes a floating IP.
func (c *Client) DeleteFloatingIP(ctx context.Context, ref Ref) error {
	return c.floatingIPs().delete(ctx, ref, nil)
}
