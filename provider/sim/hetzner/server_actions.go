package hetzner

import (
	"cmp"
	"crypto/rand"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

func (c *Cloud) routeServerActions() {
	plain := func(name, command string, work func(*server)) {
		routeAction(c, &c.servers, name, func(s *server, _ struct{}) (*action, error) {
			return c.act(command, s, func() { work(s) }), nil
		})
	}
	plain("poweron", "start_server", c.powerOn)
	plain("poweroff", "stop_server", c.powerOff)
	plain("reset", "reset_server", c.restart)
	plain("reboot", "reboot_server", c.restart)
	plain("disable_rescue", "disable_rescue", func(s *server) { s.rescueArmed = false })
	plain("enable_backup", "enable_backup", func(s *server) { s.backups = true })
	plain("remove_from_placement_group", "remove_from_placement_group", func(s *server) { s.group = nil })

	// The action ends when ACPI has been told, which is before the server is off.
	plain("shutdown", "shutdown_server", func(s *server) { c.soon(s, c.powerOff) })

	routeActionReply(c, &c.servers, "enable_rescue", c.enableRescue)
	routeActionReply(c, &c.servers, "create_image", c.createImage)
	routeAction(c, &c.servers, "rebuild", c.rebuild)
	routeAction(c, &c.servers, "change_type", c.changeServerType)
	routeAction(c, &c.servers, "attach_to_network", c.attachServerToNetwork)
	routeAction(c, &c.servers, "detach_from_network", c.detachServer)
	routeAction(c, &c.servers, "change_alias_ips", c.changeAliases)

	routeAction(c, &c.servers, "add_to_placement_group", func(s *server, body schema.ServerActionAddToPlacementGroupRequest) (*action, error) {
		if err := s.stopped(); err != nil {
			return nil, err
		}
		if err := c.place(s, body.PlacementGroup); err != nil {
			return nil, err
		}
		return c.act("add_to_placement_group", s, nil).orUndo(func() { s.group = nil }), nil
	})
	routeAction(c, &c.servers, "change_protection", func(s *server, body schema.ServerActionChangeProtectionRequest) (*action, error) {
		protected := or(body.Delete, s.protected)
		if protected != or(body.Rebuild, s.protected) {
			return nil, invalid("rebuild", "delete and rebuild must have the same value")
		}
		return c.act("change_protection", s, func() { s.protected = protected }), nil
	})
}

func (c *Cloud) enableRescue(s *server, body schema.ServerActionEnableRescueRequest) (reply, error) {
	if or(body.Type, "linux64") != "linux64" {
		return nil, invalid("type", "must be linux64")
	}
	keys, err := c.publicKeys(body.SSHKeys)
	if err != nil {
		return nil, err
	}
	password := rand.Text()
	a := c.act("enable_rescue", s, func() { s.rescueArmed, s.rescueKeys, s.rescuePassword = true, keys, password })
	return reply{"action": a.view(), "root_password": password}, nil
}

func (c *Cloud) rebuild(s *server, body schema.ServerActionRebuildRequest) (*action, error) {
	if s.protected {
		return nil, failure(Protected, "server is rebuild protected")
	}
	from, err := c.imageFor(s, body.Image)
	if err := cmp.Or(err, checkUserData(or(body.UserData, ""))); err != nil {
		return nil, err
	}
	return c.act("rebuild_server", s, func() {
		c.powerOff(s)
		c.scrapMachine(s)
		s.image, s.disk, s.userData = from, from.talos, or(body.UserData, s.userData)
		c.powerOn(s)
	}), nil
}

func (c *Cloud) changeServerType(s *server, body schema.ServerActionChangeTypeRequest) (*action, error) {
	kind, err := findServerType(body.ServerType)
	if err := cmp.Or(err, s.stopped()); err != nil {
		return nil, err
	}
	if kind.arch != s.kind.arch || kind.disk < s.diskSize {
		return nil, failure("invalid_server_type", "the server type does not fit the server")
	}
	if err := c.orderable(kind, s.location.Name); err != nil {
		return nil, err
	}
	return c.act("change_server_type", s, func() {
		if s.kind = kind; body.UpgradeDisk {
			s.diskSize = kind.disk
		}
		c.powerOn(s)
	}), nil
}

func (s *server) linkTo(network int64) (*link, error) {
	l, ok := first(s.links, func(l *link) bool { return l.network.id == network })
	if !ok {
		return nil, failure("server_not_attached_to_network", "server is not attached to the network")
	}
	return l, nil
}

func (c *Cloud) attachServer(s *server, id int64, ip, ipRange *string) (*link, error) {
	n, err := c.networks.get(id)
	if err != nil {
		return nil, err
	}
	switch _, absent := s.linkTo(id); {
	case absent == nil:
		return nil, failure("server_already_attached", "server is already attached to the network")
	case slices.ContainsFunc(s.links, func(l *link) bool { return l.network.ipRange.Overlaps(n.ipRange) }):
		return nil, failure("networks_overlap", "the network overlaps with one of the server's networks")
	case len(s.links) == maxNetworksPerServer:
		return nil, overLimit("networks_per_server", "a server can be attached to 3 networks")
	}

	l, err := c.join(n, s.location, ip, ipRange)
	if err == nil {
		s.links = append(s.links, l)
	}
	return l, err
}

func (c *Cloud) attachServerToNetwork(s *server, body schema.ServerActionAttachToNetworkRequest) (*action, error) {
	l, err := c.attachServer(s, body.Network, body.IP, body.IPRange)
	if err != nil {
		return nil, err
	}
	undo := func() { s.links = without(s.links, l) }
	if l.aliases, err = c.aliasesFor(l, each(body.AliasIPs, func(ip *string) string { return or(ip, "") })); err != nil {
		undo()
		return nil, err
	}
	return c.act("attach_to_network", s, s.plug).orUndo(undo), nil
}

func (c *Cloud) detachServer(s *server, body schema.ServerActionDetachFromNetworkRequest) (*action, error) {
	l, err := s.linkTo(body.Network)
	if err != nil {
		return nil, err
	}
	return c.act("detach_from_network", s, func() {
		s.links = without(s.links, l)
		s.plug()
	}), nil
}

func (c *Cloud) changeAliases(s *server, body schema.ServerActionChangeAliasIPsRequest) (*action, error) {
	l, err := s.linkTo(body.Network)
	if err != nil {
		return nil, err
	}
	aliases, err := c.aliasesFor(l, body.AliasIPs)
	if err != nil {
		return nil, err
	}
	return c.act("change_alias_ips", s, func() { l.aliases = aliases }), nil
}
