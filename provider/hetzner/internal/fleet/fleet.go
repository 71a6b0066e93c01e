// Package fleet turns pools into the servers and node groups that they stand
// for, and names them. It is pure. A name is an identity: change how one is
// made, and every cluster rolls its servers.
package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// ControlPlanePool is the name of the pool of control planes.
const ControlPlanePool = "cp"

// placementGroupSize is the most servers that Hetzner spreads as one group.
const placementGroupSize = 10

// Pool is a set of like servers.
type Pool struct {
	Name       string
	ServerType string
	Locations  []string
	// Private is set if its servers have no public address.
	Private bool

	Count      int
	Exclude    []int
	FloatingIP bool
	// Resize is set if a server is kept when ServerType changes.
	Resize bool

	Autoscaled bool
	Min, Max   int
}

// Role is what the pool's nodes do.
func (p Pool) Role() cluster.Role {
	if p.Name == ControlPlanePool {
		return cluster.ControlPlane
	}
	return cluster.Worker
}

// Server is one server of a pool with a fixed count.
type Server struct {
	Name, Location string
	Index          int
	PlacementGroup string
	// FloatingIP is empty if it has none. It stays the same when the pool rolls.
	FloatingIP string
}

// Servers lists the pool's servers, numbered from 1.
func (p Pool) Servers(prefix string) []Server {
	var servers []Server
	for index := 1; index <= p.Count; index++ {
		if slices.Contains(p.Exclude, index) {
			continue
		}
		location := p.Locations[(index-1)%len(p.Locations)]
		kind := cluster.Digest(p.ServerType, location)[:6]
		if p.Private {
			kind = cluster.Digest(p.ServerType, location, "private")[:6]
		}
		server := Server{
			Name: fmt.Sprintf("%s-%d-%s", p.stem(prefix), index, kind), Index: index, Location: location,
			PlacementGroup: placementGroup(p.stem(prefix), kind, index),
		}
		if p.FloatingIP {
			server.FloatingIP = fmt.Sprintf("%s-%d", p.stem(prefix), index)
		}
		servers = append(servers, server)
	}
	return servers
}

func placementGroup(stem, kind string, index int) string {
	return fmt.Sprintf("%s-%s-%d", stem, kind, (index-1)/placementGroupSize+1)
}

var serverName = regexp.MustCompile(`^(.+)-(\d+)-([0-9a-f]{6})$`)

// Recall reads back from a server's name all but its location, with the floating
// IP that it would have. It gives nothing for a name of another form.
func Recall(name string) (Server, bool) {
	parts := serverName.FindStringSubmatch(name)
	if parts == nil {
		return Server{}, false
	}
	index, _ := strconv.Atoi(parts[2])
	return Server{Name: name, Index: index, PlacementGroup: placementGroup(parts[1], parts[3], index), FloatingIP: parts[1] + "-" + parts[2]}, true
}

// Named reports whether a server's name is one that the pool could give.
func (p Pool) Named(prefix, server string) bool {
	parts := serverName.FindStringSubmatch(server)
	return parts != nil && parts[1] == p.stem(prefix)
}

// Group is the part of an autoscaled pool that is in one location.
type Group struct {
	Name, Pool           string
	ServerType, Location string
	Min, Max             int
}

// Groups shares the pool's bounds out over its locations, the first ones
// taking what is left over.
func (p Pool) Groups(prefix string) []Group {
	if !p.Autoscaled {
		return nil
	}
	groups := make([]Group, len(p.Locations))
	for i, location := range p.Locations {
		share := func(total int) int { return (total + len(groups) - 1 - i) / len(groups) }
		groups[i] = Group{Name: p.stem(prefix) + "-" + location, Pool: p.Name, ServerType: p.ServerType, Location: location, Min: share(p.Min), Max: share(p.Max)}
	}
	return groups
}

// Most is the number of servers that the pool can come to.
func (p Pool) Most() int { return p.Max + len(p.Servers("")) }

// nameBudget is the length of a cluster's name, and of a pool's, in the cloud.
// With a location and the autoscaler's 16 digits they fill a hostname's 63.
const nameBudget = 16

func (p Pool) stem(prefix string) string {
	if len(p.Name) > nameBudget {
		return prefix + "-" + p.Name[:nameBudget-4] + cluster.Digest(p.Name)[:4]
	}
	return prefix + "-" + p.Name
}

var notInHostnames = regexp.MustCompile(`[^a-z0-9]+`)

// Prefix begins the name of everything that a cluster has in the cloud. The
// owner stands for project, stack and resource, so no two clusters share it.
func Prefix(name, owner string) string {
	name = strings.TrimLeft(notInHostnames.ReplaceAllString(strings.ToLower(name), "-"), "-")
	name = strings.TrimRight(name[:min(len(name), nameBudget)], "-")
	return strings.TrimPrefix(name+"-"+owner[:6], "-")
}
