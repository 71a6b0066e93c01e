package hetzner

import (
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// target is one server, or else a selection of them.
type target struct {
	server  *server
	by      selection
	private bool
}

func (t *target) is(request schema.LoadBalancerActionAddTargetRequest) bool {
	if t.server != nil {
		return request.Server != nil && request.Server.ID == t.server.id
	}
	return request.LabelSelector != nil && request.LabelSelector.Selector == t.by.text
}

// reaches reports whether the target stands for the server, and has a way to it.
func (t *target) reaches(l *loadBalancer, s *server) bool {
	if t.server != s && (t.server != nil || !t.by.selects(s)) {
		return false
	}
	if t.private {
		return l.link != nil && slices.ContainsFunc(s.links, l.link.network.holds)
	}
	return s.ipv4 != nil && s.location.NetworkZone == l.location.NetworkZone
}

func (t *target) view(c *Cloud, l *loadBalancer) schema.LoadBalancerTarget {
	one := func(s *server) schema.LoadBalancerTarget {
		return schema.LoadBalancerTarget{
			Type: typeServer, Server: &schema.LoadBalancerTargetServer{ID: s.id}, UsePrivateIP: t.private,
			HealthStatus: each(l.services, func(service schema.LoadBalancerService) schema.LoadBalancerTargetHealthStatus {
				health := schema.LoadBalancerTargetHealthStatus{ListenPort: service.ListenPort, Status: "unknown"}
				if service.DestinationPort == kubernetesPort && !c.options.RecordsOnly {
					if health.Status = "unhealthy"; carriesKubernetes(service) && c.passes(l, t, s) && s.machine.ServesKubernetes() {
						health.Status = "healthy"
					}
				}
				return health
			}),
		}
	}
	if t.server != nil {
		return one(t.server)
	}
	return schema.LoadBalancerTarget{
		Type: typeSelector, LabelSelector: &schema.LoadBalancerTargetLabelSelector{Selector: t.by.text}, UsePrivateIP: t.private,
		Targets: each(filter(c.servers.rows, func(s *server) bool { return t.reaches(l, s) }), one),
	}
}

func (c *Cloud) backends(l *loadBalancer) []*server {
	return filter(c.servers.rows, func(s *server) bool {
		return slices.ContainsFunc(l.targets, func(t *target) bool { return t.reaches(l, s) })
	})
}

func (c *Cloud) addTarget(l *loadBalancer, request schema.LoadBalancerActionAddTargetRequest) (err error) {
	t := &target{private: or(request.UsePrivateIP, false)}
	switch {
	case request.Type == typeServer && request.Server != nil:
		t.server, err = c.servers.get(request.Server.ID)
	case request.Type == typeSelector && request.LabelSelector != nil:
		t.by, err = newSelection(request.LabelSelector.Selector)
	case request.Type == "ip":
		err = failure("ip_not_owned", "the IP is not one of the owner's dedicated servers")
	default:
		err = invalid("type", "must be server, label_selector or ip, with the matching field")
	}

	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(l.targets, func(other *target) bool { return other.is(request) }):
		return failure("target_already_defined", "target is already defined")
	case t.private && l.link == nil:
		return notAttached()
	case !t.private && !l.public:
		return failure("targets_without_use_private_ip", "the public interface is disabled")
	case t.server != nil && t.private && !t.reaches(l, t.server):
		return failure("server_not_attached_to_network", "server is not attached to the load balancer's network")
	case t.server != nil && !t.reaches(l, t.server):
		return failure("missing_ipv4", "server has no public IPv4 in the load balancer's network zone")
	case len(c.backends(l)) >= l.kind.MaxTargets:
		return overLimit("targets_per_load_balancer", "load balancer target limit reached")
	}
	l.targets = append(l.targets, t)
	return nil
}

func (l *loadBalancer) removeTarget(request schema.LoadBalancerActionAddTargetRequest) error {
	t, ok := first(l.targets, func(t *target) bool { return t.is(request) })
	if !ok {
		return failure(NotFound, "target not found")
	}
	l.targets = without(l.targets, t)
	return nil
}

// passes reports whether Kubernetes traffic gets from the load balancer to a machine.
func (c *Cloud) passes(l *loadBalancer, t *target, s *server) bool {
	return s.machine != nil && t.reaches(l, s) && (t.private || c.admission(s)(kubernetesPort))
}

// forward has the simulator relay port 6443. No other service carries traffic.
func (c *Cloud) forward(l *loadBalancer) {
	var addresses, backends []string
	if i := l.serviceOn(kubernetesPort); i >= 0 && !c.options.RecordsOnly {
		if l.public {
			addresses = append(addresses, l.ipv4)
		}
		if l.link != nil {
			addresses = append(addresses, l.link.address.String())
		}
		for _, s := range c.servers.rows {
			if carriesKubernetes(l.services[i]) && slices.ContainsFunc(l.targets, func(t *target) bool { return c.passes(l, t, s) }) {
				backends = append(backends, s.machine.Options().Address)
			}
		}
	}

	if !slices.Equal(addresses, l.listensOn) {
		if l.relay != nil {
			l.relay.Close()
		}
		l.relay, l.listensOn, l.relaysFor = nil, addresses, nil
		if len(addresses) > 0 {
			var err error
			l.relay, err = c.sim.AddLoadBalancer(addresses...)
			c.note(err)
		}
	}
	if l.relay != nil && !slices.Equal(backends, l.relaysFor) {
		l.relaysFor = backends
		c.note(l.relay.SetTargets(backends...))
	}
}
