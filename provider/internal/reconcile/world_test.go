package reconcile_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// world is a program, its state and its simulated machines, with no Pulumi
// engine: it keeps state between runs as the resources do.
type world struct {
	*simtest.Sim
	t *testing.T

	spec    cluster.Spec
	secrets *pki.Secrets
	record  cluster.Record
	// saved is the spec of the last update that succeeded, and former every node
	// that an update was ever begun with.
	saved  *cluster.Spec
	former []cluster.Stray

	// rotations are what Secrets has drawn.
	rotations pki.Rotations

	// lost is the spec of an update whose result was not saved, if there is one.
	lost *cluster.Spec

	said *transcript
}

// newWorld declares the first machines as cp-1, cp-2, … and the next as w-1,
// w-2, …. Any further machines in the options are spare.
func newWorld(t *testing.T, controlPlanes, workers int, options sim.Options) *world {
	t.Helper()
	if options.Machines == nil {
		options.Machines = simtest.Machines(controlPlanes + workers)
	}
	machines := simtest.Start(t, options)
	secrets, err := pki.Generate(cluster.NewestContract, time.Now())
	require.NoError(t, err)
	w := &world{
		Sim: machines, t: t, secrets: secrets, said: &transcript{t: t},
		record: cluster.Record{Owner: "owner", IntentToken: rand.Text()},
		spec: cluster.Spec{
			TalosVersion: version(t, sim.DefaultTalosVersion), KubernetesVersion: version(t, "v1.35.2"),
			Nodes: map[string]cluster.Node{}, Rollout: cluster.DefaultRollout(), Adopt: cluster.AdoptNever,
			Timeouts: cluster.Timeouts{Reach: simtest.Patience, Boot: simtest.Patience, Drain: simtest.Patience, Health: simtest.Patience},
		},
	}
	if options.NoKubernetes {
		w.spec.WaitFor = cluster.LevelEtcd
	}
	for i := range controlPlanes {
		w.declare(fmt.Sprint("cp-", i+1), i)
	}
	for i := range workers {
		w.declare(fmt.Sprint("w-", i+1), controlPlanes+i)
	}
	return w
}

// running is newWorld, once the cluster is up and its calls are forgotten.
func running(t *testing.T, controlPlanes, workers, spare int) *world {
	t.Helper()
	w := newWorld(t, controlPlanes, workers, sim.Options{Machines: simtest.Machines(controlPlanes + workers + spare)})
	w.mustUp()
	w.ForgetCalls()
	return w
}

func version(t *testing.T, text string) cluster.Version {
	parsed, err := cluster.ParseVersion(text)
	require.NoError(t, err)
	return parsed
}

// declare puts a node on the i-th machine. Its name gives its role.
func (w *world) declare(name string, i int) {
	node := cluster.Node{Role: cluster.Worker, Address: cluster.Address{Host: w.Address(i)}}
	if strings.HasPrefix(name, "cp") {
		node.Role = cluster.ControlPlane
	}
	w.spec.Nodes[name] = node
}

func (w *world) drop(names ...string) {
	for _, name := range names {
		delete(w.spec.Nodes, name)
	}
}

func (w *world) edit(name string, change func(*cluster.Node)) {
	node := w.spec.Nodes[name]
	change(&node)
	w.spec.Nodes[name] = node
}

func patches(texts ...string) []cluster.Patch {
	var list []cluster.Patch
	for i, text := range texts {
		list = append(list, cluster.Patch{Path: fmt.Sprintf("patches[%d]", i), Text: text})
	}
	return list
}

// machine is the one at a declared node's address.
func (w *world) machine(name string) *sim.Machine { return w.Machine(w.spec.Nodes[name].Address.Host) }

func (w *world) env() reconcile.Env { return reconcile.Env{Dial: loopback, Report: w.said} }

