package hetzner

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/operation"
)

// seen is what this process has seen of the Hetzner clusters in one Pulumi
// operation, by the prefix of their names. A Delete is told nothing of that.
type seen struct {
	mu sync.Mutex
	// declared has the names of the servers that the program declares.
	declared map[string][]string
	// images has the names of the Images that it declares, if all are known.
	images map[string][]string
	// records are those of ClusterNodes, once the operation is past it.
	records map[string]cluster.Record
	// targets are what a targeted destroy has named, of all that a Sweep depends on.
	targets map[string]operation.Targets
	// destroying has the clusters whose last child has been deleted.
	destroying []string
	// dropped has the names of the servers that each updated Sweep has lost.
	dropped sync.Map
}

func newSeen() *seen {
	return &seen{declared: map[string][]string{}, images: map[string][]string{}, records: map[string]cluster.Record{}, targets: map[string]operation.Targets{}}
}

func (s *seen) declare(prefix string, servers []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.declared[prefix] = servers
}

func (s *seen) declareImages(prefix string, images []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.images[prefix] = images
}

// imageDropped reports whether the program declares an Image's cluster, and no longer
// the Image. Its age would not tell: pools keep older and newer ones in use.
func (s *seen) imageDropped(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	images, declared := s.images[name[:max(0, strings.LastIndex(name, "-image-"))]]
	return declared && !slices.Contains(images, name)
}

func (s *seen) record(prefix string, record cluster.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[prefix] = record
}

func (s *seen) destroy(prefix string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.destroying = append(s.destroying, prefix)
}

// clusters gives the prefixes of those that the program has declared so far.
func (s *seen) clusters() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.declared))
}

func (s *seen) target(prefix string, target operation.Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.targets[prefix] = append(s.targets[prefix], target)
}

// partlyTargeted reports whether an object's cluster would go only because a
// targeted destroy has named something that it depends on.
func (s *seen) partlyTargeted(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for prefix, targets := range s.targets {
		if strings.HasPrefix(name+"-", prefix+"-") && targets.Partial() {
			return true
		}
	}
	return false
}

// inDestroy reports whether a server's cluster is being deleted from its last child on.
func (s *seen) inDestroy(server string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.destroying, func(prefix string) bool { return strings.HasPrefix(server, prefix+"-") })
}

// deletion is what the operation shows of a server. One that is declared and
// deleted all the same is in a `destroy --run-program`.
func (s *seen) deletion(server string) (deletion fleet.Deletion) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for prefix, servers := range s.declared {
		if !strings.HasPrefix(server, prefix+"-") || slices.Contains(servers, server) {
			continue
		}
		record, reached := s.records[prefix]
		_, isNode := record.Nodes[server]
		deletion.InUpdate, deletion.Retired = true, reached && !record.Unfinished && !isNode
	}
	return deletion
}
