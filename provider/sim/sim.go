// Package sim simulates Talos Linux machines on loopback addresses.
//
// Each machine serves Talos's gRPC and COSI APIs over TLS. Each control plane
// runs a real etcd member, and each cluster a real kube-apiserver and
// kube-controller-manager. Installing, booting, the kubelet and pods are
// imitated. The simulator lets a client do the dangerous things that Talos
// allows, and records them as violations. Tests start one with package simtest.
//
// One mutex, Simulator.mu, guards all simulated state. Exported methods take
// it. Unexported methods that take no context expect it held; those that take
// one may block, and lock for themselves. State changes go through
// Machine.update, which republishes resources and wakes the goroutines that
// wait on that machine, so little is polled.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/tunnel"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

const talosPort = constants.ApidPort

// Simulator is a set of machines on one network. It is safe for concurrent use.
type Simulator struct {
	options Options
	delays  Delays
	dir     string

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	network *wire.Network
	proxy   *tunnel.Proxy
	factory *factory.Factory
	calls   callLog

	mu            sync.Mutex
	machines      []*Machine
	controlPlanes []*boot // the running ones, so that workers need not scan all machines
	clusters      []*cluster
	balancers     []*LoadBalancer
	names         map[string]netip.Addr
	nextAddress   netip.Addr
	unpublished   []string
	violations    []violation
	problems      []error
	cloud         func() map[string][]string
	changed       chan struct{} // for what depends on the control planes as a whole
}

// Start creates the machines. The caller must Close the simulator.
func Start(options Options) (*Simulator, error) {
	first, err := parseLoopback(options.FirstAddress)
	if err != nil {
		return nil, fmt.Errorf("first address: %w", err)
	}
	if err := options.findPrograms(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o750); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(options.Dir, "run-")
	if err != nil {
		return nil, err
	}
	options.EtcdQuota = cmp.Or(options.EtcdQuota, 256<<20)

	s := &Simulator{
		options: options, delays: options.Delays.forMachines(len(options.Machines)), dir: dir,
		network: wire.NewNetwork(first, options.ProxyOnly), names: map[string]netip.Addr{}, nextAddress: first,
		changed: make(chan struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())

	if err := s.open(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Simulator) open() error {
	listener, err := s.network.ListenPrivate()
	if err != nil {
		return err
	}
	s.proxy = tunnel.Serve(listener, s.dialForProxy)

	if listener, err = s.network.ListenPrivate(); err != nil {
		return err
	}
	s.factory = factory.Serve(listener)
	if err := s.proxy.Forward(s.factory.Host(), s.factory.Host()); err != nil {
		return err
	}

	for _, options := range s.options.Machines {
		if _, err := s.addMachine(options, 0); err != nil {
			return err
		}
	}
	for _, m := range s.Machines() {
		m.await(s.ctx, func() bool { return m.boot == nil || m.boot.apid != nil || m.boot.config != nil })
	}
	return s.Err()
}

// Close stops everything, and removes what the simulator wrote to its Dir.
func (s *Simulator) Close() error {
	s.cancel()

	var stopping sync.WaitGroup
	for _, m := range s.Machines() {
		stopping.Go(m.PowerOff)
	}
	stopping.Wait()
	for _, balancer := range read(s, func() []*LoadBalancer { return slices.Clone(s.balancers) }) {
		balancer.Close()
	}
	s.tasks.Wait()

	if s.proxy != nil {
		s.proxy.Close()
	}
	if s.factory != nil {
		s.factory.Close()
	}
	return os.RemoveAll(s.dir)
}

// Err reports the simulator's own failures, such as a port that was taken or a
// kube-apiserver that would not start. They are never a client's fault.
func (s *Simulator) Err() error {
	return read(s, func() error { return errors.Join(s.problems...) })
}

func (s *Simulator) addProblem(err error) {
	known := slices.ContainsFunc(s.problems, func(e error) bool { return e.Error() == err.Error() })
	if !known && len(s.problems) < 10 && s.ctx.Err() == nil {
		s.problems = append(s.problems, err)
	}
}

// Machines returns the machines in the order in which they were added.
func (s *Simulator) Machines() []*Machine {
	return read(s, func() []*Machine { return slices.Clone(s.machines) })
}

// Machine returns the machine that has the address now, or else the one that
// has it while blank. It returns nil if there is none.
func (s *Simulator) Machine(address string) *Machine {
	parsed, err := netip.ParseAddr(address)
	if err != nil {
		return nil
	}
	return read(s, func() *Machine {
		return cmp.Or(
			find(s.machines, func(m *Machine) bool { return m.boot != nil && m.boot.answersOn(parsed) }),
			find(s.machines, func(m *Machine) bool { return m.address == parsed }),
			find(s.machines, func(m *Machine) bool { return m.hardware.lease == parsed }),
		)
	})
}

// AddMachine powers on a new machine. It answers after Delays.Boot.
func (s *Simulator) AddMachine(options MachineOptions) (*Machine, error) {
	return s.addMachine(options, s.delays.Boot)
}

// RemoveMachine destroys a machine without warning, as deleting a VM does.
func (s *Simulator) RemoveMachine(m *Machine) {
	m.power.Lock()
	defer m.power.Unlock()

	m.halt(powerCut)
	m.erase(m.forgetEverything)
	m.update(func() {
		m.removed = true
		s.machines = slices.DeleteFunc(s.machines, func(other *Machine) bool { return other == m })
	})
}

// SpareAddress returns a loopback address that no machine has been given: for
// a static address, a VIP, a load balancer, or a place where nothing answers.
func (s *Simulator) SpareAddress() string {
	s.mu.Lock()
	defer s.mu.Unlock()

	for {
		address := s.nextAddress
		s.nextAddress = address.Next()

		last := address.AsSlice()[address.BitLen()/8-1]
		if last != 0 && last != 255 && !s.leased(address) {
			return address.String()
		}
	}
}

func (s *Simulator) leased(address netip.Addr) bool {
	return slices.ContainsFunc(s.machines, func(m *Machine) bool { return m.hardware.lease == address })
}

// ImageFactoryURL is the base URL of a fake Image Factory. Machines can pull an
// installer from its host only once the schematic has been posted to it.
func (s *Simulator) ImageFactoryURL() string { return s.factory.URL() }

// Schematics returns what has been posted to the Image Factory: YAML, by ID.
func (s *Simulator) Schematics() map[string]string { return s.factory.Schematics() }

// read evaluates get under the simulator's lock.
func read[T any](s *Simulator, get func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return get()
}

// find returns the first match, or the zero value.
func find[T any](items []T, match func(T) bool) T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	var none T
	return none
}
