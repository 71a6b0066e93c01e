// Package observe looks at all machines and at Kubernetes in parallel, and
// returns a Snapshot. It changes nothing.
package observe

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// ProbeDeadline bounds the look at one machine, and so, as all are looked at
// together, the look at a cluster.
const ProbeDeadline = 10 * time.Second

const (
	// fanOut bounds the probes under way.
	fanOut = 256
	// At most youngPerCore of them for each core are younger than youngFor. Where the network
	// is quick and our cores are the limit, more would end no sooner: they would take memory,
	// and hold up the control planes and Kubernetes, whose calls come one after another.
	youngPerCore, youngFor = 8, 100 * time.Millisecond
	// brief is how long a look waits for something that failed the last time.
	// The probe goes on, and a later look picks up its result, so one dead node
	// does not slow the work on all the others.
	brief = 250 * time.Millisecond
)

// Options says how to reach one cluster.
type Options struct {
	Dial      dial.Func
	Connector *talos.Connector
	// Kubernetes holds credentials for its API. If it is nil, a control plane is
	// asked for some.
	Kubernetes *pki.Client
	// BackupJob includes the CronJob of the scheduled backups in each look at Kubernetes.
	BackupJob bool
}

// Request says what one look covers.
type Request struct {
	Targets []cluster.Target
	// Kubernetes includes its API in the look.
	Kubernetes bool
	// Endpoint is where the kubeconfig points. If it is empty, the control
	// planes say.
	Endpoint string
}

// Observer keeps one connection to each machine, and the latest result for each
// address. Look is not safe for concurrent use; Kube is.
type Observer struct {
	options Options
	// life outlasts a single look, as probes may.
	life    context.Context
	end     context.CancelFunc
	working sync.WaitGroup
	// slots and youngSlots count the probes of workers.
	slots, youngSlots chan struct{}

	mu       sync.Mutex
	machines map[cluster.Address]*machineProbe
	api      apiProbe
}

// New returns an observer that works until ctx ends or Close is called.
func New(ctx context.Context, options Options) *Observer {
	life, end := context.WithCancel(ctx)
	return &Observer{
		options: options, life: life, end: end,
		slots: make(chan struct{}, fanOut), youngSlots: make(chan struct{}, youngPerCore*max(2, runtime.GOMAXPROCS(0))),
		machines: map[cluster.Address]*machineProbe{},
		api:      apiProbe{served: map[kube.Server]*check{}},
	}
}

// Close stops the probes and ends the connections.
func (o *Observer) Close() {
	o.end()
	o.working.Wait()
	for _, probe := range o.machines {
		if probe.client != nil {
			probe.client.Close()
		}
	}
	for _, client := range o.api.clients {
		client.Close()
	}
}

// Look probes the targets. The snapshot also holds the latest result for every
// address that an earlier look covered. If the observer's context has ended,
// the snapshot must not be trusted.
func (o *Observer) Look(request Request) cluster.Snapshot {
	var must, may []<-chan struct{}
	await := func(done <-chan struct{}, failedLastTime bool) {
		if failedLastTime {
			may = append(may, done)
		} else {
			must = append(must, done)
		}
	}

	o.mu.Lock()
	// Control planes go first, since the others may need them as gateways.
	for _, controlPlanes := range []bool{true, false} {
		for _, target := range request.Targets {
			if target.ControlPlane == controlPlanes {
				probe := o.startMachine(target)
				await(probe.done, probe.last != nil && probe.last.Presence == cluster.Silent)
			}
		}
	}
	if request.Kubernetes {
		o.startAPI(request)
		await(o.api.done, o.api.failed)
	}
	o.mu.Unlock()

	briefly, cancel := context.WithTimeout(o.life, brief)
	defer cancel()
	waitFor(briefly, may)
	waitFor(o.life, must)

	o.mu.Lock()
	defer o.mu.Unlock()
	snapshot := cluster.Snapshot{Now: time.Now(), Machines: make(map[cluster.Address]*cluster.Machine, len(o.machines)), Kubernetes: o.api.last}
	for address, probe := range o.machines {
		if probe.last != nil {
			snapshot.Machines[address] = probe.last
		}
	}
	return snapshot
}

// Retain forgets every other address, and closes the connection to it.
func (o *Observer) Retain(addresses map[cluster.Address]bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for address, probe := range o.machines {
		if addresses[address] || running(probe.done) {
			continue
		}
		if delete(o.machines, address); probe.client != nil {
			probe.client.Close()
		}
	}
}

func waitFor(ctx context.Context, probes []<-chan struct{}) {
	for _, done := range probes {
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}

// start runs a probe in the background. A panic in it reaches failed.
func (o *Observer) start(probe func(), failed func(panicked any)) chan struct{} {
	done := make(chan struct{})
	o.working.Go(func() {
		defer close(done)
		defer func() {
			if panicked := recover(); panicked != nil {
				failed(panicked)
			}
		}()
		probe()
	})
	return done
}

func running(done <-chan struct{}) bool {
	if done == nil {
		return false
	}
	select {
	case <-done:
		return false
	default:
		return true
	}
}
