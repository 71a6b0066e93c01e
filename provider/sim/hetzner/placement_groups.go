package hetzner

import "github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

const (
	spread             = "spread"
	maxServersPerGroup = 10
)

type placementGroup struct{ base }

func (g *placementGroup) members(c *Cloud) []*server {
	return filter(c.servers.rows, func(s *server) bool { return s.group == g })
}

func (g *placementGroup) view(c *Cloud) any {
	return schema.PlacementGroup{ID: g.id, Name: g.name, Labels: g.labels, Created: g.created, Type: spread, Servers: ids(g.members(c))}
}

func (c *Cloud) routePlacementGroups() {
	c.placementGroups.route(c, "placement_group", nil)
	c.placementGroups.routeUpdate(c, nil)
	c.placementGroups.routeDelete(c, func(g *placementGroup) (reply, error) {
		if len(g.members(c)) > 0 {
			return nil, failure("resource_in_use", "placement group still has servers")
		}
		c.placementGroups.remove(g)
		return nil, nil
	})

	c.handle("POST /placement_groups", withBody(func(body schema.PlacementGroupCreateRequest) (reply, error) {
		meta, err := c.placementGroups.draft(c, body.Name, body.Labels, PlacementGroups)
		if err != nil {
			return nil, err
		}
		if body.Type != spread {
			return nil, invalid("type", "must be spread")
		}
		g := &placementGroup{meta}
		c.placementGroups.add(g)
		return reply{"placement_group": g.view(c)}, nil
	}))
}

func (c *Cloud) place(s *server, group int64) error {
	g, err := c.placementGroups.get(group)
	switch {
	case err != nil:
		return err
	case s.group != nil:
		return failure("already_in_placement_group", "server is already in a placement group")
	case len(g.members(c)) >= maxServersPerGroup:
		return failure("service_error", "placement group %d contains already %d servers", g.id, maxServersPerGroup)
	}
	s.group = g
	return nil
}
