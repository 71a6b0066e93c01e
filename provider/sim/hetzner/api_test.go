package hetzner_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

// project is a fake with no machines, and a client whose requests are checked.
type project struct {
	*hetznertest.Cloud

	t   *testing.T
	ctx context.Context
	api *hcloud.Client
}

func newProject(t *testing.T) project {
	t.Helper()
	t.Parallel()
	return on(t, hetznertest.Start(t, hetzner.Options{RecordsOnly: true, ActionTime: time.Millisecond}))
}

func on(t *testing.T, cloud *hetznertest.Cloud) project {
	return project{Cloud: cloud, t: t, ctx: cloud.Sim.Context(), api: cloud.Client(hetzner.Token)}
}

// done waits for a call's action.
func (p project) done(action *hcloud.Action, _ *hcloud.Response, err error) {
	p.t.Helper()
	require.NoError(p.t, err)
	require.NoError(p.t, p.api.Action.WaitFor(p.ctx, action))
}

func got[T any](value T, _ *hcloud.Response, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, _ *hcloud.Response, err error) error { return err }
func deleted(_ *hcloud.Response, err error) error           { return err }

func requireCode(t *testing.T, code hcloud.ErrorCode, err error) {
	t.Helper()
	require.True(t, hcloud.IsError(err, code), "want %s, got %v", code, err)
}

func plainServer(name string) hcloud.ServerCreateOpts {
	return hcloud.ServerCreateOpts{Name: name, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}}
}

func (p project) create(options hcloud.ServerCreateOpts) error {
	return errOf(p.api.Server.Create(p.ctx, options))
}

func TestTokensAreChecked(t *testing.T) {
	p := newProject(t)

	for _, token := range []string{"", "someone-elses"} {
		_, err := p.Client(token).Server.All(p.ctx)
		requireCode(t, hcloud.ErrorCodeUnauthorized, err)
	}

	readOnly := p.Client(hetzner.ReadOnlyToken)
	_, err := readOnly.Server.All(p.ctx)
	require.NoError(t, err)
	requireCode(t, hcloud.ErrorCodeForbidden, errOf(readOnly.Server.Create(p.ctx, plainServer("a"))))
	p.RequireEmpty()
}

func TestListsArePagedAndSelectedByLabel(t *testing.T) {
	p := newProject(t)
	for i := range 60 {
		options := plainServer(fmt.Sprint("s-", i))
		options.Labels = map[string]string{"example.com/third": fmt.Sprint(i % 3)}
		require.NoError(t, errOf(p.Owner.Server.Create(p.ctx, options)))
	}
	require.Zero(t, p.RequestCount(), "the owner's requests are not counted")

	require.Len(t, got(p.api.Server.List(p.ctx, hcloud.ServerListOpts{})), 25)
	require.Len(t, got(p.api.Server.List(p.ctx, hcloud.ServerListOpts{ListOpts: hcloud.ListOpts{PerPage: 1000}})), 50)

	all, err := p.api.Server.All(p.ctx)
	require.NoError(t, err)
	require.Len(t, all, 60)
	require.Equal(t, 4, p.RequestCount())

	for selector, want := range map[string]int{
		"example.com/third=0": 20, "example.com/third!=0": 40, "example.com/third in (1,2),!other": 40, "other": 0,
	} {
		selected, err := p.api.Server.AllWithOpts(p.ctx, hcloud.ServerListOpts{ListOpts: hcloud.ListOpts{LabelSelector: selector}})
		require.NoError(t, err)
		require.Len(t, selected, want, selector)
	}
}

func TestRateLimitRefusesUntilItRefills(t *testing.T) {
	p := newProject(t)
	p.SetRateLimit(1, time.Hour)

	_, response, err := p.api.Location.List(p.ctx, hcloud.LocationListOpts{})
	require.NoError(t, err)
	require.Equal(t, 3600, response.Meta.Ratelimit.Limit)
	require.Zero(t, response.Meta.Ratelimit.Remaining)
	requireCode(t, hcloud.ErrorCodeRateLimitExceeded, errOf(p.api.Location.List(p.ctx, hcloud.LocationListOpts{})))

	p.SetRateLimit(0, 10*time.Millisecond)
	require.NoError(t, errOf(p.api.Location.List(p.ctx, hcloud.LocationListOpts{})), "the client's retries outlast the refill")
}

