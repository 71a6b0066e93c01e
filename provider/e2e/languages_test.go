//go:build slow

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// Each test installs as the example's README says, and then runs the example's
// own files. Pulumi's hosts for these languages cannot be built from Go modules,
// so the programs run inline, through the Automation API: see testdata/*/inline.*.

// inline gives the command "preview" or "up" to a program.
type inline func(command string) result

func TestTheGoSDK(t *testing.T) {
	t.Parallel()
	u := userOfExample(t, "go")
	u.useGoSDK()
	u.run("go", "list", "-export", ".").succeeds()

	u.copy("provider/e2e/testdata/go")
	u.runExample(u.buildGo("main"), "go", "main.go")
	u.previewFixture("go", func() inline { return u.buildGo("earlier") })
	u.feedOutputsToInputs(u.buildGo("outputs"))
}

func TestTheNodeSDK(t *testing.T) {
	t.Parallel()
	simtest.Program(t, "npm")
	u := userOfExample(t, "typescript")
	u.make("package-nodejs").succeeds()
	// The fixture's program imports @pulumi/talos-native, which the alias gives it.
	tarball := "./dist/talos-native-pulumi-" + provider.Version + ".tgz"
	u.run("npm", "install", "--prefer-offline", "--no-audit", tarball, "@pulumi/talos-native@file:"+tarball).succeeds()

	u.copy("provider/e2e/testdata/typescript")
	u.run("node_modules/.bin/tsc").succeeds()
	program := func(module string) inline {
		return func(command string) result { return u.run("node", "bin/inline.js", command, module) }
	}
	u.runExample(program("./index"), "typescript", "index.ts")
	u.previewFixture("typescript", func() inline {
		u.run("node_modules/.bin/tsc").succeeds()
		return program("./earlier")
	})
	u.feedOutputsToInputs(program("./outputs"))
}

func TestThePythonSDK(t *testing.T) {
	t.Parallel()
	simtest.Program(t, "python3")
	u := userOfExample(t, "python")
	u.make("package-python").succeeds()
	u.run("python3", "-m", "venv", "venv").succeeds()
	u.run("venv/bin/pip", "install", "--no-compile", "-r", "requirements.txt", "dist/pulumi_talos_native-"+provider.Version+"-py3-none-any.whl").succeeds()
	// Submodules load lazily, so a program does not show that they all can.
	u.run("venv/bin/python", "-c", `import pkgutil, pulumi_talos_native as sdk
for module in pkgutil.walk_packages(sdk.__path__, "pulumi_talos_native."): print(pkgutil.resolve_name(module.name).__name__)`).
		succeeds("pulumi_talos_native.config.vars")

	u.copy("provider/e2e/testdata/python")
	program := func(path string) inline {
		return func(command string) result { return u.run("venv/bin/python", "inline.py", command, path) }
	}
	u.runExample(program("__main__.py"), "python", "__main__.py")
	u.previewFixture("python", func() inline { return program("earlier.py") })
	u.feedOutputsToInputs(program("outputs.py"))

	t.Log("An alias by name or by parent, which YAML cannot give, makes a move no change.")
	cloud := hetznertest.StartOn(t, withoutKubernetes(t, nil), hetzner.Options{})
	u.env = append(u.env, cloud.Env()...)
	for _, place := range []string{"first", "renamed", "nested"} {
		u.pulumi("config", "set", "place", place).succeeds()
		if place != "first" {
			program("renamed.py")("preview").changesNothing()
		}
		program("renamed.py")("up").succeeds().omits("deleted")
		require.Len(t, cloud.Held()["servers"], 1)
	}
}

func TestTheAutomationExampleCreatesScalesAndDestroys(t *testing.T) {
	t.Parallel()
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(3)})
	u := newUser(t, machines)
	u.make("install").succeeds()
	u.copy("examples/automation")
	u.useGoSDK()

	u.run("go", "run", "-ldflags", "-s -w", ".", machines.Address(0), machines.Address(1), machines.Address(2)).
		succeeds("bootstrap", "==> 1 node healthy at level ready; Talos", "==> 3 nodes healthy at level ready; Talos")
	machines.WaitForStage(sim.StageMaintenance)
	require.Len(t, machines.Calls(sim.Method("Reset")), 3)
	machines.RequireNoViolations()
	u.pulumi("stack", "ls", "--all").succeeds().omits("talos-automation")

	u.copy("provider/e2e/testdata/automation")
	u.pulumi("stack", "init", "test").succeeds()
	if lacksFixture("automation") {
		u.pulumi("config", "set-all", "--plaintext", "cp1="+machines.Address(0), "--plaintext", "w1="+machines.Address(1), "--plaintext", "w2="+machines.Address(2)).succeeds()
		u.buildGo("main")("up").succeeds()
		u.keepFixture("automation", "main.go")
		u.destroyCluster()
	}
	u.previewFixture("automation", func() inline { return u.buildGo("earlier") })
}

