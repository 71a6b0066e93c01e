package main

import (
	"bytes"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/proxy"

	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// With this variable set, the test binary is talos-sim.
const actAsProgram = "TALOS_SIM_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(actAsProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), actAsProgram+"=1")
	return cmd
}

func succeeds(t *testing.T, args ...string) []byte {
	t.Helper()

	var complaint bytes.Buffer
	cmd := command(t, args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	require.NoError(t, err, complaint.String())
	return output
}

func fails(t *testing.T, message string, args ...string) {
	t.Helper()

	output, err := command(t, args...).CombinedOutput()
	require.EqualError(t, err, "exit status 1", "%s", output)
	require.Contains(t, string(output), message)
}

type served struct {
	t          *testing.T
	dir, first string
	process    *exec.Cmd
}

func startServing(t *testing.T, args ...string) served {
	t.Parallel()

	s := served{t: t, dir: t.TempDir(), first: simtest.ClaimAddresses(t, 2)}
	s.process = command(t, append([]string{"serve", "--dir", s.dir, "--first-address", s.first, "--delays", "fast"}, args...)...)
	s.process.Stderr = os.Stderr
	require.NoError(t, s.process.Start())
	t.Cleanup(func() { _ = s.process.Wait() })

	s.await("the ready file", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, "ready"))
		return err == nil
	})
	return s
}

func (s served) await(what string, condition func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(simtest.Patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// status keeps to plain JSON, so that a renamed field fails the test.
func (s served) status() (status map[string]any) {
	require.NoError(s.t, json.Unmarshal(succeeds(s.t, "status", "--dir", s.dir), &status))
	return status
}

func (s served) firstMachine() map[string]any {
	return s.status()["machines"].([]any)[0].(map[string]any)
}

func TestServeStatusAndDo(t *testing.T) {
	s := startServing(t, "--machines", "2", "--talos-version", "1.12.6")
	do := func(action string) map[string]any {
		succeeds(t, "do", "--dir", s.dir, action, s.first)
		return s.firstMachine()
	}

	status := s.status()
	require.Len(t, status["machines"], 2)
	require.Subset(t, status, map[string]any{
		"etcdMembers": []any{}, "kubernetesNodes": []any{}, "connections": 0.0, "violations": []any{}, "cloud": map[string]any{},
	})
	require.Subset(t, s.firstMachine(), map[string]any{
		"address": s.first, "stage": "maintenance", "role": "", "talosVersion": "v1.12.6", "boots": 1.0,
		"hostname": "talos-" + strings.ReplaceAll(s.first, ".", "-"),
	})

	require.Subset(t, do("power-off"), map[string]any{"stage": "off"})
	do("power-on")
	s.await("the second boot", func() bool { return s.firstMachine()["stage"] == "maintenance" })
	require.Subset(t, do("hang"), map[string]any{"stage": "off", "hung": true, "boots": 2.0})
	require.Subset(t, do("wipe"), map[string]any{"stage": "maintenance", "boots": 3.0})
	require.Subset(t, do("swap"), map[string]any{"stage": "maintenance", "boots": 1.0, "address": s.first})

	for _, action := range []string{"fail-pulls", "deny-pulls", "cut-registry", "stall-pulls", "allow-pulls", "fail-install", "allow-install"} {
		require.Subset(t, do(action), map[string]any{"stage": "maintenance", "boots": 1.0}, action)
	}

	fails(t, `unknown action "kick"`, "do", "--dir", s.dir, "kick", s.first)
	fails(t, `no machine has the address "cp-9"`, "do", "--dir", s.dir, "hang", "cp-9")
	fails(t, "a simulator already runs in", "serve", "--dir", s.dir, "--first-address", s.first)

	require.NoError(t, s.process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, s.process.Wait())
	left, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	require.Empty(t, left)
	fails(t, "no simulator runs in", "status", "--dir", s.dir)
}

func TestServeWithHetznerWritesTheEnvironmentForIt(t *testing.T) {
	s := startServing(t, "--hetzner")

	text, err := os.ReadFile(filepath.Join(s.dir, "env"))
	require.NoError(t, err)
	env := map[string]string{}
	for line := range strings.FieldsSeq(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		env[name] = value
	}
	for _, name := range []string{"HCLOUD_ENDPOINT", "TALOS_IMAGE_FACTORY_URL", "TALOS_NATIVE_PROXY"} {
		require.Contains(t, env[name], "://"+s.first+":", name)
	}

	cloud := hcloud.NewClient(hcloud.WithEndpoint(env["HCLOUD_ENDPOINT"]), hcloud.WithToken(env["HCLOUD_TOKEN"]))
	created, _, err := cloud.Server.Create(t.Context(), hcloud.ServerCreateOpts{
		Name: "web", ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"},
	})
	require.NoError(t, err)
	require.True(t, created.Server.PublicNet.IPv4.IP.IsLoopback())
	require.Subset(t, s.status()["cloud"], map[string]any{"servers": []any{"web"}, "networks": []any{}})

	address, _ := url.Parse(env["TALOS_NATIVE_PROXY"])
	dialer, err := proxy.FromURL(address, proxy.Direct)
	require.NoError(t, err)
	for _, name := range []string{"HCLOUD_ENDPOINT", "TALOS_IMAGE_FACTORY_URL"} {
		mapped, _ := url.Parse(env[name])
		conn, err := dialer.Dial("tcp", mapped.Host)
		require.NoError(t, err, name)
		require.NoError(t, conn.Close())
	}

	// The control port listens, but is not among what the proxy maps.
	control, err := os.ReadFile(filepath.Join(s.dir, controlFile))
	require.NoError(t, err)
	unmapped, _ := url.Parse(string(control))
	_, err = dialer.Dial("tcp", unmapped.Host)
	require.ErrorContains(t, err, "connection refused")
}

func TestBadCommandLinesAreExplained(t *testing.T) {
	t.Parallel()
	serve := []string{"serve", "--dir", t.TempDir(), "--first-address", simtest.ClaimAddresses(t, 1), "--machines", "1"}

	fails(t, `unknown command "start"`, "start")
	fails(t, "status needs --dir", "status")
	fails(t, "do takes 2 arguments", "do", "--dir", t.TempDir(), "hang")
	fails(t, "is not a loopback address", append(serve, "--first-address", "nowhere")...)
	fails(t, "the simulator has Talos v1.10.x to v1.14.x", append(serve, "--talos-version", "v1.5.0")...)
	fails(t, "--autoscaler-speed needs --hetzner", append(serve, "--autoscaler-speed", "60")...)
	require.Contains(t, string(succeeds(t, "--help")), "talos-sim serve")
}
