package machine_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

const (
	label       = "machine: {nodeLabels: {tier: gold}}"
	needsReboot = "machine: {env: {MODE: strict}}"
)

// site is some machines without Kubernetes, and the secrets of one cluster.
type site struct {
	*simtest.Sim
	t       *testing.T
	cluster *simtest.Cluster
	client  pki.Client
	env     machine.Env

	mu       sync.Mutex
	warnings []string
}

func newSite(t *testing.T, machines []sim.MachineOptions) *site {
	t.Helper()
	s := &site{Sim: simtest.Start(t, sim.Options{Machines: machines, NoKubernetes: true}), t: t}
	s.cluster = s.NewCluster(s.Address(0))
	text, err := s.cluster.Talosconfig.Bytes()
	require.NoError(t, err)
	talosconfig, err := pki.ParseTalosconfig(string(text))
	require.NoError(t, err)
	dialer, err := dial.New("")
	require.NoError(t, err)
	s.client, s.env = talosconfig.Client, machine.Env{Dial: dialer, Report: s}
	return s
}

func (*site) Show(status.Line) {}

func (s *site) Warn(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, message)
}

// warned gives the warnings since it was last called.
func (s *site) warned() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := strings.Join(s.warnings, "\n")
	s.warnings = nil
	return text
}

func (s *site) address(i int) cluster.Address { return cluster.Address{Host: s.Address(i)} }

// spec aims a config at the i-th machine. A name that starts with cp is a control plane's.
func (s *site) spec(i int, name string, patches ...string) machine.Spec {
	s.t.Helper()
	generate := s.cluster.Worker
	if strings.HasPrefix(name, "cp") {
		generate = s.cluster.ControlPlane
	}
	config, err := render.Apply(generate(name, patches...), nil)
	require.NoError(s.t, err)
	return machine.Spec{Client: s.client, Config: config, Mode: machine.Auto, Address: s.address(i), Timeout: simtest.Patience}
}

func (s *site) up(spec machine.Spec, record machine.Record) machine.Record {
	s.t.Helper()
	result, err := machine.Up(s.t.Context(), s.env, spec, record)
	require.NoError(s.t, err)
	require.True(s.t, result.Record.Satisfies(spec), "%+v", result.Record)
	return result.Record
}

// refused requires a failure with no changing call, and gives its text.
func (s *site) refused(spec machine.Spec, record machine.Record) string {
	s.t.Helper()
	before := len(s.Calls(sim.Changing))
	result, err := machine.Up(s.t.Context(), s.env, spec, record)
	require.Error(s.t, err)
	require.False(s.t, result.Changed)
	require.Len(s.t, s.Calls(sim.Changing), before)
	return err.Error()
}

func (s *site) refresh(spec machine.Spec, record machine.Record) machine.Record {
	s.t.Helper()
	record, err := machine.Refresh(s.t.Context(), s.env, spec, record)
	require.NoError(s.t, err)
	return record
}

// changes lists the changing calls since it was last called, with each apply's mode.
func (s *site) changes() []string {
	var calls []string
	for _, call := range s.Calls(sim.Changing) {
		calls = append(calls, strings.TrimSpace(call.Method+" "+call.Mode))
	}
	s.ForgetCalls()
	return calls
}

func in(mode machine.Mode, spec machine.Spec) machine.Spec {
	spec.Mode = mode
	return spec
}

func bootstrapping(spec machine.Spec, controlPlanes ...cluster.Address) machine.Spec {
	spec.ControlPlanes = controlPlanes
	return spec
}