func TestALostReplyLeavesItsWorkDone(t *testing.T) {
	p := newProject(t)

	p.LoseReply("POST /servers", hetzner.ByGatewayTimeout)
	requireCode(t, hcloud.ErrorCodeUniquenessError, p.create(plainServer("retried")))

	p.LoseReply("POST /servers", hetzner.ByReset)
	require.Error(t, p.create(plainServer("cut-off")))

	require.Equal(t, []string{"cut-off", "retried"}, p.Held()["servers"])
	var statuses []int
	for _, request := range p.Requests("POST /servers") {
		statuses = append(statuses, request.Status)
	}
	require.Equal(t, []int{http.StatusCreated, http.StatusConflict, http.StatusCreated}, statuses)
}

func TestInjectedFailuresDoNoWork(t *testing.T) {
	p := newProject(t)

	p.Fail("POST /servers", 1, hetzner.Unavailable)
	requireCode(t, "unavailable", p.create(plainServer("a")))
	p.RequireEmpty()

	p.FailAction("create_server", hetzner.ResourceUnavailable)
	created := got(p.api.Server.Create(p.ctx, plainServer("a")))
	require.ErrorContains(t, p.api.Action.WaitFor(p.ctx, created.Action), "resource_unavailable")
	require.Error(t, p.api.Action.WaitFor(p.ctx, created.NextActions...))
	p.RequireEmpty()
}

func TestARequestCanBeHeldBeforeOrAfterItsWork(t *testing.T) {
	p := newProject(t)
	result := make(chan error)

	reached, release := p.Hold("POST /servers")
	go func() { result <- p.create(plainServer("before")) }()
	<-reached
	p.RequireEmpty()
	release()
	require.NoError(t, <-result)

	reached, release = p.HoldReply("POST /servers")
	go func() { result <- p.create(plainServer("after")) }()
	<-reached
	require.NotNil(t, p.Server("after"))
	release()
	require.NoError(t, <-result)
}

func TestAServerIsLockedWhileAnActionRuns(t *testing.T) {
	t.Parallel()
	p := on(t, hetznertest.Start(t, hetzner.Options{RecordsOnly: true, ActionTime: time.Hour}))

	created := got(p.api.Server.Create(p.ctx, plainServer("a")))
	require.Equal(t, hcloud.ServerStatusInitializing, created.Server.Status)
	require.Equal(t, hcloud.ActionStatusRunning, got(p.api.Action.GetByID(p.ctx, created.Action.ID)).Status)
	requireCode(t, hcloud.ErrorCodeLocked, errOf(p.api.Server.Poweron(p.ctx, created.Server)))
	requireCode(t, hcloud.ErrorCodeLocked, errOf(p.api.Server.DeleteWithResult(p.ctx, created.Server)))
}

// complaints stands in for a test, to hear what CheckRequests says.
type complaints struct {
	testing.TB

	heard []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.heard = append(c.heard, fmt.Sprintf(format, args...))
}

func TestRequestsThatBreakTheOpenAPIDescriptionFailATest(t *testing.T) {
	t.Parallel()
	if !hetznertest.HasSpec() {
		t.Skipf("SKIPPED: set %s", hetznertest.SpecVariable)
	}

	listener := &complaints{TB: t}
	hetznertest.CheckRequests(listener, []hetzner.Request{
		{Route: "POST /networks", Method: "POST", Path: "/networks", Body: []byte(`{"name": "a"}`)},
		{Route: "GET /servers", Method: "GET", Path: "/servers", Query: map[string][]string{"labels": {"a"}}},
		{Route: "/", Method: "GET", Path: "/nowhere"},
		{Route: "GET /servers/{id}", Method: "GET", Path: "/servers/1", ID: 1},
	})
	require.Len(t, listener.heard, 3)
	require.Contains(t, listener.heard[0], "ip_range")
	require.Contains(t, listener.heard[1], `no query parameter "labels"`)
	require.Contains(t, listener.heard[2], "no such operation")
}
