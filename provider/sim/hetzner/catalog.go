package hetzner

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	x86 = "x86"
	arm = "arm"
)

var locations = []schema.Location{
	{ID: 1, Name: "fsn1", City: "Falkenstein", Country: "DE", NetworkZone: "eu-central"},
	{ID: 2, Name: "nbg1", City: "Nuremberg", Country: "DE", NetworkZone: "eu-central"},
	{ID: 3, Name: "hel1", City: "Helsinki", Country: "FI", NetworkZone: "eu-central"},
	{ID: 4, Name: "ash", City: "Ashburn, VA", Country: "US", NetworkZone: "us-east"},
	{ID: 5, Name: "hil", City: "Hillsboro, OR", Country: "US", NetworkZone: "us-west"},
	{ID: 6, Name: "sin", City: "Singapore", Country: "SG", NetworkZone: "ap-southeast"},
}

// serverType names locations in lists with spaces. Where it is deprecated it can
// still be ordered; where it is retired it cannot.
type serverType struct {
	id                           int64
	name, arch                   string
	cores, memory, disk          int
	offered, deprecated, retired string
}

const (
	europe     = "fsn1 nbg1 hel1"
	everywhere = europe + " ash hil sin"
)

// serverTypes resemble Hetzner's, with a case of each kind. They are no price list.
var serverTypes = []serverType{
	{id: 22, name: "cpx11", arch: x86, cores: 2, memory: 2, disk: 40, offered: everywhere, retired: europe + " sin"},
	{id: 23, name: "cpx21", arch: x86, cores: 3, memory: 4, disk: 80, offered: everywhere, retired: europe + " sin"},
	{id: 24, name: "cpx31", arch: x86, cores: 4, memory: 8, disk: 160, offered: everywhere, deprecated: europe + " sin"},
	{id: 45, name: "cax11", arch: arm, cores: 2, memory: 4, disk: 40, offered: europe},
	{id: 93, name: "cax21", arch: arm, cores: 4, memory: 8, disk: 80, offered: europe},
	{id: 94, name: "cax31", arch: arm, cores: 8, memory: 16, disk: 160, offered: europe},
	{id: 95, name: "cax41", arch: arm, cores: 16, memory: 32, disk: 320, offered: europe},
	{id: 96, name: "ccx13", arch: x86, cores: 2, memory: 8, disk: 80, offered: everywhere},
	{id: 97, name: "ccx23", arch: x86, cores: 4, memory: 16, disk: 160, offered: everywhere},
	{id: 104, name: "cx22", arch: x86, cores: 2, memory: 4, disk: 40, offered: europe, retired: europe},
	{id: 105, name: "cx32", arch: x86, cores: 4, memory: 8, disk: 80, offered: europe, retired: europe},
	{id: 109, name: "cpx22", arch: x86, cores: 2, memory: 4, disk: 80, offered: europe + " sin"},
	{id: 110, name: "cpx32", arch: x86, cores: 4, memory: 8, disk: 160, offered: europe + " sin"},
	{id: 111, name: "cpx42", arch: x86, cores: 8, memory: 16, disk: 320, offered: europe + " sin"},
	{id: 114, name: "cx23", arch: x86, cores: 2, memory: 4, disk: 40, offered: europe},
	{id: 115, name: "cx33", arch: x86, cores: 4, memory: 8, disk: 80, offered: europe},
	{id: 116, name: "cx43", arch: x86, cores: 8, memory: 16, disk: 160, offered: europe},
	{id: 117, name: "cx53", arch: x86, cores: 16, memory: 32, disk: 320, offered: europe},
}

var loadBalancerTypes = []schema.LoadBalancerType{
	{ID: 1, Name: "lb11", Description: "LB11", MaxConnections: 10000, MaxServices: 5, MaxTargets: 25, MaxAssignedCertificates: 10},
	{ID: 2, Name: "lb21", Description: "LB21", MaxConnections: 20000, MaxServices: 15, MaxTargets: 75, MaxAssignedCertificates: 25},
	{ID: 3, Name: "lb31", Description: "LB31", MaxConnections: 40000, MaxServices: 30, MaxTargets: 150, MaxAssignedCertificates: 50},
}

