package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	serviceAPID    = "apid"
	serviceCRI     = "cri"
	serviceEtcd    = "etcd"
	serviceKubelet = "kubelet"
	serviceTrustd  = "trustd"
)

const (
	stateWaiting   = "Waiting"
	statePreparing = "Preparing"
	stateRunning   = "Running"
	stateFinished  = "Finished"
	stateFailed    = "Failed"
)

const maxServiceEvents = 64

// service is what ServiceList shows. Its messages are replaced, never changed,
// so replies can share them.
type service struct {
	state  string
	events []*machine.ServiceEvent
	health *machine.ServiceHealth
}

func (b *boot) service(id string) *service {
	if b.services[id] == nil {
		b.services[id] = &service{health: &machine.ServiceHealth{Unknown: true}}
	}
	return b.services[id]
}

func (b *boot) healthy(id string) bool {
	s := b.services[id]
	return s != nil && s.state == stateRunning && s.health.GetHealthy()
}

func (s *service) enter(state, message string) {
	if state != stateRunning {
		s.health = &machine.ServiceHealth{Unknown: true}
	}
	s.state = state
	s.events = append(s.events[max(0, len(s.events)-maxServiceEvents+1):],
		&machine.ServiceEvent{State: state, Msg: message, Ts: timestamppb.Now()})
}

func (s *service) checked(err error) {
	health := &machine.ServiceHealth{Healthy: err == nil, LastChange: timestamppb.Now()}
	message := "Health check successful"
	if err != nil {
		health.LastMessage, message = err.Error(), "Health check failed: "+err.Error()
	}
	s.enter(s.state, message)
	s.health = health
}

func (s *service) up() {
	s.enter(stateRunning, "Started")
	s.checked(nil)
}

// enter changes a service's state. It takes the lock.
func (b *boot) enter(id, state, message string) {
	b.update(func() { b.service(id).enter(state, message) })
}

// awaitTime holds a service back while the clock, or one of the further faults,
// says that time is not in sync.
func (b *boot) awaitTime(ctx context.Context, id string, further ...Fault) bool {
	synced := func() bool {
		return !b.m.faults[TimeUnsynced] && !slices.ContainsFunc(further, func(f Fault) bool { return b.m.faults[f] })
	}
	if !read(b.m.sim, synced) {
		b.enter(id, stateWaiting, "Waiting for time sync")
	}
	return b.m.await(ctx, synced)
}

func (b *boot) superviseTrustd(ctx context.Context) {
	if b.awaitTime(ctx, serviceTrustd) {
		b.update(func() { b.service(serviceTrustd).up() })
	}
	if b.m.await(ctx, func() bool { return b.stopped >= servicesStopped }) {
		b.enter(serviceTrustd, stateFinished, "Service finished successfully")
	}
}

// servicesDown lists the essential services that are not healthy.
func (b *boot) servicesDown() []string {
	essential := []string{serviceAPID, serviceKubelet}
	if b.controlPlane {
		essential = append(essential, serviceEtcd, serviceTrustd)
	}
	return slices.DeleteFunc(essential, b.healthy)
}

// unmetConditions is empty outside booting and running, where Talos therefore
// calls a machine ready.
func (b *boot) unmetConditions() []runtime.UnmetCondition {
	if b.stage != runtime.MachineStageBooting && b.stage != runtime.MachineStageRunning {
		return nil
	}

	var unmet []runtime.UnmetCondition
	add := func(name string, problems ...string) {
		if len(problems) > 0 {
			unmet = append(unmet, runtime.UnmetCondition{Name: name, Reason: strings.Join(problems, ", ")})
		}
	}

	if b.m.faults[TimeUnsynced] {
		add("time", "time is not synced")
	}
	var services, pods []string
	for _, id := range b.servicesDown() {
		if s := b.services[id]; s != nil && s.state == stateRunning {
			services = append(services, id+" not healthy")
		} else {
			services = append(services, id+" not running")
		}
	}
	add("services", services...)

	for _, component := range slices.Sorted(maps.Keys(b.polledPods)) {
		if b.polledPods[component].Waiting != "" {
			pods = append(pods, b.staticPodID(component)+" not ready")
		}
	}
	add("staticPods", pods...)

	switch {
	case b.m.sim.options.NoKubernetes, b.config == nil, b.config.Machine().Kubelet().SkipNodeRegistration():
	case !b.report.Registered:
		add("nodeReady", fmt.Sprintf("node %q status is not available yet", b.nodeName()))
	case !b.report.Ready:
		add("nodeReady", fmt.Sprintf("node %q is not ready", b.nodeName()))
	}
	return unmet
}
