//go:build slow && faults

package e2e

import (
	"debug/elf"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// Only the CLI, its YAML host and Kubernetes's programs come from the checkout.
func TestAClusterIsMadeFromTheArchivesOfARelease(t *testing.T) {
	t.Parallel()
	simtest.Program(t, "goreleaser")
	u := newUser(t, nil)
	u.make("archive").succeeds()

	u.run("tar", "xzf", fmt.Sprintf("dist/plugin/talos-sim-v%s-linux-%s.tar.gz", provider.Version, runtime.GOARCH)).succeeds()
	requireStatic(t, u.path("talos-sim"))
	first := netip.MustParseAddr(simtest.ClaimAddresses(t, 2))
	serve := []string{"serve", "--dir", u.path("sim"), "--machines", "2", "--first-address", first.String(), "--delays", "fast"}
	u.run(append([]string{"PATH=" + t.TempDir(), "./talos-sim"}, serve...)...).fails("kube-apiserver is not", "Kubernetes release")
	for _, name := range []string{"kube-apiserver", "kube-controller-manager"} {
		require.NoError(t, os.Symlink(program(name), u.path(name)))
	}
	u.startSimulator(serve)

	// The override matches every URL, so nothing but this server is asked.
	server := httptest.NewServer(http.FileServer(http.Dir(u.path("dist/plugin"))))
	t.Cleanup(server.Close)
	u.env = append(u.env, "PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES=.*="+server.URL, "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=false")
	nodes := fmt.Sprintf("nodes: {cp-1: {role: controlplane, address: %s}, w-1: {role: worker, address: %s}}", first, first.Next())
	u.declare(clusterOf(nodes))
	u.pulumi("package", "add", "talos-native@"+provider.Version, "--server", downloadURL(t)).succeeds("Added package")
	u.up().succeeds()
	requireStatic(t, u.path(launcher))
	var status struct{ EtcdMembers, KubernetesNodes, Violations []string }
	look := func() {
		require.NoError(t, json.Unmarshal([]byte(u.run("./talos-sim", "status", "--dir", "sim").succeeds().output), &status))
		require.Empty(t, status.Violations)
	}
	look()
	require.Equal(t, []string{"cp-1"}, status.EtcdMembers)
	require.Equal(t, []string{"cp-1", "w-1"}, status.KubernetesNodes)

	t.Log("Options on the resource name the same plugin.")
	require.NoError(t, os.RemoveAll(u.path("sdks")))
	u.declare(clusterOf(nodes), fmt.Sprintf("    options: {version: %s, pluginDownloadURL: '%s'}", provider.Version, downloadURL(t)))
	u.preview("--expect-no-changes").succeeds()
	u.destroy().succeeds()
	look()
}

func requireStatic(t *testing.T, path string) {
	t.Helper()
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer file.Close()
	require.Nil(t, file.Section(".interp"), "%s is linked dynamically", path)
}

func (u user) startSimulator(args []string) {
	simulator := exec.CommandContext(u.t.Context(), u.path("talos-sim"), args...)
	simulator.Dir, simulator.Env, simulator.Stderr = u.dir, []string{"PATH="}, os.Stderr
	simulator.Cancel = func() error { return simulator.Process.Signal(syscall.SIGTERM) }
	require.NoError(u.t, simulator.Start())
	u.t.Cleanup(func() { _ = simulator.Wait() })
	require.Eventually(u.t, func() bool {
		_, err := os.Stat(u.path("sim/ready"))
		return err == nil
	}, simtest.Patience, 50*time.Millisecond)
}

// The repository has only what is committed. Pulumi builds the plugin with its Go
// language host, which comes with a release of the CLI and not with `make build`.
func TestAClusterIsMadeFromAGitURL(t *testing.T) {
	t.Parallel()
	host := simtest.Program(t, "pulumi-language-go")
	u := newUser(t, simtest.Start(t, sim.Options{Machines: simtest.Machines(2)}))
	u.write("home/plugins/language-go-v3.0.0/pulumi-language-go", fmt.Sprintf("#!/bin/sh\nexec '%s' \"$@\"\n", host))
	source := u.serveRepository("v" + provider.Version)

	u.copy("examples/go")
	u.run("go", "mod", "edit", "-dropreplace", "github.com/talos-native/pulumi-talos-native/sdk/go").succeeds()
	u.pulumi("stack", "init", "test").succeeds()
	u.pulumi("config", "set-all", "--path", "--plaintext", "vip="+u.machines.SpareAddress(), "--plaintext", unprotected,
		"--plaintext", "controlPlanes.cp-1="+u.machines.Address(0), "--plaintext", "workers.w-1="+u.machines.Address(1)).succeeds()

	u.run("pulumi", "package", "add", source+"@v"+provider.Version).succeeds("Added package")
	u.run("pulumi", "up", "--yes", "--skip-preview").succeeds()
	require.Equal(t, []string{"cp-1", "w-1"}, u.machines.Status().KubernetesNodes)
	require.Contains(t, u.state().of("ClusterNodes").Provider, "::default_"+strings.ReplaceAll(provider.Version, ".", "_")+"_git_")
	u.machines.RequireNoViolations()
	u.run("pulumi", "destroy", "--yes", "--skip-preview").succeeds()
	u.machines.WaitForStage(sim.StageMaintenance)
}

// serveRepository serves the checkout's commit under a tag. Pulumi clones only over HTTPS.
func (u user) serveRepository(tag string) (url string) {
	// Pulumi takes the source for a local path unless a part of it looks like a domain.
	const name = "talos-native/repositories.test/pulumi-talos-native.git"
	listener, err := net.Listen("tcp", "127.0.0.1:443")
	if err != nil {
		u.t.Skipf("SKIPPED: `pulumi package add` panics on a URL with a port, and port 443 cannot be had: %v", err)
	}
	served := u.t.TempDir()
	u.run("git", "clone", "--bare", "--no-tags", "--depth", "1", "file://"+root, filepath.Join(served, name)).succeeds()
	u.run("git", "-C", filepath.Join(served, name), "tag", tag).succeeds()
	git, err := exec.LookPath("git")
	require.NoError(u.t, err)
	server := httptest.NewUnstartedServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + served, "GIT_HTTP_EXPORT_ALL=1"}})
	require.NoError(u.t, server.Listener.Close())
	server.Listener = listener
	server.StartTLS()
	u.t.Cleanup(server.Close)
	u.env = append(u.env, "SSL_CERT_FILE="+u.write("git.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	return "https://127.0.0.1/" + name
}
