// Package simtest runs the simulator inside a test.
//
//	s := simtest.Start(t, sim.Options{Machines: simtest.Machines(3)})
//	... drive s.Address(0), s.Address(1) and s.Address(2) ...
//	s.RequireNoViolations()
package simtest

import (
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// Patience bounds every wait in this package. It is long because tests share
// few cores; a passing test never uses it up.
const Patience = 3 * time.Minute

// Sim is a simulator that belongs to one test.
type Sim struct {
	*sim.Simulator

	t testing.TB
}

// Machines describes n default machines: blank, on metal, booted from an ISO.
// Change single ones by index.
func Machines(n int) []sim.MachineOptions { return make([]sim.MachineOptions, n) }

// MachinesOn is Machines that boot the given version of Talos.
func MachinesOn(talos string, n int) []sim.MachineOptions {
	return slices.Repeat([]sim.MachineOptions{{TalosVersion: talos}}, n)
}

// Start runs a simulator until the test ends, on addresses that no other test
// or process has. It sets Dir and FirstAddress. The test fails if the simulator
// itself did, but not for violations: see RequireNoViolations. Under -short, as
// in `make test-fast`, the test is skipped.
func Start(t testing.TB, options sim.Options) *Sim {
	t.Helper()

	if testing.Short() {
		t.Skip("it needs the simulator")
	}

	options.Dir = t.TempDir()
	options.FirstAddress = ClaimAddresses(t, len(options.Machines))

	simulator, err := sim.Start(options)
	require.NoError(t, err)

	t.Cleanup(func() {
		if err := simulator.Err(); err != nil {
			t.Errorf("the simulator failed: %v", err)
		}
		if err := simulator.Close(); err != nil {
			t.Errorf("close the simulator: %v", err)
		}
	})
	return &Sim{Simulator: simulator, t: t}
}

// At returns the i-th machine, counting from zero.
func (s *Sim) At(i int) *sim.Machine { return s.Machines()[i] }

// Address returns where the i-th machine answers now.
func (s *Sim) Address(i int) string { return s.At(i).Address() }

// RequireNoViolations fails the test if a client has done something dangerous.
// Call it before a destroy too, since a cluster that ends blank excuses the
// resets that came before.
func (s *Sim) RequireNoViolations() {
	s.t.Helper()
	require.Empty(s.t, s.Violations(), "the simulator recorded violations")
}

// WaitFor polls until the condition holds, or fails the test with the status.
func (s *Sim) WaitFor(what string, condition func() bool) {
	s.t.Helper()

	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; !condition(); pause = min(2*pause, 200*time.Millisecond) {
		require.NoError(s.t, s.Err(), "while waiting for %s", what)
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s: %+v", what, s.Status())
		}
		time.Sleep(pause)
	}
}

// WaitForStage waits until the given machines, or else all, are in the stage.
func (s *Sim) WaitForStage(stage sim.Stage, machines ...*sim.Machine) {
	s.t.Helper()

	if len(machines) == 0 {
		machines = s.Machines()
	}
	for _, m := range machines {
		s.WaitFor(m.Address()+" to be in stage "+string(stage), func() bool { return m.Status().Stage == stage })
	}
}

// WaitForInstall waits until a machine has booted from its disk and Talos listens.
// It has its machine ID a moment earlier, when a client that dials once is refused.
func (s *Sim) WaitForInstall(m *sim.Machine) {
	s.t.Helper()
	s.WaitFor(m.Address()+" to boot from its disk", func() bool { return m.Status().MachineID != "" })
	s.WaitFor(m.Address()+" to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(s.Context(), "tcp", net.JoinHostPort(m.Address(), "50000"))
		return err == nil && conn.Close() == nil
	})
}

// WaitForReady waits until the given machines, or else all, run with no unmet
// condition: services healthy, static pods up, Node Ready.
func (s *Sim) WaitForReady(machines ...*sim.Machine) {
	s.t.Helper()

	if len(machines) == 0 {
		machines = s.Machines()
	}
	for _, m := range machines {
		s.WaitFor(m.Address()+" to be ready", func() bool { return m.Status().Ready })
	}
}

// Kubernetes waits for the cluster's API server and returns an administrator's
// client. Its requests are neither counted nor recorded.
func (s *Sim) Kubernetes() kubernetes.Interface {
	s.t.Helper()

	s.WaitFor("the Kubernetes API", func() bool { _, err := s.RESTConfig(); return err == nil })
	config, err := s.RESTConfig()
	require.NoError(s.t, err)
	client, err := kubernetes.NewForConfig(config)
	require.NoError(s.t, err)
	return client
}

// Program returns the path of a program that the build does not make, such as
// talosctl or kubectl. If it is missing the test is skipped, except in CI.
func Program(t testing.TB, name string) string {
	t.Helper()

	path, err := sim.FindProgram(name)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("%v, and CI must not skip this test", err)
	}
	if err != nil {
		t.Skipf("SKIPPED: %v", err)
	}
	return path
}

// Talosctl is Program(t, "talosctl").
func Talosctl(t testing.TB) string {
	t.Helper()
	return Program(t, "talosctl")
}
