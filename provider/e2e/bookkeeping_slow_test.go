//go:build slow

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

const (
	protected = "deletionProtection: true"
	carryOn   = "--continue-on-error"
)

// step is one case among several that share a cluster, none of which may cost it any data.
func (s *subject) step(what string, play func()) {
	s.t.Helper()
	s.t.Log(what)
	play()
	s.requireIntact()
}

func TestNoBookkeepingResetsAMachine(t *testing.T) {
	t.Parallel()
	s := emptyPlainSubject(t, false).create()
	original := s.original

	s.step("A rename with no alias is refused, and names aliases.", func() {
		s.use(original.named("other")).up(carryOn).fails("`aliases` option").omits("deleted")
		s.use(original).up().succeeds()
	})
	s.step("A targeted update does not delete a cluster that is declared under another name.", func() {
		s.use(original.named("other")).up("--target", s.urn("ClusterNodes")).fails("the program declares its machines as those of other")
		s.use(original).up().succeeds()
	})
	s.step("A replaced Intent resets nothing.", func() {
		s.up("--target-replace", s.urn("Intent")).succeeds("1 replaced")
		s.up().succeeds()
	})
	s.step("The destroy of a VM with its dependents is refused, as is that of a part.", func() {
		s.destroy("--target", s.urn("Schematic"), "--target-dependents").fails("targets something that the cluster depends on")
		s.destroy("--target", s.urn("Intent"), "--target-dependents").fails("targets something that the cluster depends on")
	})
	s.step("A namesake with the same secrets is refused, and its destroy touches nothing.", func() {
		readOnly(t, s.machines, func() {
			namesake := s.namesake().use(original.with(secretsInFile))
			namesake.up().fails("belongs to another Cluster resource", "Nothing was changed.")
			namesake.destroy().succeeds()
		})
	})
	s.step("An Intent without its ClusterNodes does not reset a finished cluster.", func() {
		s.exportState("whole.json")
		s.pulumi("state", "delete", "--yes", s.urn("ClusterNodes")).succeeds()
		s.destroy().fails("no control plane shows that the create is unfinished")
		s.importState("whole.json")
	})
	s.step("Protection fails the preview of a destroy, and a refused rename can be taken back.", func() {
		s.use(original.with(protected)).up().succeeds()
		s.pulumi("destroy", "--preview-only").fails("protected")
		s.destroy("--ignore-protect").fails("deletionProtection is on")
		s.use(original.with(protected).named("other")).up().fails("`aliases` option")
		s.use(original.with(protected)).up().succeeds()
		s.use(original).up().succeeds()
	})
	s.step("A replaced Secrets fails the preview, and without one the cluster keeps its secrets.", func() {
		secrets := s.urn("Secrets")
		s.preview("--replace", secrets).fails("would replace the cluster's Secrets")
		s.up("--replace", secrets).succeeds("goes on with its first ones")
		require.Equal(t, s.secrets, s.state().named("k8s").text("secretsYaml"))
		s.preview("--expect-no-changes").succeeds()
		s.use(original.with(secretsInFile)).up("--replace", secrets).succeeds().omits("goes on with its first ones")
	})
	s.step("The replacement of a deletedWith target is recovered from by the next update.", func() {
		s.use(original.withOptions("deletedWith: ${vm}")).up("--replace", s.urn("Schematic")).fails()
		s.up().succeeds()
		require.Equal(t, s.secrets, s.state().named("k8s").text("secretsYaml"))
		s.use(original).up().succeeds()
	})

	t.Log("Removing the resource from the program is a destroy.")
	s.machines.RequireNoViolations()
	s.declare("resources:", resource("vm", "Schematic"))
	s.up().succeeds()
	s.requireGone()
}

