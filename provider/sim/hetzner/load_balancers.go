package hetzner

import (
	"cmp"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

type loadBalancer struct {
	base

	kind       schema.LoadBalancerType
	location   schema.Location
	algorithm  string
	public     bool
	ipv4, ipv6 string
	link       *link
	services   []schema.LoadBalancerService
	targets    []*target

	// What the simulator has been told.
	relay                *sim.LoadBalancer
	listensOn, relaysFor []string
}

func (l *loadBalancer) view(c *Cloud) any {
	shown := schema.LoadBalancer{
		ID: l.id, Name: l.name, Labels: l.labels, Created: l.created, Location: l.location, LoadBalancerType: l.kind,
		Protection: schema.LoadBalancerProtection{Delete: l.protected}, Algorithm: schema.LoadBalancerAlgorithm{Type: l.algorithm},
		Services: append([]schema.LoadBalancerService{}, l.services...), PrivateNet: []schema.LoadBalancerPrivateNet{},
		Targets: each(l.targets, func(t *target) schema.LoadBalancerTarget { return t.view(c, l) }),
	}
	// The addresses stay on show while the public interface is off.
	shown.PublicNet.Enabled, shown.PublicNet.IPv4.IP, shown.PublicNet.IPv6.IP = l.public, l.ipv4, l.ipv6
	if l.link != nil {
		shown.PrivateNet = []schema.LoadBalancerPrivateNet{{Network: l.link.network.id, IP: l.link.address.String()}}
	}
	return shown
}

func (c *Cloud) routeLoadBalancers() {
	t := &c.loadBalancers
	t.route(c, "load_balancer", nil)
	t.routeUpdate(c, nil)
	t.routeProtection(c)
	c.handle("POST /load_balancers", withBody(c.createLoadBalancer))
	t.routeDelete(c, func(l *loadBalancer) (reply, error) {
		if err := c.idle(l); err != nil {
			return nil, err
		}
		return reply{"action": c.act("delete_load_balancer", l, func() { c.removeLoadBalancer(l) }).view()}, nil
	})

	routeBalancerEdit(c, "add_service", (*loadBalancer).addService)
	routeBalancerEdit(c, "update_service", (*loadBalancer).updateService)
	routeBalancerEdit(c, "delete_service", (*loadBalancer).deleteService)
	routeBalancerEdit(c, "add_target", c.addTarget)
	routeBalancerEdit(c, "remove_target", (*loadBalancer).removeTarget)
	routeBalancerEdit(c, "attach_to_network", c.attachLoadBalancer)
	routeBalancerEdit(c, "detach_from_network", (*loadBalancer).detach)
	routeBalancerEdit(c, "change_algorithm", (*loadBalancer).setAlgorithm)
	routeBalancerEdit(c, "disable_public_interface", (*loadBalancer).hide)
	routeBalancerEdit(c, "enable_public_interface", func(l *loadBalancer, _ struct{}) error {
		l.public = true
		return nil
	})
	routeBalancerEdit(c, "change_type", func(l *loadBalancer, body schema.LoadBalancerActionChangeTypeRequest) error {
		kind, err := findLoadBalancerType(body.LoadBalancerType)
		if err != nil {
			return err
		}
		if len(l.services) > kind.MaxServices || len(c.backends(l)) > kind.MaxTargets {
			return failure("invalid_load_balancer_type", "the type is too small for the load balancer")
		}
		l.kind = kind
		return nil
	})
}

// routeBalancerEdit serves an action whose change shows at once, and is taken
// back if the action fails.
func routeBalancerEdit[B any](c *Cloud, name string, change func(*loadBalancer, B) error) {
	routeAction(c, &c.loadBalancers, name, func(l *loadBalancer, body B) (*action, error) {
		before := *l
		l.services, l.targets = slices.Clone(l.services), slices.Clone(l.targets)
		if err := change(l, body); err != nil {
			return nil, err
		}
		return c.act(name, l, nil).orUndo(func() {
			l.kind, l.algorithm, l.public, l.link = before.kind, before.algorithm, before.public, before.link
			l.services, l.targets = before.services, before.targets
		}), nil
	})
}

// loadBalancerRequest is the body of a create, with the types of the actions.
type loadBalancerRequest struct {
	schema.LoadBalancerCreateRequest

	Algorithm *schema.LoadBalancerAlgorithm               `json:"algorithm"`
	Services  []serviceRequest                            `json:"services"`
	Targets   []schema.LoadBalancerActionAddTargetRequest `json:"targets"`
}

func (c *Cloud) createLoadBalancer(body loadBalancerRequest) (reply, error) {
	meta, err := c.loadBalancers.draft(c, body.Name, body.Labels, LoadBalancers)
	if err != nil {
		return nil, err
	}
	l := &loadBalancer{base: meta, public: true}
	if l.kind, err = findLoadBalancerType(body.LoadBalancerType); err != nil {
		return nil, err
	}
	switch {
	case body.PublicNet != nil:
		err = invalid("public_net", "the simulator's load balancers take no primary IPs")
	case (body.Location == nil) == (body.NetworkZone == nil):
		err = invalid("location", "give either location or network_zone")
	case body.Location != nil:
		l.location, err = findLocation("location", *body.Location)
	default:
		l.location, err = firstInZone(*body.NetworkZone)
	}

	err = cmp.Or(err, l.setAlgorithm(or(body.Algorithm, schema.LoadBalancerAlgorithm{Type: "round_robin"})))
	if body.Network != nil {
		err = cmp.Or(err, c.attachLoadBalancer(l, schema.LoadBalancerActionAttachToNetworkRequest{Network: *body.Network}))
	}
	for _, service := range body.Services {
		err = cmp.Or(err, l.addService(service))
	}
	for _, wanted := range body.Targets {
		err = cmp.Or(err, c.addTarget(l, wanted))
	}
	if !or(body.PublicInterface, true) {
		err = cmp.Or(err, l.hide(struct{}{}))
	}
	if err != nil {
		return nil, err
	}

	l.ipv4, l.ipv6 = c.takeAddress(), ipv6Block(l.id)+"1"
	c.loadBalancers.add(l)
	a := c.act("create_load_balancer", l, nil).orUndo(func() { c.removeLoadBalancer(l) })
	return reply{"load_balancer": l.view(c), "action": a.view()}, nil
}

func (c *Cloud) removeLoadBalancer(l *loadBalancer) {
	l.services = nil
	c.forward(l)
	c.loadBalancers.remove(l)
	c.giveBack(l.ipv4)
}

func (l *loadBalancer) setAlgorithm(algorithm schema.LoadBalancerAlgorithm) error {
	if algorithm.Type != "round_robin" && algorithm.Type != "least_connections" {
		return invalid("algorithm", "must be round_robin or least_connections")
	}
	l.algorithm = algorithm.Type
	return nil
}

func (c *Cloud) attachLoadBalancer(l *loadBalancer, body schema.LoadBalancerActionAttachToNetworkRequest) error {
	if l.link != nil {
		return failure("load_balancer_already_attached", "load balancer is already attached to a network")
	}
	n, err := c.networks.get(body.Network)
	if err == nil {
		l.link, err = c.join(n, l.location, body.IP, body.IPRange)
	}
	return err
}

func notAttached() error {
	return failure("load_balancer_not_attached_to_network", "load balancer is not attached to a network")
}

func (l *loadBalancer) detach(body schema.LoadBalancerActionDetachFromNetworkRequest) error {
	if l.link == nil || l.link.network.id != body.Network {
		return notAttached()
	}
	l.link = nil
	return nil
}

func (l *loadBalancer) hide(struct{}) error {
	if l.link == nil {
		return notAttached()
	}
	if slices.ContainsFunc(l.targets, func(t *target) bool { return !t.private }) {
		return failure("targets_without_use_private_ip", "load balancer has targets that use the public IP")
	}
	l.public = false
	return nil
}
