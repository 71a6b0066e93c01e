package hetzner

import (
	"cmp"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// volume is a record only: no machine sees it as a disk.
type volume struct {
	base

	size     int
	format   *string
	location schema.Location
	server   *server
}

func (v *volume) view(*Cloud) any {
	shown := schema.Volume{
		ID: v.id, Name: v.name, Labels: v.labels, Created: v.created, Status: "available", Size: v.size, Format: v.format,
		Location: v.location, LinuxDevice: fmt.Sprint("/dev/disk/by-id/scsi-0HC_Volume_", v.id),
		Protection: schema.VolumeProtection{Delete: v.protected},
	}
	if v.server != nil {
		shown.Server = &v.server.id
	}
	return shown
}

func (v *volume) attach(s *server) error {
	switch {
	case v.server != nil:
		return failure("volume_already_attached", "volume is already attached to a server")
	case v.location != s.location:
		return invalid("server", "server and volume must be in one location")
	}
	v.server = s
	return nil
}

func (v *volume) detach() { v.server = nil }

func (c *Cloud) routeVolumes() {
	t := &c.volumes
	t.route(c, "volume", nil)
	t.routeUpdate(c, nil)
	t.routeProtection(c)
	t.routeDelete(c, func(v *volume) (reply, error) {
		if v.server != nil {
			return nil, failure("service_error", "volume with ID '%d' is still attached to a server", v.id)
		}
		t.remove(v)
		return nil, nil
	})
	c.handle("POST /volumes", withBody(c.createVolume))

	routeAction(c, t, "attach", func(v *volume, body schema.VolumeActionAttachVolumeRequest) (*action, error) {
		s, err := c.servers.get(body.Server)
		if err == nil {
			err = v.attach(s)
		}
		if err != nil {
			return nil, err
		}
		return c.act("attach_volume", v, nil).orUndo(v.detach), nil
	})
	routeAction(c, t, "detach", func(v *volume, _ struct{}) (*action, error) { return c.act("detach_volume", v, v.detach), nil })
}

func (c *Cloud) createVolume(body schema.VolumeCreateRequest) (reply, error) {
	meta, err := c.volumes.draft(c, body.Name, body.Labels, Volumes)
	where := or(body.Location, schema.IDOrName{})
	s, location, homeErr := c.homeOf("location", cmp.Or(where.Name, fmt.Sprint(where.ID)), body.Server)
	if err := cmp.Or(err, homeErr); err != nil {
		return nil, err
	}
	if body.Size < 10 || body.Size > 10240 {
		return nil, invalid("size", "must be between 10 and 10240")
	}

	v := &volume{base: meta, size: body.Size, format: body.Format, location: location, server: s}
	c.volumes.add(v)
	a := c.act("create_volume", v, nil).orUndo(func() { c.volumes.remove(v) })
	return reply{"volume": v.view(c), "action": a.view(), "next_actions": []any{}}, nil
}
