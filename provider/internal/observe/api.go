package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// apiProbe is the state of the look at Kubernetes. Observer.mu guards done,
// last, failed, working and served; the rest belongs to the one probe that runs.
type apiProbe struct {
	done    chan struct{}
	last    cluster.Kubernetes
	failed  bool
	working *kube.Client
	// served holds the latest check to end of each server that has ever answered.
	served map[kube.Server]*check

	clients     map[kube.Server]*kube.Client
	credentials *pki.Client
	beats       map[string]cluster.KubeNode
	atEndpoint  *check
}

// Kube is a client of the API server that answered the latest look.
func (o *Observer) Kube() (*kube.Client, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.api.working == nil {
		return nil, errors.New("the Kubernetes API is not ready: " + o.api.last.Problem)
	}
	return o.api.working, nil
}

func (o *Observer) startAPI(request Request) {
	if running(o.api.done) {
		return
	}
	publish := func(seen cluster.Kubernetes, working *kube.Client) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.api.last, o.api.failed, o.api.working = seen, !seen.Listed, working
	}
	o.api.done = o.start(
		func() { publish(o.probeAPI(request)) },
		func(panicked any) {
			publish(unreadable(request.Endpoint, fmt.Sprint("the probe failed: ", panicked)), nil)
		},
	)
}

func unreadable(endpoint, problem string) cluster.Kubernetes {
	return cluster.Kubernetes{Problem: problem, Endpoint: endpoint, EndpointProblem: problem}
}

func (o *Observer) probeAPI(request Request) (cluster.Kubernetes, *kube.Client) {
	ctx, cancel := context.WithTimeout(o.life, ProbeDeadline)
	defer cancel()
	endpoint, port, err := o.locateAPI(ctx, request.Endpoint)
	if err != nil {
		return unreadable(endpoint, talos.Explain(err)), nil
	}

	atEndpoint, hungBefore := o.checkEndpoint(endpoint)
	checks := []*check{atEndpoint}
	for _, target := range request.Targets {
		if target.ControlPlane && !target.Indirect {
			checks = append(checks, o.check(kube.Server{URL: cluster.Endpoint(target.Address.Host, port), Direct: true}))
		}
	}
	seen := cluster.Kubernetes{Endpoint: endpoint}
	working, err := firstReady(ctx, checks)
	if seen.Answered = err == nil; seen.Answered {
		seen.Nodes, seen.Manifests, err = working.Read(ctx)
	}
	if seen.Listed = err == nil; seen.Listed {
		o.noteBeats(seen.Nodes)
		if o.options.BackupJob {
			seen.BackupJob = working.ReadBackupJob(ctx)
		}
	} else {
		seen.Problem, working = kube.Explain(err), nil
	}

	if hungBefore {
		briefly, cancel := context.WithTimeout(ctx, brief)
		defer cancel()
		waitFor(briefly, []<-chan struct{}{atEndpoint.done})
	} else {
		<-atEndpoint.done
	}
	if running(atEndpoint.done) {
		seen.EndpointProblem = kube.Explain(context.DeadlineExceeded)
	} else if seen.EndpointReady = atEndpoint.err == nil; !seen.EndpointReady {
		seen.EndpointProblem = kube.Explain(atEndpoint.err)
	}
	seen.Lapsed, seen.Serving = o.lapsed(checks[1:]), serving(checks[1:])
	return seen, working
}

// lapsed says which of the servers have stopped being ready. It does not wait
// for a check under way, but goes by the one before. Silence says nothing, since
// a new firewall rule looks the same.
func (o *Observer) lapsed(checks []*check) map[string]string {
	o.mu.Lock()
	defer o.mu.Unlock()
	problems := map[string]string{}
	for _, c := range checks {
		if last := o.api.served[c.server]; last != nil && last.err != nil && !errors.Is(last.err, context.DeadlineExceeded) {
			problems[c.server.URL] = kube.Explain(last.err)
		}
	}
	return problems
}

// serving says which of the servers have been found ready by these very checks.
func serving(checks []*check) map[string]bool {
	ready := map[string]bool{}
	for _, c := range checks {
		ready[c.server.URL] = !running(c.done) && c.err == nil
	}
	return ready
}

