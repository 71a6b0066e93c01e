//go:build slow

package e2e

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// subject is a running cluster of one control plane and one worker, for Pulumi's
// own operations to be played on. It depends on a resource "vm", as on a real VM.
type subject struct {
	*stack
	// cloud is nil for a plain Cluster.
	cloud *hetznertest.Cloud
	// original is the program that describes the cluster as it is meant to be.
	original source
	// identities are the machine IDs by hostname. A reset or a new server changes one.
	identities map[string]string
	secrets    string
	// names counts those that newName has given.
	names int
}

// source is a program with one cluster.
type source struct {
	name string
	// properties go over the defaults, by their first word.
	properties, options []string
	// others are further resources.
	others        []string
	withoutWorker bool
}

func (p source) with(properties ...string) source {
	p.properties = slices.Concat(p.properties, properties)
	return p
}

func (p source) withOptions(options ...string) source {
	p.options = slices.Concat(p.options, options)
	return p
}

func (p source) named(name string) source { p.name = name; return p }
func (p source) shrunk() source           { p.withoutWorker = true; return p }

func (p source) beside(resources ...string) source {
	p.others = slices.Concat(p.others, resources)
	return p
}

// Only the removal of a node needs Kubernetes.
func emptyPlainSubject(t *testing.T, kubernetes bool) *subject {
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(2), NoKubernetes: !kubernetes})
	s := &subject{stack: newStack(t, machines)}
	s.env = append(s.env, "TALOS_IMAGE_FACTORY_URL="+machines.ImageFactoryURL())
	return s
}

func emptyHetznerSubject(t *testing.T, kubernetes bool) *subject {
	cloud := hetznertest.StartOn(t, simtest.Start(t, sim.Options{NoKubernetes: !kubernetes}), hetzner.Options{})
	return &subject{stack: onHetzner(t, cloud).stack, cloud: cloud}
}

func (s *subject) create() *subject {
	s.t.Helper()
	s.original = source{name: "k8s"}
	s.use(s.original).up().succeeds()
	s.identities, s.secrets = s.machineIDs(), s.state().named("k8s").text("secretsYaml")
	require.Len(s.t, s.identities, 2)
	s.write("secrets.yaml", s.secrets)
	return s
}

// namesake is a stack of the same name in another backend, with the same way to the machines.
func (s *subject) namesake() *subject {
	other := *s
	other.stack = newStack(s.t, s.machines)
	other.env = append(slices.Clone(s.env), other.env...)
	other.write("secrets.yaml", s.secrets)
	return &other
}

// use makes a program the stack's.
func (s *subject) use(p source) *subject {
	s.t.Helper()
	s.declare(slices.Concat([]string{"resources:", resource("vm", "Schematic"), s.cluster(p)}, p.others)...)
	return s
}

// cluster is the program's entry for its cluster.
func (s *subject) cluster(p source) string {
	kind, defaults := "Cluster", []string{twoNodes}
	switch {
	case s.cloud != nil:
		kind, defaults = "hetzner:Cluster", []string{
			"location: fsn1", "firewall: {talosApiSources: [127.0.0.1]}", "cloudControllerManager: {enabled: false}", "controlPlane: {count: 1, serverType: cx23}",
		}
		if !p.withoutWorker {
			defaults = append(defaults, "workerPools: {agent: {count: 1, serverType: cx23, floatingIp: true}}")
		}
	case p.withoutWorker:
		defaults = []string{oneNode}
	}
	properties := map[string]string{}
	for _, property := range slices.Concat(defaults, []string{untilEtcd, "talosVersion: " + sim.DefaultTalosVersion, "kubernetesVersion: v1.36.3", "onDestroy: reset"}, p.properties) {
		properties[strings.Fields(property)[0]] = property
	}
	options := p.options
	if !slices.ContainsFunc(options, func(option string) bool { return strings.HasPrefix(option, "dependsOn") }) {
		options = slices.Concat(options, []string{`dependsOn: ["${vm}"]`})
	}
	return resource(p.name, kind, slices.Sorted(maps.Values(properties))...) + "\n    options:\n      " + strings.Join(options, "\n      ")
}

// broken is a resource whose create fails, and whose size is unknown until then.
func (s *subject) broken() string {
	talosconfig, err := pki.Placeholder().Talosconfig(pki.TalosconfigOptions{Endpoints: []string{s.machines.SpareAddress()}}, time.Now())
	require.NoError(s.t, err)
	s.write("nowhere.yaml", talosconfig)
	return resource("broken", "EtcdSnapshot", `talosconfig: {"fn::readFile": nowhere.yaml}`, "to: file://./backups", "timeout: 1ms")
}

func (s *subject) machineIDs() map[string]string {
	ids := map[string]string{}
	add := func(machine *sim.Machine) {
		if status := machine.Status(); status.MachineID != "" && status.Role != "" {
			ids[status.Hostname] = status.MachineID
		}
	}
	if s.cloud == nil {
		for _, machine := range s.machines.Machines() {
			add(machine)
		}
		return ids
	}
	for _, name := range s.cloud.Held()["servers"] {
		add(s.cloud.Machine(name))
	}
	return ids
}

// lost names the machines that no longer hold their data.
func (s *subject) lost() []string {
	var names []string
	now := s.machineIDs()
	for _, name := range slices.Sorted(maps.Keys(s.identities)) {
		if now[name] != s.identities[name] {
			names = append(names, name)
		}
	}
	return names
}

func (s *subject) requireIntact() {
	s.t.Helper()
	require.Empty(s.t, s.lost(), "machines have lost their data")
}

// requireGone requires that nothing is left of the cluster.
func (s *subject) requireGone() {
	s.t.Helper()
	if s.cloud != nil {
		s.cloud.RequireEmpty()
		return
	}
	s.machines.WaitForStage(sim.StageMaintenance)
}

// urn finds a live resource by its type's last word and a part of its name, as in
// "Server agent". It is empty if state has none. Loading state also checks its integrity.
func (s *subject) urn(what string) string {
	s.t.Helper()
	var export struct {
		Deployment struct {
			Resources []struct {
				URN, Type string
				Delete    bool
			}
		}
	}
	require.NoError(s.t, json.Unmarshal([]byte(s.plainState()), &export))
	kind, part, _ := strings.Cut(what, " ")
	for _, saved := range export.Deployment.Resources {
		if name := saved.URN[strings.LastIndex(saved.URN, "::"):]; strings.HasSuffix(saved.Type, ":"+kind) && strings.Contains(name, part) && !saved.Delete {
			return saved.URN
		}
	}
	return ""
}

func (s *subject) exportState(file string) { s.pulumi("stack", "export", "--file", file).succeeds() }
func (s *subject) importState(file string) { s.pulumi("stack", "import", "--file", file).succeeds() }

func aliasOf(urn string) string { return "aliases: ['" + urn + "']" }
