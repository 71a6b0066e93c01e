// Package hetzner is a fake Hetzner Cloud project whose servers are simulated
// machines. The real hcloud-go client works against it. Tests start one with
// package hetznertest.
//
// One mutex, Cloud.mu, guards the project. Exported methods take it; handlers
// and the ends of actions run under it. They may call the simulator, which
// never calls back while it holds a lock of its own.
package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/internal/controllers"
)

// The project's API tokens. Any other is refused.
const (
	Token         = "simulated0read0write00000000000000000000000000000000000000000000"
	ReadOnlyToken = "simulated0read0only000000000000000000000000000000000000000000000"
	// SecondToken is as good as Token.
	SecondToken = "simulated0second0token000000000000000000000000000000000000000000"
	// OwnerToken is for a test's own requests. They are not recorded, rate
	// limited or intercepted.
	OwnerToken = "simulated0owner0000000000000000000000000000000000000000000000000"
)

// Options describes a project. The zero value suits a test.
type Options struct {
	// RecordsOnly puts no machine behind a server and no listener behind a load
	// balancer, so that servers cost nothing. The rescue system still works.
	RecordsOnly bool
	// ActionTime is how long each action runs. Default: 20 ms.
	ActionTime time.Duration
	// ClientAddress is where firewalls take every client to be. By default they
	// admit a client to each port that some rule opens to some source.
	ClientAddress netip.Addr
	// Speed makes the autoscaler's clock run that many times faster. Default: 1.
	Speed float64
}

// Cloud is a running fake. It is safe for concurrent use.
type Cloud struct {
	sim     *sim.Simulator
	options Options
	url     string
	routes  *http.ServeMux
	server  *http.Server

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu              sync.Mutex
	lastID          int64
	servers         table[*server]
	images          table[*image]
	sshKeys         table[*sshKey]
	networks        table[*network]
	firewalls       table[*firewall]
	placementGroups table[*placementGroup]
	loadBalancers   table[*loadBalancer]
	floatingIPs     table[*floatingIP]
	primaryIPs      table[*primaryIP]
	volumes         table[*volume]
	actions         map[int64]*action
	running         []*action
	freeAddresses   []string
	problems        []error

	requests      []Request
	interceptors  []*Interceptor
	doomedActions map[string][]Code
	soldOut       map[offer]Shortage
	quotas        map[Quota]int
	budget        budget
	rescueFault   string
	cutDownloads  int
}

// Start opens an empty project on the simulator. The caller must Close it
// before the simulator.
func Start(simulator *sim.Simulator, options Options) (*Cloud, error) {
	options.ActionTime = cmp.Or(options.ActionTime, 20*time.Millisecond)
	options.Speed = cmp.Or(options.Speed, 1)

	c := &Cloud{
		sim: simulator, options: options, routes: http.NewServeMux(), lastID: 1000,
		actions: map[int64]*action{}, doomedActions: map[string][]Code{}, soldOut: map[offer]Shortage{},
		quotas: map[Quota]int{PlacementGroups: 50}, budget: budget{left: hourlyRequests, refill: time.Second, at: time.Now()},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, add := range []func(){
		c.routeActions, c.routeCatalog, c.routeServers, c.routeServerActions, c.routeImages, c.routeSSHKeys,
		c.routeNetworks, c.routeFirewalls, c.routePlacementGroups, c.routeLoadBalancers, c.routeFloatingIPs,
		c.routePrimaryIPs, c.routeVolumes, c.addSystemImages,
	} {
		add()
	}
	c.handle("/", func(r *call) (reply, error) {
		return nil, failure(NotFound, "the simulator has no %s %s", r.Method, r.Path)
	})

	listener, err := new(net.ListenConfig).Listen(c.ctx, "tcp", net.JoinHostPort(simulator.SpareAddress(), "0"))
	if err != nil {
		return nil, fmt.Errorf("open the Hetzner API: %w", err)
	}
	c.url = "http://" + listener.Addr().String() + apiPrefix
	c.server = &http.Server{Handler: http.StripPrefix(apiPrefix, c.routes), ReadHeaderTimeout: time.Minute}
	c.tasks.Go(func() { _ = c.server.Serve(listener) })

	if !options.RecordsOnly {
		world := controllers.World{Clusters: simulator.Sessions, ServerOf: c.serverOf, NodeRuns: c.runs, ReachesMetadata: c.reachesMetadata, Endpoint: c.url, Speed: options.Speed}
		c.tasks.Go(func() { world.Run(c.ctx) })
	}

	simulator.ReportCloud(c.Holdings)
	return c, simulator.ForwardThroughProxy(listener.Addr().String(), listener.Addr().String())
}

// Close stops the API. The machines stay with the simulator.
func (c *Cloud) Close() {
	c.cancel()
	_ = c.server.Close()

	c.mu.Lock()
	for _, s := range c.servers.rows {
		c.leaveRescue(s)
	}
	c.mu.Unlock()
	c.tasks.Wait()
}

// Err reports the fake's own failures. They are never a client's fault.
func (c *Cloud) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.problems...)
}

func (c *Cloud) note(err error) {
	if err != nil && len(c.problems) < 10 && c.ctx.Err() == nil {
		c.problems = append(c.problems, err)
	}
}

// URL is the API's base, for hcloud.WithEndpoint or HCLOUD_ENDPOINT.
func (c *Cloud) URL() string { return c.url }

// Env is the environment, as NAME=value, that points the provider at this
// project, at the simulator's Image Factory and through its proxy. Only the
// proxy reaches private addresses and port 22.
func (c *Cloud) Env() []string {
	return []string{
		"HCLOUD_ENDPOINT=" + c.url,
		"HCLOUD_TOKEN=" + Token,
		"TALOS_IMAGE_FACTORY_URL=" + c.sim.ImageFactoryURL(),
		"TALOS_NATIVE_PROXY=" + c.sim.SOCKSProxyURL(),
	}
}

// Holdings lists what the project holds: sorted names, by kind. Every kind is
// there, even if empty. An image goes by its description.
func (c *Cloud) Holdings() map[string][]string {
	c.mu.Lock()
	defer c.mu.Unlock()

	holdings := map[string][]string{
		"servers": c.servers.names(), "sshKeys": c.sshKeys.names(), "networks": c.networks.names(),
		"firewalls": c.firewalls.names(), "placementGroups": c.placementGroups.names(),
		"loadBalancers": c.loadBalancers.names(), "floatingIps": c.floatingIPs.names(),
		"primaryIps": c.primaryIPs.names(), "volumes": c.volumes.names(), "snapshots": {}, "backups": {},
	}
	for _, i := range c.images.rows {
		if i.kind != imageSystem {
			holdings[i.kind+"s"] = append(holdings[i.kind+"s"], cmp.Or(i.description, fmt.Sprint(i.id)))
		}
	}
	for _, names := range holdings {
		slices.Sort(names)
	}
	return holdings
}

// settle brings the simulated network in line with the records.
func (c *Cloud) settle() {
	for _, s := range c.servers.rows {
		c.shield(s)
		c.connect(s)
		c.followVIP(s)
	}
	for _, l := range c.loadBalancers.rows {
		c.forward(l)
	}
}
