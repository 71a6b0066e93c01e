//go:build slow

package e2e

import (
	"crypto/rand"
	"slices"
	"strings"
)

// loss is the most that an operation may cost.
type loss int

const (
	nothing loss = iota
	// theWorker is for an operation whose program drops it.
	theWorker
	// theCluster is for one that asks for the whole cluster to be destroyed. It takes every machine or none.
	theCluster
)

// operation is something that Pulumi lets a user do to a stack. It may fail.
type operation struct {
	name  string
	costs loss
	play  func(*subject)
}

var (
	plainChildren   = []string{"Secrets", "Intent", "ClusterNodes"}
	hetznerChildren = append([]string{
		"Anchor", "Network", "Firewall", "PlacementGroup agent", "FloatingIp", "Sweep", "LoadBalancer", "Image", "Server -cp-", "Server agent",
		"FloatingIpAssignment", "CloudControllerManager", "Autoscaler",
	}, plainChildren...)
)

// operationsOn lists every operation on a cluster with these children.
func operationsOn(children []string) []operation {
	all := slices.Clone(onTheStack)
	for _, child := range slices.Concat([]string{"Cluster", "Schematic"}, children) {
		for _, op := range onAResource {
			costs := op.costs
			// The cluster and its Secrets take everything with them. ClusterNodes is all that holds plain machines.
			if op.name == "destroy --target" && (child == "Cluster" || child == "Secrets" || child == "ClusterNodes" && len(children) == len(plainChildren)) {
				costs = theCluster
			}
			all = append(all, operation{op.name + " " + child, costs, func(s *subject) {
				if urn := s.urn(child); urn != "" {
					op.play(s, urn)
				}
			}})
		}
	}
	return all
}

var onAResource = []struct {
	name  string
	costs loss
	play  func(s *subject, urn string)
}{
	{"up --replace", nothing, func(s *subject, urn string) { s.use(s.original).up("--replace", urn, carryOn) }},
	{"up --target-replace", nothing, func(s *subject, urn string) { s.use(s.original).up("--target-replace", urn) }},
	{"scale down --target", theWorker, func(s *subject, urn string) { s.use(s.original.shrunk()).up("--target", urn, "--target-dependents") }},
	{"scale down --exclude", theWorker, func(s *subject, urn string) { s.use(s.original.shrunk()).up("--exclude", urn) }},
	{"destroy --target", nothing, func(s *subject, urn string) { s.destroy("--target", urn, "--target-dependents", carryOn) }},
	{"destroy --exclude", theCluster, func(s *subject, urn string) { s.destroy("--exclude", urn) }},
	{"state delete", nothing, func(s *subject, urn string) { s.pulumi("state", "delete", "--yes", "--target-dependents", urn) }},
	{"state rename", nothing, func(s *subject, urn string) { s.pulumi("state", "rename", "--yes", urn, "moved") }},
	{"state move", nothing, func(s *subject, urn string) {
		other := rand.Text()
		s.pulumi("stack", "init", "--no-select", other).succeeds()
		s.pulumi("state", "move", "--yes", "--dest", other, urn)
	}},
}

var onTheStack = []operation{
	{"rename", nothing, func(s *subject) { s.use(s.original.named("other")).up(carryOn) }},
	{"rename with an alias", nothing, func(s *subject) { s.moveTo(s.original.named(s.newName())) }},
	{"rename by secretsYaml and adopt", nothing, func(s *subject) {
		s.original = s.original.named(s.newName()).with(secretsInFile, "adopt: if-unchanged")
		s.use(s.original).up(carryOn)
	}},
	{"rename in state and program", nothing, func(s *subject) {
		if urn := s.urn("Cluster"); urn != "" {
			s.pulumi("state", "rename", "--yes", urn, "other")
		}
		s.use(s.original.named("other")).up(carryOn)
	}},
	{"new parent", nothing, func(s *subject) { s.use(s.original.withOptions("parent: ${vm}")).up(carryOn) }},
	{"new parent with an alias", nothing, func(s *subject) { s.moveTo(s.original.withOptions("parent: ${vm}")) }},
	{"stack rename", nothing, func(s *subject) { s.pulumi("stack", "rename", s.newName()).succeeds() }},
	{"namesake", nothing, func(s *subject) { s.playNamesake(s.original) }},
	{"namesake with the secrets", nothing, func(s *subject) { s.playNamesake(s.original.with(secretsInFile)) }},
	{"older state", nothing, func(s *subject) {
		// A stack that has been renamed since refuses it.
		s.pulumi("stack", "import", "--file", "before-the-worker.json")
		s.use(s.original).up(carryOn)
	}},
	{"older state and program", nothing, func(s *subject) {
		if s.pulumi("stack", "import", "--file", "before-the-worker.json").err == nil {
			s.use(s.original.shrunk().with("patches: [{machine: {nodeLabels: {tier: old}}}]")).up(carryOn)
		}
	}},
	{"failing sibling", nothing, func(s *subject) { s.use(s.original.beside(s.broken())).up(carryOn) }},
	{"failing dependency", nothing, func(s *subject) {
		s.use(s.original.beside(s.broken()).withOptions(`dependsOn: ["${broken}"]`)).up(carryOn)
	}},
	{"failing input", nothing, func(s *subject) {
		s.use(s.original.beside(s.broken()).with(s.either(
			`nodes: {cp-1: {role: controlplane, address: @0}, w-1: {role: worker, address: "${broken.url}"}}`,
			`workerPools: {agent: {count: "${broken.size}", serverType: cx23, floatingIp: true}}`))).up(carryOn)
	}},
	{"typo", nothing, func(s *subject) {
		s.use(s.original.with(impatient, s.either(
			`nodes: {cp-1: {role: controlplane, address: @0}, w-1: {role: worker, address: `+s.machines.SpareAddress()+`}}`,
			`workerPools: {agent: {count: 1, serverType: cx99, floatingIp: true}}`))).up(carryOn)
	}},
	{"replace everything", nothing, func(s *subject) { s.use(s.original).up("--replace", "**", carryOn) }},
	{"replace a deletedWith target", nothing, func(s *subject) {
		s.use(s.original.withOptions("deletedWith: ${vm}")).up("--replace", "**:Schematic::**", carryOn)
	}},
	{"refresh", nothing, func(s *subject) { s.refresh() }},
}

const impatient = "timeouts: {reach: 1s, boot: 1s}"

// moveTo gives the cluster a new place in the program, with an alias of its present one.
func (s *subject) moveTo(next source) {
	if urn := s.urn("Cluster"); urn != "" {
		next.options = slices.DeleteFunc(slices.Clone(next.options), func(option string) bool { return strings.HasPrefix(option, "aliases") })
		s.original = next.withOptions(aliasOf(urn))
		s.use(s.original).up(carryOn)
	}
}

func (s *subject) playNamesake(p source) {
	namesake := s.namesake().use(p)
	namesake.up(carryOn)
	namesake.destroy(carryOn)
}

// either chooses between a property of a plain cluster and one of a Hetzner cluster.
func (s *subject) either(plain, hetzner string) string {
	if s.cloud == nil {
		return plain
	}
	return hetzner
}
