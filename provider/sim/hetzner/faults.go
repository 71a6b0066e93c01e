package hetzner

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Requests returns what the API has been asked, oldest first: all of it, or
// only on the given routes. The stand-ins' requests are among them.
func (c *Cloud) Requests(routes ...string) []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return filter(c.requests, func(r Request) bool { return len(routes) == 0 || slices.Contains(routes, r.Route) })
}

// RequestCount counts the requests so far, without the stand-ins'.
func (c *Cloud) RequestCount() int {
	return len(filter(c.Requests(), func(r Request) bool { return r.Controller == "" }))
}

// A Loss is a way for a reply to go missing after the work was done.
type Loss int

const (
	// ByGatewayTimeout answers 504 with no body. hcloud-go then sends the request again.
	ByGatewayTimeout Loss = iota + 1
	// ByReset closes the connection. hcloud-go returns that as an error.
	ByReset
)

// A Verdict is what becomes of a request. The zero value lets it pass.
type Verdict struct {
	// Fail answers with this error, and does nothing.
	Fail Code
	// AfterWork runs between the work and the reply. It may block.
	AfterWork func()
	LoseReply Loss
}

// An Interceptor sees a request before the project does, and may block. ctx
// ends when the client has gone or the cloud closes.
type Interceptor func(ctx context.Context, request Request) Verdict

// Intercept adds an interceptor. The first verdict that is not zero counts.
func (c *Cloud) Intercept(interceptor Interceptor) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.interceptors = append(c.interceptors, &interceptor)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.interceptors = filter(c.interceptors, func(other *Interceptor) bool { return other != &interceptor })
	}
}

// arrive records a request and runs the interceptors. The entry is negative if
// it was not recorded.
func (c *Cloud) arrive(ctx context.Context, request Request) (entry int, verdict Verdict) {
	if request.Token == OwnerToken {
		return -1, verdict
	}
	c.mu.Lock()
	entry, interceptors := len(c.requests), c.interceptors
	c.requests = append(c.requests, request)
	c.mu.Unlock()

	for _, intercept := range interceptors {
		if verdict = (*intercept)(ctx, request); verdict.Fail != "" || verdict.AfterWork != nil || verdict.LoseReply != 0 {
			break
		}
	}
	return entry, verdict
}

// onNext intercepts that many requests on a route, other than the stand-ins'.
func (c *Cloud) onNext(route string, times int, judge func(context.Context) Verdict) (remove func()) {
	var seen atomic.Int64
	return c.Intercept(func(ctx context.Context, request Request) Verdict {
		if request.Route != route || request.Controller != "" || seen.Add(1) > int64(times) {
			return Verdict{}
		}
		return judge(ctx)
	})
}

// Fail refuses the next requests on a route, such as "POST /servers".
func (c *Cloud) Fail(route string, times int, code Code) (remove func()) {
	return c.onNext(route, times, func(context.Context) Verdict { return Verdict{Fail: code} })
}

// LoseReply carries out the next request on a route, and loses its reply.
func (c *Cloud) LoseReply(route string, how Loss) {
	c.onNext(route, 1, func(context.Context) Verdict { return Verdict{LoseReply: how} })
}

// Hold stalls the next request on a route before its work, and closes reached.
// If the client goes away before release is called, the work is never done.
func (c *Cloud) Hold(route string) (reached <-chan struct{}, release func()) {
	g := newGate()
	c.onNext(route, 1, func(ctx context.Context) Verdict {
		if !g.wait(ctx) {
			return Verdict{Fail: Timeout}
		}
		return Verdict{}
	})
	return g.reached, g.release
}

// HoldReply does the work of the next request on a route, closes reached, and
// stalls the reply until release is called or the client goes away.
func (c *Cloud) HoldReply(route string) (reached <-chan struct{}, release func()) {
	g := newGate()
	c.onNext(route, 1, func(ctx context.Context) Verdict { return Verdict{AfterWork: func() { g.wait(ctx) }} })
	return g.reached, g.release
}

type gate struct {
	reached, released chan struct{}
	release           func()
}

func newGate() *gate {
	g := &gate{reached: make(chan struct{}), released: make(chan struct{})}
	g.release = sync.OnceFunc(func() { close(g.released) })
	return g
}

func (g *gate) wait(ctx context.Context) bool {
	close(g.reached)
	select {
	case <-g.released:
		return true
	case <-ctx.Done():
		return false
	}
}

// FailAction lets the next action with this command, such as "create_server" or
// "create_image", start and then end in an error. What it was making vanishes.
func (c *Cloud) FailAction(command string, code Code) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.doomedActions[command] = append(c.doomedActions[command], code)
}

// FailDownloads makes the rescue system's downloads break off halfway, with this
// message. An empty one ends that.
func (c *Cloud) FailDownloads(message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rescueFault = message
}

// A Shortage is how a location is out of a server type.
type Shortage int

const (
	// InStock is the default.
	InStock Shortage = iota
	// SoldOut shows in the server type's locations, and fails creates.
	SoldOut
	// SoldOutUnannounced only fails creates, with resource_unavailable.
	SoldOutUnannounced
)

type offer struct{ serverType, location string }

// SetCapacity says whether new servers of a type can be had in a location.
func (c *Cloud) SetCapacity(serverType, location string, shortage Shortage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.soldOut[offer{serverType, location}] = shortage
}

// A Quota is one of the account's limits, by its name in the error's details.
type Quota string

// The quotas. By default only placement groups have one, of 50.
const (
	Servers         Quota = "server_limit"
	Snapshots       Quota = "image_limit"
	Networks        Quota = "network_limit"
	Firewalls       Quota = "firewall_limit"
	LoadBalancers   Quota = "load_balancer_limit"
	FloatingIPs     Quota = "floating_ip_limit"
	PrimaryIPs      Quota = "primary_ip_limit"
	PlacementGroups Quota = "placement_group_limit"
	Volumes         Quota = "volume_limit"
)

// SetQuota limits how many the project may hold. A negative limit lifts it.
func (c *Cloud) SetQuota(quota Quota, limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quotas[quota] = limit
}

func (c *Cloud) withinQuota(quota Quota, held int) error {
	if limit, ok := c.quotas[quota]; ok && limit >= 0 && held >= limit {
		return overLimit(string(quota), "project limit exceeded")
	}
	return nil
}

// SetRateLimit leaves that many requests in the budget, which then gains one per
// refill, a positive time. A project starts with 3,600 and gains one a second.
func (c *Cloud) SetRateLimit(left int, refill time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.budget = budget{left: float64(left), refill: refill, at: time.Now()}
}
