package hetzner

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

const maxUserData = 32 << 10

const (
	statusInitializing = "initializing"
	statusStarting     = "starting"
	statusRunning      = "running"
	statusOff          = "off"
	statusDeleting     = "deleting"
)

type server struct {
	base
	computer

	kind       serverType
	location   schema.Location
	diskSize   int
	image      *image
	userData   string
	ipv4, ipv6 *primaryIP
	links      []*link
	group      *placementGroup
	backups    bool
}

func (s *server) view(c *Cloud) any {
	shown := schema.Server{
		ID: s.id, Name: s.name, Labels: s.labels, Created: s.created, Status: s.currentStatus(), Locked: c.idle(s) != nil,
		ServerType: s.kind.view(c), Location: s.location, PrimaryDiskSize: s.diskSize, RescueEnabled: s.rescueArmed,
		Protection:    schema.ServerProtection{Delete: s.protected, Rebuild: s.protected},
		Volumes:       ids(filter(c.volumes.rows, func(v *volume) bool { return v.server == s })),
		LoadBalancers: ids(filter(c.loadBalancers.rows, func(l *loadBalancer) bool { return slices.Contains(c.backends(l), s) })),
		PrivateNet: each(s.links, func(l *link) schema.ServerPrivateNet {
			return schema.ServerPrivateNet{
				Network: l.network.id, IP: l.address.String(), AliasIPs: texts(l.aliases),
				MACAddress: fmt.Sprintf("86:00:00:%02x:%02x:%02x", byte(l.network.id), byte(s.id>>8), byte(s.id)),
			}
		}),
	}
	shown.PublicNet.FloatingIPs = ids(filter(c.floatingIPs.rows, func(f *floatingIP) bool { return f.server == s }))
	shown.PublicNet.Firewalls = each(c.firewallsOf(s), func(f *firewall) schema.ServerFirewall {
		return schema.ServerFirewall{ID: f.id, Status: "applied"}
	})
	if s.ipv4 != nil {
		shown.PublicNet.IPv4 = schema.ServerPublicNetIPv4{ID: s.ipv4.id, IP: s.ipv4.address}
	}
	if s.ipv6 != nil {
		shown.PublicNet.IPv6 = schema.ServerPublicNetIPv6{ID: s.ipv6.id, IP: s.ipv6.address}
	}
	if slices.Contains(c.images.rows, s.image) {
		shown.Image = new(s.image.view(c).(schema.Image))
	}
	if s.group != nil {
		shown.PlacementGroup = new(s.group.view(c).(schema.PlacementGroup))
	}
	if s.backups {
		shown.BackupWindow = new("22-02")
	}
	return shown
}

func (c *Cloud) routeServers() {
	c.servers.route(c, "server", func(r *call, s *server) bool { return r.asksFor("status", s.currentStatus()) })
	c.servers.routeUpdate(c, func(s *server, change edit) error { return checkHostname(or(change.Name, s.name)) })
	c.handle("POST /servers", withBody(c.createServer))
	c.handle("DELETE /servers/{id}", c.deleteServer)
}

// deleteServer judges only a client's deletion. A test's own is a disaster, and
// the autoscaler has its own idea of a drain.
func (c *Cloud) deleteServer(r *call) (reply, error) {
	s, err := c.servers.get(r.ID)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.servers.unprotected(s), c.idle(s)); err != nil {
		return nil, err
	}

	before := s.status
	s.status = statusDeleting
	a := c.act("delete_server", s, func() {
		if s.machine != nil && r.Token != OwnerToken && r.Controller == "" {
			s.machine.JudgeDeletion()
		}
		c.removeServer(s)
	}).orUndo(func() { s.status = before })
	return reply{"action": a.view()}, nil
}

func checkHostname(name string) error {
	if len(name) > 63 || len(validation.IsDNS1123Subdomain(strings.ToLower(name))) > 0 {
		return invalid("name", "name must be a valid hostname")
	}
	return nil
}

func checkUserData(data string) error {
	if len(data) > maxUserData {
		return invalid("user_data", "must be at most %d bytes long", maxUserData)
	}
	return nil
}

