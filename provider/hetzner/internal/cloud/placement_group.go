package cloud

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

func (c *Client) placementGroups() kind[hcloud.PlacementGroup] {
	api := &c.api.PlacementGroup
	return kind[hcloud.PlacementGroup]{
		noun: "placement group", byID: api.GetByID, byName: api.GetByName,
		object: func(g *hcloud.PlacementGroup) object { return object{g.ID, g.Name, g.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.PlacementGroup, error) {
			return api.AllWithOpts(ctx, hcloud.PlacementGroupListOpts{ListOpts: options})
		},
		relabel: func(ctx context.Context, g *hcloud.PlacementGroup, labels map[string]string) error {
			return errorOf(api.Update(ctx, g, hcloud.PlacementGroupUpdateOpts{Labels: labels}))
		},
		remove: func(ctx context.Context, g *hcloud.PlacementGroup) error { return outcomeOf(api.Delete(ctx, g)) },
	}
}

// EnsurePlacementGroup makes a group that keeps its servers on separate hosts.
func (c *Client) EnsurePlacementGroup(ctx context.Context, ref *Ref) error {
	return c.placementGroups().ensure(ctx, ref, func() (*hcloud.PlacementGroup, error) {
		result, _, err := c.api.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: ref.Name, Labels: ref.labels(), Type: hcloud.PlacementGroupTypeSpread})
		return result.PlacementGroup, c.finish(ctx)(result.Action, nil, err)
	}, nil)
}

// ReadPlacementGroup fails with ErrGone if the group has been deleted.
func (c *Client) ReadPlacementGroup(ctx context.Context, ref Ref) error {
	_, err := c.placementGroups().read(ctx, ref)
	return err
}

// DeletePlacementGroup deletes a group, or fails with ErrKept if it has servers.
func (c *Client) DeletePlacementGroup(ctx context.Context, ref Ref) error {
	return c.placementGroups().delete(ctx, ref, func(group *hcloud.PlacementGroup) error {
		if len(group.Servers) > 0 {
			return ErrKept
		}
		return nil
	})
}