func loopback(ctx context.Context, network, address string) (net.Conn, error) {
	if target, err := netip.ParseAddrPort(address); err != nil || !target.Addr().IsLoopback() {
		return nil, fmt.Errorf("the test does not dial %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// job passes the record through its stored form.
func (w *world) job() reconcile.Job {
	stored, err := w.record.Encode()
	require.NoError(w.t, err)
	record, err := cluster.DecodeRecord(stored)
	require.NoError(w.t, err)
	spec := w.spec
	spec.Nodes = maps.Clone(spec.Nodes)
	former := slices.DeleteFunc(slices.Clone(w.former), func(s cluster.Stray) bool { return spec.Nodes[s.Name].Address == s.Address })
	return reconcile.Job{
		Spec: spec, Secrets: w.secrets, Record: record, DefaultName: "test", Former: former,
		Previous: w.saved, Creating: record.NodesToken == "", AfterKill: w.lost != nil && !reflect.DeepEqual(*w.lost, spec),
	}
}

// attempt runs an update and saves nothing of its result.
func (w *world) attempt(ctx context.Context) (reconcile.Job, reconcile.Result, error) {
	for name, node := range w.spec.Nodes {
		if stray := (cluster.Stray{Name: name, Role: node.Role, Address: node.Address, MaintenanceAddress: node.MaintenanceAddress}); !slices.Contains(w.former, stray) {
			w.former = append(w.former, stray)
		}
	}
	job := w.job()
	if job.Record.NodesToken == "" {
		job.Record.NodesToken = rand.Text()
	}
	w.said.reset("up")
	ctx, cancel := context.WithTimeout(ctx, 3*simtest.Patience)
	defer cancel()
	result, err := reconcile.Up(ctx, w.env(), job)
	if err != nil {
		w.t.Logf("error: %v", err)
	}
	if !job.AfterKill {
		w.lost = &job.Spec
	}
	return job, result, err
}

func (w *world) up() error {
	job, result, err := w.attempt(w.t.Context())
	if w.lost = nil; err == nil || result.Changed || result.Unlisted {
		w.record = result.Record
	}
	if err == nil {
		w.secrets, err = w.secrets.Follow(w.rotations)
		w.saved, w.former = &job.Spec, slices.DeleteFunc(w.former, func(s cluster.Stray) bool { return job.Spec.Nodes[s.Name].Address != s.Address })
	}
	return err
}

// mustUp also holds the update to what is true of every one that succeeds.
func (w *world) mustUp() {
	w.t.Helper()
	require.NoError(w.t, w.up())
	w.RequireNoViolations()
	forecast := w.preview()
	require.False(w.t, forecast.Pending, "the next preview is not empty:\n%s", forecast.Text)
}

// upFails requires an error with every one of the phrases.
func (w *world) upFails(phrases ...string) string {
	w.t.Helper()
	err := w.up()
	for _, phrase := range phrases {
		require.ErrorContains(w.t, err, phrase)
	}
	w.RequireNoViolations()
	return err.Error()
}

// upIsRefused also requires that nothing was asked to change.
func (w *world) upIsRefused(phrases ...string) {
	w.t.Helper()
	w.ForgetCalls()
	w.upFails(append(phrases, "Nothing was changed.")...)
	require.Empty(w.t, w.Calls(sim.Changing))
}

// killAfter runs an update until a matching call has acted, and loses its state.
func (w *world) killAfter(match func(sim.Call) bool) {
	w.t.Helper()
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	defer w.AddHook(sim.Hook{Match: match, LoseReply: true, After: func(context.Context, sim.Call) { kill() }})()
	_, _, err := w.attempt(ctx)
	require.ErrorIs(w.t, err, context.Canceled)
}

// killWhen is killAfter for a state of the simulator.
func (w *world) killWhen(reached func() bool) {
	w.t.Helper()
	ctx, kill := context.WithCancel(w.t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer kill()
	watcher.Go(func() {
		for ctx.Err() == nil && !reached() {
			time.Sleep(10 * time.Millisecond)
		}
		kill()
	})
	_, _, err := w.attempt(ctx)
	require.ErrorIs(w.t, err, context.Canceled)
}

func (w *world) preview() reconcile.Forecast {
	w.t.Helper()
	forecast, err := reconcile.Preview(w.job())
	require.NoError(w.t, err)
	return forecast
}

func (w *world) refresh() reconcile.Result {
	w.t.Helper()
	w.said.reset("refresh")
	job := w.job()
	job.Spec = *w.saved
	result, err := reconcile.Refresh(w.Context(), w.env(), job)
	require.NoError(w.t, err)
	w.record = result.Record
	return result
}

func (w *world) destroy() error {
	w.said.reset("destroy")
	_, err := reconcile.Destroy(w.Context(), w.env(), w.job(), "")
	return err
}

// impatient shortens a timeout until the function that it returns is called.
func impatient(timeout *time.Duration, to time.Duration) (restore func()) {
	*timeout = to
	return func() { *timeout = simtest.Patience }
}

// callers lists the hostnames that served the matching calls, in order.
func (w *world) callers(filters ...func(sim.Call) bool) []string {
	names := []string{}
	for _, call := range w.Calls(filters...) {
		names = append(names, call.Hostname)
	}
	return names
}

func (w *world) requireCluster(members, nodes []string) {
	w.t.Helper()
	w.WaitFor(fmt.Sprint("the members ", members, " and the Nodes ", nodes), func() bool {
		status := w.Status()
		return slices.Equal(members, status.EtcdMembers) && slices.Equal(nodes, status.KubernetesNodes) && len(status.EtcdLearners) == 0
	})
}

func names(text string) []string { return strings.Fields(text) }

// transcript keeps what the latest run said.
type transcript struct {
	t     *testing.T
	mu    sync.Mutex
	lines []string
}

func (s *transcript) Show(line status.Line) { s.add("status: " + line.Text) }
func (s *transcript) Info(message string)   { s.add("info: " + message) }
func (s *transcript) Warn(message string)   { s.add("warning: " + message) }

func (s *transcript) add(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, line)
	s.t.Log(time.Now().Format("04:05.0"), line)
}

func (s *transcript) reset(command string) {
	s.add("---- " + command)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = nil
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.lines, "\n")
}
