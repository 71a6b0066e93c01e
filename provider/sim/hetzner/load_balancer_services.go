package hetzner

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const kubernetesPort = 6443

// serviceRequest is kept as JSON, since it changes only the fields that it has.
type serviceRequest = json.RawMessage

func (l *loadBalancer) serviceOn(port int) int {
	return slices.IndexFunc(l.services, func(s schema.LoadBalancerService) bool { return s.ListenPort == port })
}

// overlay returns a copy of the service with the request's fields in it.
func overlay(service schema.LoadBalancerService, request serviceRequest) (changed schema.LoadBalancerService, err error) {
	before, _ := json.Marshal(service)
	if cmp.Or(json.Unmarshal(before, &changed), json.Unmarshal(request, &changed)) != nil {
		return changed, invalid("service", "has a field of the wrong type")
	}
	return changed, nil
}

func (l *loadBalancer) addService(request serviceRequest) error {
	service, err := overlay(schema.LoadBalancerService{}, request)
	if err != nil {
		return err
	}
	service.ListenPort = cmp.Or(service.ListenPort, map[string]int{"http": 80, "https": 443}[service.Protocol])
	service.DestinationPort = cmp.Or(service.DestinationPort, map[string]int{"http": 80, "https": 80}[service.Protocol])
	if service.HealthCheck == nil {
		service.HealthCheck = &schema.LoadBalancerServiceHealthCheck{Protocol: "tcp", Port: service.DestinationPort, Interval: 15, Timeout: 10, Retries: 3}
	}

	switch err := checkService(service); {
	case err != nil:
		return err
	case l.serviceOn(service.ListenPort) >= 0:
		return failure("source_port_already_used", "source port %d is already in use", service.ListenPort)
	case len(l.services) >= l.kind.MaxServices:
		return overLimit("services_per_load_balancer", "load balancer service limit reached")
	}
	l.services = append(l.services, service)
	return nil
}

func (l *loadBalancer) updateService(request serviceRequest) error {
	named, err := overlay(schema.LoadBalancerService{}, request)
	i := l.serviceOn(named.ListenPort)
	if err != nil || i < 0 {
		return cmp.Or(err, failure(NotFound, "service not found"))
	}
	service, err := overlay(l.services[i], request)
	if err := cmp.Or(err, checkService(service)); err != nil {
		return err
	}
	l.services[i] = service
	return nil
}

func (l *loadBalancer) deleteService(body schema.LoadBalancerDeleteServiceRequest) error {
	i := l.serviceOn(body.ListenPort)
	if i < 0 {
		return failure(NotFound, "service not found")
	}
	l.services = slices.Delete(l.services, i, i+1)
	return nil
}

func checkService(service schema.LoadBalancerService) error {
	check := or(service.HealthCheck, schema.LoadBalancerServiceHealthCheck{})
	between := func(field string, value, low, high int) error {
		if value < low || value > high {
			return invalid(field, "must be between %d and %d", low, high)
		}
		return nil
	}
	if !listed("tcp http https", service.Protocol) {
		return invalid("protocol", "must be tcp, http or https")
	}
	if !listed("tcp http", check.Protocol) {
		return invalid("health_check.protocol", "must be tcp or http")
	}
	return cmp.Or(
		between("listen_port", service.ListenPort, 1, 65535), between("destination_port", service.DestinationPort, 1, 65535),
		between("health_check.port", check.Port, 1, 65535), between("health_check.interval", check.Interval, 3, 60),
		between("health_check.timeout", check.Timeout, 1, 60), between("health_check.retries", check.Retries, 1, 5),
	)
}

// carriesKubernetes reports whether a working API server would pass the
// service's health check and understand its traffic. Talos turns anonymous
// requests off, so an HTTP check gets a 401.
func carriesKubernetes(service schema.LoadBalancerService) bool {
	check := service.HealthCheck
	if service.Protocol != "tcp" || service.Proxyprotocol || service.DestinationPort != kubernetesPort || check.Port != kubernetesPort {
		return false
	}
	return check.Protocol == "tcp" || (check.HTTP != nil && check.HTTP.TLS && slices.ContainsFunc(check.HTTP.StatusCodes, func(pattern string) bool {
		matches, _ := path.Match(pattern, "401")
		return matches
	}))
}
