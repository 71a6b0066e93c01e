// Package hetznertest runs the fake Hetzner Cloud inside a test.
//
//	cloud := hetznertest.Start(t, hetzner.Options{RecordsOnly: true})
//	... point the code under test at cloud.URL(), with hetzner.Token ...
//	cloud.RequireEmpty()
package hetznertest

import (
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// Cloud is a project that belongs to one test.
type Cloud struct {
	*hetzner.Cloud

	// Sim holds the servers' machines, the proxy and the Image Factory.
	Sim *simtest.Sim
	// Owner is the test's own client, for setting the project up and looking at
	// it. Its requests are not recorded, limited or intercepted.
	Owner *hcloud.Client

	t testing.TB
}

// Start runs an empty project on a simulator of its own until the test ends.
func Start(t testing.TB, options hetzner.Options) *Cloud {
	t.Helper()
	return StartOn(t, simtest.Start(t, sim.Options{NoKubernetes: options.RecordsOnly}), options)
}

// StartOn is Start on a given simulator. At its end the test fails if a request
// broke the API's OpenAPI description: see CheckRequests.
func StartOn(t testing.TB, simulator *simtest.Sim, options hetzner.Options) *Cloud {
	t.Helper()

	cloud, err := hetzner.Start(simulator.Simulator, options)
	require.NoError(t, err)
	t.Cleanup(func() {
		cloud.Close()
		if err := cloud.Err(); err != nil {
			t.Errorf("the fake Hetzner Cloud failed: %v", err)
		}
		CheckRequests(t, cloud.Requests())
	})

	c := &Cloud{Cloud: cloud, Sim: simulator, t: t}
	c.Owner = c.Client(hetzner.OwnerToken)
	return c
}

// Client is the real client, with short pauses between polls and retries.
func (c *Cloud) Client(token string, options ...hcloud.ClientOption) *hcloud.Client {
	transport := &http.Transport{}
	c.t.Cleanup(transport.CloseIdleConnections)

	pause := hcloud.ConstantBackoff(10 * time.Millisecond)
	return hcloud.NewClient(append([]hcloud.ClientOption{
		hcloud.WithEndpoint(c.URL()), hcloud.WithToken(token), hcloud.WithHTTPClient(&http.Client{Transport: transport}),
		hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: pause}), hcloud.WithRetryOpts(hcloud.RetryOpts{BackoffFunc: pause, MaxRetries: 5}),
	}, options...)...)
}

// Await fails the test unless the actions succeed. It skips nil ones.
func (c *Cloud) Await(actions ...*hcloud.Action) {
	c.t.Helper()
	require.NoError(c.t, c.Owner.Action.WaitFor(c.Sim.Context(), actions...))
}

// AddServer creates a server as the owner, and waits for it. It defaults to a
// cx23 with Debian in fsn1.
func (c *Cloud) AddServer(options hcloud.ServerCreateOpts) *hcloud.Server {
	c.t.Helper()

	if options.ServerType == nil {
		options.ServerType = &hcloud.ServerType{Name: "cx23"}
	}
	if options.Image == nil {
		options.Image = &hcloud.Image{Name: "debian-13"}
	}
	created, _, err := c.Owner.Server.Create(c.Sim.Context(), options)
	require.NoError(c.t, err)
	c.Await(append(created.NextActions, created.Action)...)
	return c.Server(options.Name)
}

// Server returns the server of that name as it is now, or nil.
func (c *Cloud) Server(name string) *hcloud.Server {
	c.t.Helper()

	server, _, err := c.Owner.Server.GetByName(c.Sim.Context(), name)
	require.NoError(c.t, err)
	return server
}

// Held is Holdings without the kinds of which the project has none.
func (c *Cloud) Held() map[string][]string {
	held := c.Holdings()
	maps.DeleteFunc(held, func(_ string, names []string) bool { return len(names) == 0 })
	return held
}

// RequireEmpty fails the test if the project holds anything.
func (c *Cloud) RequireEmpty() {
	c.t.Helper()
	require.Empty(c.t, c.Held(), "the project is not empty")
}
