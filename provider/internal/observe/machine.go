package observe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// headStart is how long a direct connection may take before the way through a
// control plane is tried beside it.
const headStart = 2 * time.Second

// machineProbe is the state of one address. Observer.mu guards it.
type machineProbe struct {
	target cluster.Target
	done   chan struct{}
	last   *cluster.Machine
	// client is the open connection, if any, and direct the last result over it.
	client *talos.Client
	direct *cluster.Machine
	// dialling is set until the direct attempt of the current probe has ended.
	dialling bool
	install  *installWatch
}

func (o *Observer) startMachine(target cluster.Target) *machineProbe {
	probe := o.machines[target.Address]
	if probe == nil {
		probe = &machineProbe{}
		o.machines[target.Address] = probe
	}
	if running(probe.done) {
		return probe
	}
	probe.target, probe.dialling = target, !target.Indirect
	last := probe.last
	probe.done = o.start(
		func() { o.publish(probe, o.probeMachine(probe, target, last)) },
		func(panicked any) { o.publish(probe, silent(fmt.Errorf("the probe failed: %v", panicked))) },
	)
	return probe
}

func (o *Observer) publish(probe *machineProbe, seen *cluster.Machine) {
	o.mu.Lock()
	defer o.mu.Unlock()
	result := *seen
	result.Address = probe.target.Address
	if result.Presence == cluster.Silent && probe.last != nil && probe.last.Presence == cluster.Silent {
		result.SilentSince = probe.last.SilentSince
	}
	result.Install = o.watchInstall(probe, result)
	probe.last, probe.dialling = &result, false
}

func silent(err error) *cluster.Machine {
	return &cluster.Machine{Problem: talos.Explain(err), SilentSince: time.Now()}
}

func (o *Observer) probeMachine(probe *machineProbe, target cluster.Target, last *cluster.Machine) *cluster.Machine {
	if !target.ControlPlane {
		o.slots <- struct{}{}
		defer func() { <-o.slots }()
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(o.life, ProbeDeadline)
	defer cancel()
	if !target.ControlPlane {
		defer o.awaitYoungSlot()()
	}

	var seen *cluster.Machine
	switch {
	case target.Indirect:
		seen = o.throughGateway(ctx, target, last)
	case target.Peer == "":
		seen = o.directly(ctx, probe, target.Address, last)
	default:
		seen = o.eitherWay(ctx, probe, target, last)
	}
	if seen.Presence == cluster.Silent {
		seen.SilentSince = began
	}
	return seen
}

// awaitYoungSlot takes under 2 s: with 16 slots, 256 probes start in 16 times youngFor.
func (o *Observer) awaitYoungSlot() (end func()) {
	o.youngSlots <- struct{}{}
	aged := time.AfterFunc(youngFor, func() { <-o.youngSlots })
	return func() {
		if aged.Stop() {
			<-o.youngSlots
		}
	}
}

// eitherWay races the two routes under one deadline, so that a hung node costs
// no more for having two.
func (o *Observer) eitherWay(ctx context.Context, probe *machineProbe, target cluster.Target, last *cluster.Machine) *cluster.Machine {
	ctx, cancel := context.WithCancel(ctx)
	var direct *cluster.Machine
	dialled := o.start(
		func() {
			if direct = o.directly(ctx, probe, target.Address, last); direct.Presence != cluster.Silent {
				cancel()
			}
		},
		func(panicked any) { direct = silent(fmt.Errorf("the probe failed: %v", panicked)) },
	)
	if last == nil || last.Via.IsZero() {
		select {
		case <-dialled:
		case <-time.After(headStart):
		}
	}
	forwarded := o.throughGateway(ctx, target, last)
	if forwarded.Presence == cluster.Ours {
		// Whoever answers at the address itself has the last word.
		select {
		case <-dialled:
		case <-time.After(brief):
			cancel()
		}
	}
	<-dialled
	cancel()
	if direct.Presence == cluster.Silent && forwarded.Presence == cluster.Ours {
		return forwarded
	}
	return direct
}

func (o *Observer) directly(ctx context.Context, probe *machineProbe, address cluster.Address, last *cluster.Machine) *cluster.Machine {
	o.mu.Lock()
	client := probe.client
	o.mu.Unlock()

	var seen *cluster.Machine
	var err error
	if client != nil {
		// A connection that a reboot cut off may stay silent, so it gets only part
		// of the time, and a new one the rest.
		first, cancel := context.WithTimeout(ctx, ProbeDeadline*2/3)
		seen, err = client.Read(first, last, render.Inspect)
		cancel()
		// Only a new handshake shows whether it has a certificate from its new CA.
		if err != nil || seen.Config != nil && seen.Issuer != seen.Config.Credentials.Talos.Issuer {
			client.Close()
			client = nil
		}
	}
	if client == nil {
		if client, err = o.options.Connector.Connect(ctx, address); err == nil {
			seen, err = client.Read(ctx, last, render.Inspect)
		}
	}
	// A blank machine is met anew each time: only a handshake shows that it is
	// blank no longer.
	if client != nil && (err != nil || seen.Presence == cluster.Blank) {
		client.Close()
		client = nil
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	probe.client, probe.dialling = client, false
	var foreign *talos.ForeignError
	switch {
	case errors.As(err, &foreign):
		return &cluster.Machine{Presence: cluster.Foreign, Problem: foreign.Error(), Stranger: foreign.Stranger}
	case err != nil:
		return silent(err)
	case client != nil:
		probe.direct = seen
	}
	return seen
}

func (o *Observer) throughGateway(ctx context.Context, target cluster.Target, last *cluster.Machine) *cluster.Machine {
	client, gateway, err := o.gateway(ctx, target.Address)
	if err != nil {
		return silent(err)
	}
	seen, err := client.Through(target.Peer).Read(ctx, last, render.Inspect)
	if err != nil {
		return silent(err)
	}
	seen.Via, seen.Peer, seen.Certificate, seen.Issuer = gateway.Address, target.Peer, "", ""
	return seen
}

var errNoGateway = errors.New("no control plane answers")

// gateway waits for a connection to a control plane, for as long as one is
// still being dialled.
func (o *Observer) gateway(ctx context.Context, except cluster.Address) (client *talos.Client, machine *cluster.Machine, err error) {
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	err = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		dialling := false
		for address, probe := range o.machines {
			if address == except {
				continue
			}
			dialling = dialling || probe.target.ControlPlane && probe.dialling
			if seen := probe.direct; probe.client != nil && seen.Up() && seen.Config.Role == cluster.ControlPlane && (machine == nil || seen.Etcd.Voting()) {
				client, machine = probe.client, seen
			}
		}
		if machine == nil && !dialling {
			return false, errNoGateway
		}
		return machine != nil, nil
	})
	return client, machine, err
}