func listed(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

func (t serverType) view(c *Cloud) schema.ServerType {
	shown := schema.ServerType{
		ID: t.id, Name: t.name, Description: strings.ToUpper(t.name), Architecture: t.arch,
		Cores: t.cores, Memory: float32(t.memory), Disk: t.disk, StorageType: "local", CPUType: "shared",
	}
	if strings.HasPrefix(t.name, "ccx") {
		shown.CPUType = "dedicated"
	}

	today := time.Now().UTC().Truncate(24 * time.Hour)
	price := strconv.FormatFloat(float64(t.cores+t.memory)/1000, 'f', 4, 64)
	for _, location := range filter(locations, func(l schema.Location) bool { return listed(t.offered, l.Name) }) {
		at := schema.ServerTypeLocation{ID: location.ID, Name: location.Name, Available: c.soldOut[offer{t.name, location.Name}] != SoldOut}
		switch {
		case listed(t.retired, location.Name):
			at.Available = false
			at.Deprecation = &schema.DeprecationInfo{Announced: today.AddDate(0, -6, 0), UnavailableAfter: today.AddDate(0, -3, 0)}
		case listed(t.deprecated, location.Name):
			at.Deprecation = &schema.DeprecationInfo{Announced: today.AddDate(0, -1, 0), UnavailableAfter: today.AddDate(0, 2, 0)}
		default:
			at.Recommended = at.Available
		}
		shown.Locations = append(shown.Locations, at)
		shown.Prices = append(shown.Prices, schema.PricingServerTypePrice{Location: location.Name, PriceHourly: schema.Price{Net: price, Gross: price}})
	}
	if t.retired == t.offered {
		shown.Deprecated, shown.Deprecation = true, shown.Locations[0].Deprecation //nolint:staticcheck // Hetzner still sends them.
	}
	return shown
}

// orderable says why a server of this type cannot be had in the location.
func (c *Cloud) orderable(t serverType, location string) error {
	switch {
	case !listed(t.offered, location):
		return failure(InvalidInput, "unsupported location for server type")
	case listed(t.retired, location):
		return failure(InvalidInput, "server type %d is deprecated", t.id)
	case c.soldOut[offer{t.name, location}] != InStock:
		return failure(ResourceUnavailable, "error during placement")
	}
	return nil
}

// refersTo allows for an ID that was sent as a string.
func refersTo(reference schema.IDOrName, id int64, name string) bool {
	return reference.ID == id || reference.Name == strconv.FormatInt(id, 10) || (reference.Name == name && name != "")
}

func findServerType(reference schema.IDOrName) (serverType, error) {
	t, ok := first(serverTypes, func(t serverType) bool { return refersTo(reference, t.id, t.name) })
	if !ok {
		return t, invalid("server_type", "unknown server type")
	}
	return t, nil
}

func findLoadBalancerType(reference schema.IDOrName) (schema.LoadBalancerType, error) {
	t, ok := first(loadBalancerTypes, func(t schema.LoadBalancerType) bool { return refersTo(reference, t.ID, t.Name) })
	if !ok {
		return t, invalid("load_balancer_type", "unknown load balancer type")
	}
	return t, nil
}

func findLocation(field, reference string) (schema.Location, error) {
	location, ok := first(locations, func(l schema.Location) bool { return refersTo(schema.IDOrName{Name: reference}, l.ID, l.Name) })
	if !ok {
		return location, invalid(field, "unknown location")
	}
	return location, nil
}

func firstInZone(zone string) (schema.Location, error) {
	location, ok := first(locations, func(l schema.Location) bool { return l.NetworkZone == zone })
	if !ok {
		return location, invalid("network_zone", "unknown network zone")
	}
	return location, nil
}

func (c *Cloud) routeCatalog() {
	routeFixed(c, "location", locations, func(l schema.Location) (int64, string, any) { return l.ID, l.Name, l })
	routeFixed(c, "server_type", serverTypes, func(t serverType) (int64, string, any) { return t.id, t.name, t.view(c) })
	routeFixed(c, "load_balancer_type", loadBalancerTypes, func(t schema.LoadBalancerType) (int64, string, any) { return t.ID, t.Name, t })
	c.handle("GET /datacenters", func(*call) (reply, error) {
		return nil, failure("deprecated_api_endpoint", "API functionality was removed")
	})
}

func routeFixed[T any](c *Cloud, kind string, items []T, describe func(T) (id int64, name string, view any)) {
	c.handle("GET /"+kind+"s", func(r *call) (reply, error) {
		var views []any
		for _, item := range items {
			if _, name, view := describe(item); r.asksFor("name", name) {
				views = append(views, view)
			}
		}
		return page(r, kind+"s", views, func(view any) any { return view })
	})
	c.handle("GET /"+kind+"s/{id}", func(r *call) (reply, error) {
		for _, item := range items {
			if id, _, view := describe(item); id == r.ID {
				return reply{kind: view}, nil
			}
		}
		return nil, failure(NotFound, "%s with ID '%d' not found", kind, r.ID)
	})
}