func (c *Cloud) createServer(request schema.ServerCreateRequest) (reply, error) {
	s, err := c.draftServer(request)
	if err != nil {
		return nil, err
	}
	c.servers.add(s)
	if err := c.equip(s, request); err != nil {
		c.removeServer(s)
		return nil, err
	}

	starts := or(request.StartAfterCreate, true)
	creation := c.act("create_server", s, func() {
		if s.status = statusOff; starts {
			s.status = statusStarting
		}
	}).orUndo(func() { c.removeServer(s) })

	var next []*action
	for range s.links {
		next = append(next, c.act("attach_to_network", s, nil))
	}
	if starts {
		next = append(next, c.act("start_server", s, func() { c.powerOn(s) }).orUndo(func() { s.status = statusOff }))
	}

	var password *string
	if len(request.SSHKeys) == 0 {
		password = new(rand.Text())
	}
	return reply{"server": s.view(c), "action": creation.view(), "next_actions": each(next, (*action).view), "root_password": password}, nil
}

func (c *Cloud) draftServer(request schema.ServerCreateRequest) (*server, error) {
	meta, err := c.servers.draft(c, request.Name, request.Labels, Servers)
	if err := cmp.Or(checkHostname(request.Name), checkUserData(request.UserData), err); err != nil {
		return nil, err
	}
	s := &server{base: meta, userData: request.UserData, computer: computer{status: statusInitializing}}

	if s.kind, err = findServerType(request.ServerType); err != nil {
		return nil, err
	}
	if s.location, err = findLocation("location", cmp.Or(request.Location, strings.Fields(s.kind.offered)[0])); err != nil {
		return nil, err
	}
	s.diskSize = s.kind.disk
	if s.image, err = c.imageFor(s, request.Image); err != nil {
		return nil, err
	}
	s.disk = s.image.talos
	if _, err := c.publicKeys(request.SSHKeys); err != nil {
		return nil, err
	}
	return s, c.orderable(s.kind, s.location.Name)
}

// equip gives a new server what the request lists. Removing the server undoes it.
func (c *Cloud) equip(s *server, request schema.ServerCreateRequest) error {
	public := or(request.PublicNet, schema.ServerCreatePublicNet{EnableIPv4: true, EnableIPv6: true})
	if !public.EnableIPv4 && !public.EnableIPv6 && len(request.Networks) == 0 && or(request.StartAfterCreate, true) {
		return invalid("public_net", "a server needs a public or a private network to start")
	}
	if public.EnableIPv4 {
		if err := c.givePrimaryIP(s, ipv4, public.IPv4ID); err != nil {
			return err
		}
	}
	if public.EnableIPv6 {
		if err := c.givePrimaryIP(s, ipv6, public.IPv6ID); err != nil {
			return err
		}
	}

	for _, id := range request.Networks {
		if _, err := c.attachServer(s, id, nil, nil); err != nil {
			return err
		}
	}
	for _, wanted := range request.Firewalls {
		f, err := c.firewalls.get(wanted.Firewall)
		if err == nil {
			err = c.applyToServer(f, s)
		}
		if err != nil {
			return err
		}
	}
	for _, id := range request.Volumes {
		v, err := c.volumes.get(id)
		if err == nil {
			err = v.attach(s)
		}
		if err != nil {
			return err
		}
	}
	if request.PlacementGroup != 0 {
		return c.place(s, request.PlacementGroup)
	}
	return nil
}

// removeServer also lets go of all that the server had.
func (c *Cloud) removeServer(s *server) {
	c.scrapMachine(s)
	c.leaveRescue(s)
	c.servers.remove(s)

	c.releasePrimaryIPs(s)
	c.images.rows = filter(c.images.rows, func(i *image) bool { return i.kind != imageBackup || i.source.ID != s.id })
	for _, f := range c.firewalls.rows {
		f.servers = without(f.servers, s)
	}
	for _, l := range c.loadBalancers.rows {
		l.targets = filter(l.targets, func(t *target) bool { return t.server != s })
	}
	for _, f := range c.floatingIPs.rows {
		if f.server == s {
			f.server = nil
		}
	}
	for _, v := range c.volumes.rows {
		if v.server == s {
			v.server = nil
		}
	}
}

func (s *server) stopped() error {
	if s.currentStatus() != statusOff {
		return failure("server_not_stopped", "server must be stopped for this action")
	}
	return nil
}