// userOfExample has the plugin installed, a copy of an example, and three machines.
func userOfExample(t *testing.T, name string) user {
	t.Helper()
	u := newUser(t, simtest.Start(t, sim.Options{Machines: simtest.Machines(3)}))
	u.make("install").succeeds()
	u.copy("examples/" + name)
	u.pulumi("stack", "init", "test").succeeds()
	return u
}

func (u user) useGoSDK() {
	u.t.Helper()
	u.run("go", "mod", "edit", "-replace", "github.com/talos-native/pulumi-talos-native/sdk/go="+filepath.Join(root, "sdk/go")).succeeds()
}

func (u user) buildGo(name string) inline {
	u.t.Helper()
	// -mod=mod adds the modules that the Automation API needs.
	u.run("go", "build", "-mod=mod", "-ldflags", "-s -w", "-o", name, name+".go", "inline.go").succeeds()
	return func(command string) result { return u.run("./"+name, command) }
}

// keepFixture exports the stack with its program, if there is no such fixture yet.
func (u user) keepFixture(name, source string) {
	if earlier := "earlier" + filepath.Ext(source); lacksFixture(name) {
		u.write(earlier, readFile(u.t, u.path(source)))
		u.exportFixture(name, earlier)
	}
}

// previewFixture requires that the program of an earlier version works with
// today's SDK, and finds the stack of its day unchanged. It leaves an empty stack.
func (u user) previewFixture(name string, build func() inline) {
	u.pulumi("stack", "rm", "test", "--yes").succeeds()
	u.importFixture(name)
	program := build()
	program("preview").changesNothing()
	// The SDK's download URL gives its default provider another name, and the children move to that.
	before := u.state()
	program("up").succeeds("unchanged").omits("created", "updated", "replaced", "deleted", "warning")
	u.state().requireMovedFrom(u.t, before)
	u.pulumi("stack", "rm", "test", "--yes", "--force").succeeds()
	u.pulumi("stack", "init", "test").succeeds()
}

func (r result) changesNothing() {
	r.t.Helper()
	r.succeeds("unchanged").omits("to create", "to update", "to replace", "to delete")
}

func (u user) runExample(program inline, name, source string) {
	t, machines := u.t, u.machines
	vip := machines.SpareAddress()
	u.pulumi("config", "set-all", "--path", "--plaintext", "vip="+vip, "--plaintext", unprotected,
		"--plaintext", "controlPlanes.cp-1="+machines.Address(0), "--plaintext", "workers.w-1="+machines.Address(1)).succeeds()

	program("up").succeeds().omits("warning", "BEGIN", "LS0tLS1")
	require.Equal(t, []string{"cp-1", "w-1"}, machines.Status().KubernetesNodes)
	require.Equal(t, vip, machines.At(0).Status().VIP)
	u.pulumi("stack", "output", "kubeconfig").succeeds("[secret]")
	u.pulumi("stack", "output", "kubeconfig", "--show-secrets").succeeds("server: https://" + vip + ":6443")
	u.keepFixture(name, source)
	u.destroyCluster()
}

// feedOutputsToInputs runs testdata/*/outputs.*, whose addresses are unknown at
// preview and whose first patch is secret.
func (u user) feedOutputsToInputs(program inline) {
	t, machines := u.t, u.machines
	const secret = "hunter2-of-the-patch"
	u.pulumi("config", "set-all",
		"--plaintext", "cp1="+machines.Address(0), "--plaintext", "w1="+machines.Address(1), "--plaintext", "w2="+machines.Address(2),
		"--secret", fmt.Sprintf("patch=machine: {files: [{path: /var/token, op: create, permissions: 384, content: %s}]}", secret)).succeeds()

	offline(t, machines, func() { program("preview").succeeds("[unknown]", "to create").omits(secret) })
	program("up").succeeds().omits(secret, "warning")
	machines.WaitForReady()
	require.Equal(t, []string{"cp-1", "w-1", "w-2"}, machines.Status().KubernetesNodes)
	for _, worker := range machines.Machines()[1:] {
		require.Contains(t, string(worker.ActiveConfig()), secret)
		require.Contains(t, string(worker.ActiveConfig()), "podPidsLimit: 1000000")
	}
	require.NotContains(t, u.plainState(), secret)

	created := u.state()
	require.Equal(t, "True", created.of("ClusterHealth").text("status"))
	require.Equal(t, map[string]any{
		"cp-1": map[string]any{"role": "controlplane", "address": machines.Address(0)},
		"w-1": map[string]any{
			"role": "worker", "address": machines.Address(1), "installDisk": "/dev/sda",
			"labels": map[string]any{"diskType": "ssd"},
			"taints": []any{map[string]any{"key": "slow", "effect": "PreferNoSchedule"}},
		},
	}, created.of("ClusterHealth").Inputs["nodes"])
	require.Subset(t, created.of("ClusterNodes").Inputs["rollout"], map[string]any{"maxUnavailableWorkers": 2.0})

	offline(t, machines, func() { program("preview").changesNothing() })
	u.destroyCluster()
}

func (u user) destroyCluster() {
	u.t.Helper()
	u.machines.RequireNoViolations()
	u.destroy().succeeds()
	u.machines.WaitForStage(sim.StageMaintenance)
}
