package simtest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configpatcher"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// KubernetesVersion suits every Talos version that the simulator has.
const KubernetesVersion = "1.35.2"

// Cluster sets machines up with Talos's own library and nothing of the
// provider's: for a test that needs a cluster to look at, or a stranger's.
type Cluster struct {
	Secrets *secrets.Bundle
	// Talosconfig is an administrator's, with no endpoints.
	Talosconfig *clientconfig.Config

	sim   *Sim
	input *generate.Input
}

// NewCluster makes secrets for a cluster whose Kubernetes endpoint is port 6443
// of the host. It touches no machine.
func (s *Sim) NewCluster(endpointHost string) *Cluster {
	s.t.Helper()

	bundle, err := secrets.NewBundle(secrets.NewFixedClock(time.Now().Add(-time.Hour)), config.TalosVersion1_12)
	require.NoError(s.t, err)
	input, err := generate.NewInput("test", "https://"+net.JoinHostPort(endpointHost, "6443"), KubernetesVersion,
		generate.WithSecretsBundle(bundle), generate.WithVersionContract(config.TalosVersion1_12), generate.WithInstallDisk("/dev/sda"))
	require.NoError(s.t, err)
	talosconfig, err := input.Talosconfig()
	require.NoError(s.t, err)

	return &Cluster{Secrets: bundle, Talosconfig: talosconfig, sim: s, input: input}
}

// BuildCluster makes the first machines control planes cp-1, cp-2, … and the
// rest workers w-1, w-2, …, bootstraps cp-1 and waits until all are running.
// Every config gets the patches.
func (s *Sim) BuildCluster(controlPlanes int, patches ...string) *Cluster {
	s.t.Helper()

	c := s.NewCluster(s.Address(0))
	for i, m := range s.Machines() {
		if i < controlPlanes {
			c.Configure(m, c.ControlPlane(fmt.Sprint("cp-", i+1), patches...))
		} else {
			c.Configure(m, c.Worker(fmt.Sprint("w-", i+1-controlPlanes), patches...))
		}
	}
	c.Bootstrap(s.At(0))
	s.WaitForStage(sim.StageRunning)
	return c
}

// ControlPlane renders a control plane's config, with strategic merge patches.
func (c *Cluster) ControlPlane(hostname string, patches ...string) []byte {
	c.sim.t.Helper()
	return c.render(machinetype.TypeControlPlane, hostname, patches)
}

// Worker renders a worker's config, with strategic merge patches.
func (c *Cluster) Worker(hostname string, patches ...string) []byte {
	c.sim.t.Helper()
	return c.render(machinetype.TypeWorker, hostname, patches)
}

func (c *Cluster) render(role machinetype.Type, hostname string, texts []string) []byte {
	t := c.sim.t
	t.Helper()

	generated, err := c.input.Config(role)
	require.NoError(t, err)

	var patches []configpatcher.Patch
	naming := fmt.Sprintf(`{apiVersion: v1alpha1, kind: HostnameConfig, hostname: %q, auto: "off"}`, hostname)
	for _, text := range append([]string{naming}, texts...) {
		patch, err := configpatcher.LoadPatch([]byte(text))
		require.NoError(t, err)
		patches = append(patches, patch)
	}

	patched, err := configpatcher.Apply(configpatcher.WithConfig(generated), patches)
	require.NoError(t, err)
	rendered, err := patched.Bytes()
	require.NoError(t, err)
	return rendered
}

// Configure gives a blank machine its first config.
func (c *Cluster) Configure(m *sim.Machine, machineConfig []byte) {
	c.sim.t.Helper()
	c.sim.WaitForStage(sim.StageMaintenance, m)

	blank := c.sim.MaintenanceClient(m.Address())
	defer blank.Close()

	_, err := blank.ApplyConfiguration(c.sim.Context(), &machine.ApplyConfigurationRequest{
		Data: machineConfig, Mode: machine.ApplyConfigurationRequest_AUTO,
	})
	require.NoError(c.sim.t, err)
}

// Bootstrap waits until the machine has booted with its config, and bootstraps it.
func (c *Cluster) Bootstrap(m *sim.Machine) {
	c.sim.t.Helper()
	c.sim.WaitFor(m.Address()+" to boot with its config", func() bool { return m.Status().MachineID != "" })
	require.NoError(c.sim.t, c.Connect(m).Bootstrap(c.sim.Context(), &machine.BootstrapRequest{}))
}

// Client is an administrator's client for one address. It dials on first use.
func (c *Cluster) Client(address string) *client.Client {
	c.sim.t.Helper()
	return c.sim.client(address, client.WithConfig(c.Talosconfig))
}

// Connect is Client, once the machine answers over mutual TLS.
func (c *Cluster) Connect(m *sim.Machine) *client.Client {
	c.sim.t.Helper()

	talos := c.Client(m.Address())
	c.sim.WaitFor(m.Address()+" to answer", func() bool {
		_, err := talos.Version(c.sim.Context())
		return err == nil
	})
	return talos
}

// MaintenanceClient has no certificate and checks none, like `talosctl --insecure`.
func (s *Sim) MaintenanceClient(address string) *client.Client {
	s.t.Helper()
	return s.client(address, client.WithTLSConfig(&tls.Config{InsecureSkipVerify: true}))
}

func (s *Sim) client(address string, credentials client.OptionFunc) *client.Client {
	s.t.Helper()

	talos, err := client.New(s.t.Context(), credentials, client.WithEndpoints(address), client.WithGRPCDialOptions(
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: 300 * time.Millisecond},
			MinConnectTimeout: Patience,
		}),
	))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = talos.Close() })
	return talos
}

// Context ends after Patience, or with the test.
func (s *Sim) Context() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), Patience)
	s.t.Cleanup(cancel)
	return ctx
}