func TestNoBookkeepingDeletesAServer(t *testing.T) {
	t.Parallel()
	s := emptyHetznerSubject(t, true).create()
	original, held := s.original, s.cloud.Held()
	pools := func(text string) source { return original.with("workerPools: {" + text + "}") }
	const agent = "agent: {count: 1, serverType: cx23, floatingIp: true}"
	unchanged := func(play func()) {
		t.Helper()
		before := len(s.cloud.Requests())
		play()
		changing := slices.DeleteFunc(s.cloud.Requests()[before:], func(request hetzner.Request) bool { return request.Method == "GET" })
		require.Empty(t, changing, "the cloud was changed")
	}

	s.step("A namesake is refused at its first call, and its destroy touches nothing.", func() {
		unchanged(func() {
			namesake := s.namesake().use(original)
			namesake.up(carryOn).fails("in another backend or since renamed")
			namesake.destroy().succeeds()
		})
	})
	s.step("A count that is unknown previews no delete, and one that never comes deletes nothing.", func() {
		s.use(pools(`agent: {count: "${broken.size}", serverType: cx23, floatingIp: true}`).beside(s.broken()))
		s.preview().succeeds("workerPools.agent.count is not known yet").omits("to delete", "~ kubeconfig")
		unchanged(func() {
			s.up(carryOn).fails().omits("deleted")
			s.use(original.shrunk().beside(s.broken()).withOptions(`dependsOn: ["${broken}"]`)).up(carryOn).fails("deletes nothing")
			// YAML gives the output of a failed resource as null, as if the input were left out.
			s.use(original.shrunk().beside(s.broken()).with("clusterName: ${broken.url}")).up(carryOn).fails("deletes nothing")
		})
	})
	s.step("A rename with no alias builds a second cluster but keeps the first, on a retry too.", func() {
		s.pulumi("state", "rename", "--yes", s.urn("Cluster"), "other").succeeds()
		renamed := original.named("other").with(protected)
		s.use(renamed.beside(s.broken(), `    options: {dependsOn: ["${other}"]}`)).up().fails("no control plane gave a snapshot")
		s.use(renamed).up(carryOn).fails("as a rename without an alias does", "declares both")
		s.use(original.beside(s.cluster(original.named("other")))).up().succeeds()
		s.use(original).up().succeeds()
		require.Equal(t, held, s.cloud.Held())
	})
	s.step("An alias makes a rename no change, even after a rename in state.", func() {
		former := s.urn("Cluster")
		s.pulumi("state", "rename", "--yes", former, "other").succeeds()
		unchanged(func() {
			s.use(original.named("other").withOptions(aliasOf(former))).up("--expect-no-changes").succeeds()
		})
	})
	s.step("An adoption that is refused can be taken back, or destroyed, and gives the cluster back.", func() {
		adopter := original.with(secretsInFile, "adopt: if-unchanged", `patches: [{machine: {sysctls: {vm.swappiness: "1"}}}]`)
		s.use(adopter).up().fails("its config differs")
		s.use(original.named("other")).up().succeeds("its adoption never finished")
		namesake := s.namesake().use(adopter)
		namesake.up().fails("its config differs")
		namesake.destroy().succeeds("its adoption never finished")
		require.Equal(t, held, s.cloud.Held())
	})
	s.step("A rename by secretsYaml and adopt keeps the servers.", func() {
		s.use(original.with(secretsInFile, "adopt: if-unchanged")).up().succeeds()
		s.up("--replace", s.urn("Anchor")).succeeds()
		require.Equal(t, held, s.cloud.Held())
	})
	s.step("After a stack rename, neither a replaced Anchor nor a typo changes the cloud.", func() {
		s.pulumi("stack", "rename", "renamed").succeeds()
		unchanged(func() {
			s.use(original).up("--target-replace", s.urn("Anchor")).fails("leave the Anchor out")
			s.use(pools(agent + ", new: {count: 1, serverType: cx99}")).up(carryOn).fails(`no server type "cx99"`)
			s.use(pools("agent: {count: 1, serverType: cx99}").with("controlPlane: {count: 1, serverType: cx99}")).up(carryOn).fails(`no server type "cx99"`)
		})
	})
	s.step("An anchor of the first release, which does not say whose secrets it has, is known by its machines.", func() {
		key, _, err := s.cloud.Owner.SSHKey.GetByName(t.Context(), held["sshKeys"][0])
		require.NoError(t, err)
		delete(key.Labels, "talos-native/secrets")
		_, _, err = s.cloud.Owner.SSHKey.Update(t.Context(), key, hcloud.SSHKeyUpdateOpts{Labels: key.Labels})
		require.NoError(t, err)
		unchanged(func() { s.use(original).up("--replace", s.urn("Anchor")).fails("leave the Anchor out") })
	})
	s.step("The destroy of one server with its dependents is refused.", func() {
		unchanged(func() {
			s.destroy("--target", s.urn("Server agent"), "--target-dependents").fails("targets something that the cluster depends on")
		})
		s.destroy("--target", s.urn("ClusterNodes"), "--target-dependents").succeeds()
		unchanged(func() {
			s.destroy("--target", s.urn("FloatingIp"), "--target-dependents").fails("targets something that the cluster depends on")
		})
		s.use(original.with(secretsInFile, "adopt: if-unchanged")).up().succeeds()
	})
	s.step("A server whose node was not retired is not deleted, even if it does not answer.", func() {
		worker := s.cloud.Machine(held["servers"][0])
		s.exportState("whole.json")
		s.pulumi("state", "delete", "--yes", "--target-dependents", s.urn("Intent")).succeeds()
		targeted := func() result { return s.use(original.shrunk()).up("--target", s.urn("Server agent")) }
		targeted().fails("its node has not been retired")
		worker.PowerOff()
		targeted().fails("its node has not been retired")
		worker.PowerOn()
		s.machines.WaitForStage(sim.StageRunning, worker)
		s.importState("whole.json")
		s.use(original).up().succeeds()
	})
	s.step("deletedWith is refused, and protection holds even without ClusterNodes in state.", func() {
		s.use(original.withOptions("deletedWith: ${vm}")).preview().fails("deletedWith cannot be used")
		s.use(original.with(protected)).up().succeeds()
		s.pulumi("destroy", "--preview-only").fails("protected")
		s.exportState("whole.json")
		s.pulumi("state", "delete", "--yes", "--force", "--target-dependents", s.urn("Intent")).succeeds()
		s.destroy().fails("deletionProtection is on")
		s.importState("whole.json")
		s.use(original).up("--refresh").succeeds()
	})

	t.Log("Inherited protect and retainOnDelete neither block a scale down nor leave a server billing.")
	retained := original.withOptions("protect: true", "retainOnDelete: true")
	s.use(retained).up().succeeds()
	s.use(retained.shrunk()).up().succeeds()
	require.Equal(t, held["servers"][1:], s.cloud.Held()["servers"])
	require.Empty(t, s.cloud.Held()["floatingIps"])
	s.machines.RequireNoViolations()

	t.Log("A destroy that runs the program is a destroy.")
	s.use(original.shrunk()).up().succeeds()
	s.destroy("--run-program").succeeds()
	s.requireGone()
}

func TestAHetznerCreateThatWasKilledCanBeDestroyed(t *testing.T) {
	t.Parallel()
	s := emptyHetznerSubject(t, false)
	after(s.machines, sim.Method("Bootstrap"), func() { s.signalCLI(os.Kill) })
	s.use(source{name: "k8s"}).up().fails()
	require.True(t, slices.ContainsFunc(s.cloud.Held()["servers"], func(name string) bool { return strings.Contains(name, "-cp-") }))
	s.pulumi("cancel", "--yes").succeeds()
	s.destroy().succeeds()
	s.requireGone()
}

func TestAKilledCreateCanBeDestroyedWhileItsControlPlaneIsDown(t *testing.T) {
	t.Parallel()
	s := emptyPlainSubject(t, false)
	after(s.machines, sim.Method("ApplyConfiguration", s.machines.Address(0)), func() { s.signalCLI(os.Kill) })
	s.use(source{name: "k8s"}.shrunk().with(impatient)).up().fails()
	s.machines.At(0).PowerOff()
	s.pulumi("cancel", "--yes").succeeds()
	s.destroy().succeeds("Not seen back in maintenance mode")
}
