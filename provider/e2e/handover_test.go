//go:build slow

package e2e

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestAClusterIsReplacedRenamedLeftAndAdoptedWithNoReset(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	secrets := s.writeSecrets(time.Now())
	program := func(name string, properties ...string) string {
		return strings.Replace(clusterOf(append(properties, twoNodes, untilEtcd, secretsInFile)...), "  cluster:", "  "+name+":", 1)
	}
	s.declare(program("cluster"))
	s.up().succeeds()
	machines.ForgetCalls()

	const child = "urn:pulumi:test::test::talos-native:index:Cluster$talos-native:index:"
	s.up("--replace", child+"ClusterNodes::cluster").succeeds("1 replaced", "No machine is reset")
	s.up("--replace", child+"Intent::cluster").succeeds("1 replaced")
	// With both its tokens new, it is no different from a namesake in another backend.
	s.up("--replace", "**::cluster").fails("belongs to another Cluster resource")
	s.up().succeeds()

	s.declare(program("aliased"), "    options: {aliases: ['urn:pulumi:test::test::talos-native:index:Cluster::cluster']}")
	s.up().succeeds().omits("deleted", "created")
	s.declare(program("renamed"))
	s.up().fails("belongs to another Cluster resource", "set adopt")
	s.declare(program("renamed", "adopt: if-unchanged", "onDestroy: leave"))
	s.up().succeeds("adopt cp-1", "No machine is reset")
	s.write("talosconfig", s.state().of("Cluster").text("talosconfig"))
	s.destroy().succeeds()
	s.talosctl(t, "--talosconfig", "talosconfig", "version").succeeds(machines.Address(0), machines.Address(1))

	// Neither a refused adoption nor one that stops halfway lets a destroy reset.
	next := newStack(t, machines)
	next.write("secrets.yaml", secrets.YAML())
	next.declare(program("next", "adopt: if-unchanged", "onDestroy: reset", `patches: [{machine: {sysctls: {vm.swappiness: "10"}}}]`))
	next.up().fails("its config differs", "sysctls", "Nothing was changed.")
	next.destroy().succeeds()
	machines.AddHook(sim.Hook{Match: sim.Method("ApplyConfiguration", machines.Address(1)), Before: func(context.Context, sim.Call) error { return errors.New("not now") }})
	next.declare(program("next", "adopt: overwrite", "onDestroy: reset", "timeouts: {reach: 1s}"))
	next.up().fails("cannot adopt w-1: not now")
	next.destroy().succeeds("the adoption of this cluster never finished")

	require.Empty(t, machines.Calls(sim.Changing, func(call sim.Call) bool { return call.Mode != "NO_REBOOT" }), "only marks were written")
	require.Equal(t, []string{"cp-1"}, machines.Status().EtcdMembers)
}