// noteCheck keeps a check that has ended, unless a later one was faster.
func (o *Observer) noteCheck(c *check) {
	o.mu.Lock()
	defer o.mu.Unlock()
	answered := c.err == nil || errors.As(c.err, new(*kube.UnreadyError))
	if last := o.api.served[c.server]; last == nil && answered || last != nil && c.began.After(last.began) {
		o.api.served[c.server] = c
	}
}

// checkEndpoint starts a check of the endpoint, unless the last is still under
// way. An endpoint that hung before is not waited for again, so that a dead
// one does not slow the work that goes through the control planes.
func (o *Observer) checkEndpoint(endpoint string) (current *check, hungBefore bool) {
	if last := o.api.atEndpoint; last != nil && last.server.URL == endpoint {
		if running(last.done) {
			return last, true
		}
		hungBefore = errors.Is(last.err, context.DeadlineExceeded)
	}
	o.api.atEndpoint = o.check(kube.Server{URL: endpoint})
	return o.api.atEndpoint, hungBefore
}

// locateAPI learns from a control plane what the options leave open: the
// credentials, the endpoint, and the port of each API server.
func (o *Observer) locateAPI(ctx context.Context, endpoint string) (string, int, error) {
	o.api.credentials = cmp.Or(o.api.credentials, o.options.Kubernetes)
	canDoWithout := o.api.credentials != nil && endpoint != ""
	search := ctx
	if canDoWithout {
		var cancel context.CancelFunc
		search, cancel = context.WithTimeout(ctx, headStart)
		defer cancel()
	}
	client, gateway, err := o.gateway(search, cluster.Address{})
	switch {
	case err != nil && canDoWithout:
		return endpoint, cluster.KubernetesPort, nil
	case err != nil:
		return endpoint, 0, err
	}
	endpoint = cmp.Or(endpoint, gateway.Config.Mark.KubeconfigEndpoint, gateway.Config.Endpoint)
	if o.api.credentials == nil {
		kubeconfig, err := client.Kubeconfig(ctx)
		if err != nil {
			return endpoint, 0, errors.New("Talos issued no kubeconfig: " + talos.Explain(err))
		}
		credentials, err := kube.ParseKubeconfig(kubeconfig)
		if err != nil {
			return endpoint, 0, err
		}
		o.api.credentials = &credentials
	}
	return endpoint, cmp.Or(gateway.Config.APIPort, cluster.KubernetesPort), nil
}

// check asks one server whether it is ready. err is valid once done is closed.
type check struct {
	server kube.Server
	client *kube.Client
	began  time.Time
	done   chan struct{}
	err    error
}

func (o *Observer) check(server kube.Server) *check {
	c := &check{server: server, client: o.api.clients[server], began: time.Now()}
	if c.client == nil {
		if c.client, c.err = kube.New(o.options.Dial, *o.api.credentials, server); c.err == nil {
			if o.api.clients == nil {
				o.api.clients = map[kube.Server]*kube.Client{}
			}
			o.api.clients[server] = c.client
		}
	}
	c.done = o.start(
		func() {
			ctx, cancel := context.WithTimeout(o.life, ProbeDeadline)
			defer cancel()
			if c.err == nil {
				c.err = c.client.Ready(ctx)
			}
			o.noteCheck(c)
		},
		func(panicked any) { c.err = fmt.Errorf("the probe failed: %v", panicked) },
	)
	return c
}

// firstReady returns the first server to say that it is ready, or else the
// error of the first in the list.
func firstReady(ctx context.Context, checks []*check) (*kube.Client, error) {
	ended := make(chan *check, len(checks))
	for _, c := range checks {
		go func() { <-c.done; ended <- c }()
	}
	for range checks {
		select {
		case c := <-ended:
			if c.err == nil {
				return c.client, nil
			}
		case <-ctx.Done():
			i := slices.IndexFunc(checks, func(c *check) bool { return !running(c.done) && c.err != nil })
			if i < 0 {
				return nil, ctx.Err()
			}
			return nil, checks[i].err
		}
	}
	return nil, checks[0].err
}

// noteBeats records when each lease was last seen to change, by our own clock.
func (o *Observer) noteBeats(nodes map[string]cluster.KubeNode) {
	for name, node := range nodes {
		if before, ok := o.api.beats[name]; ok {
			if node.LastBeat = before.LastBeat; !node.Renewed.Equal(before.Renewed) {
				node.LastBeat = time.Now()
			}
			nodes[name] = node
		}
	}
	o.api.beats = nodes
}
