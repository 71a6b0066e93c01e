package hetzner

import (
	"slices"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// action is work that the API has accepted. The actions on one resource run one
// after another.
type action struct {
	schema.Action

	owner *base
	ends  time.Time
	// done is the work. undo gives back what the request reserved for it.
	done, undo func()
}

type owner interface{ meta() *base }

// act starts an action. done may be nil.
func (c *Cloud) act(command string, on owner, done func()) *action {
	c.lastID++
	a := &action{owner: on.meta(), done: done, ends: time.Now(), Action: schema.Action{
		ID: c.lastID, Command: command, Status: "running", Started: time.Now().UTC(),
		Resources: []schema.ActionResourceReference{{ID: on.meta().id, Type: c.kindOf(on)}},
	}}
	for _, earlier := range c.running {
		if earlier.owner == a.owner && earlier.ends.After(a.ends) {
			a.ends = earlier.ends
		}
	}
	a.ends = a.ends.Add(c.options.ActionTime)

	if codes := c.doomedActions[command]; len(codes) > 0 {
		a.Error = &schema.ActionError{Code: string(codes[0]), Message: "simulated failure of " + command}
		c.doomedActions[command] = codes[1:]
	}
	c.actions[a.ID], c.running = a, append(c.running, a)
	time.AfterFunc(time.Until(a.ends), c.finishActions)
	return a
}

func (a *action) orUndo(undo func()) *action {
	a.undo = undo
	return a
}

func (c *Cloud) kindOf(on owner) string {
	switch on.(type) {
	case *server:
		return c.servers.kind
	case *image:
		return c.images.kind
	case *network:
		return c.networks.kind
	case *firewall:
		return c.firewalls.kind
	case *loadBalancer:
		return c.loadBalancers.kind
	case *floatingIP:
		return c.floatingIPs.kind
	case *primaryIP:
		return c.primaryIPs.kind
	}
	return c.volumes.kind
}

// finishActions ends those that are due. A failure takes the actions that wait
// behind it along.
func (c *Cloud) finishActions() {
	c.mu.Lock()
	defer c.mu.Unlock()

	now := time.Now()
	due := filter(c.running, func(a *action) bool { return !a.ends.After(now) })
	if len(due) == 0 || c.ctx.Err() != nil {
		return
	}

	for _, a := range due {
		c.running = without(c.running, a)
		a.Status, a.Progress, a.Finished = "success", 100, new(now.UTC())

		work := a.done
		if a.Error != nil {
			a.Status, work = "error", a.undo
			for _, later := range c.running {
				if later.owner == a.owner {
					later.Error = a.Error
				}
			}
		}
		if work != nil {
			work()
		}
	}
	c.settle()
}

// idle refuses a change while an action runs on the resource.
func (c *Cloud) idle(on owner) error {
	if !slices.ContainsFunc(c.running, func(a *action) bool { return a.owner == on.meta() }) {
		return nil
	}
	if _, isNetwork := on.(*network); isNetwork {
		return failure(Conflict, "the network changed during the request, please retry")
	}
	return failure(Locked, "cannot perform operation because %s is locked", c.kindOf(on))
}

func (a *action) view() any {
	shown := a.Action
	if shown.Status == "running" {
		shown.Error = nil
	}
	return shown
}

// routeAction serves one of a kind's actions, for a resource that is idle.
func routeAction[T record, B any](c *Cloud, t *table[T], name string, start func(T, B) (*action, error)) {
	routeActionReply(c, t, name, func(row T, body B) (reply, error) {
		a, err := start(row, body)
		if err != nil {
			return nil, err
		}
		return reply{"action": a.view()}, nil
	})
}

// routeActionReply is routeAction for a reply that holds more than the action.
func routeActionReply[T record, B any](c *Cloud, t *table[T], name string, start func(T, B) (reply, error)) {
	c.handle("POST /"+t.kind+"s/{id}/actions/"+name, onRow(t, func(row T, body B) (reply, error) {
		if err := c.idle(row); err != nil {
			return nil, err
		}
		return start(row, body)
	}))
}

func (c *Cloud) routeActions() {
	c.handle("GET /actions/{id}", func(r *call) (reply, error) {
		if a, ok := c.actions[r.ID]; ok {
			return reply{"action": a.view()}, nil
		}
		return nil, failure(NotFound, "action with ID '%d' not found", r.ID)
	})

	c.handle("GET /actions", func(r *call) (reply, error) {
		if !r.Query.Has("id") {
			return nil, invalid("id", "is required")
		}
		return c.listActions(r, func(a *action) bool { return r.asksFor("id", strconv.FormatInt(a.ID, 10)) })
	})

	for _, kind := range []string{"server", "image", "network", "firewall", "load_balancer", "floating_ip", "primary_ip", "volume"} {
		c.handle("GET /"+kind+"s/{id}/actions", func(r *call) (reply, error) {
			return c.listActions(r, func(a *action) bool {
				return slices.Contains(a.Resources, schema.ActionResourceReference{ID: r.ID, Type: kind})
			})
		})
	}
}

func (c *Cloud) listActions(r *call, keep func(*action) bool) (reply, error) {
	var listed []*action
	for _, a := range c.actions {
		if keep(a) && r.asksFor("status", a.Status) {
			listed = append(listed, a)
		}
	}
	slices.SortFunc(listed, func(a, b *action) int { return int(a.ID - b.ID) })
	return page(r, "actions", listed, (*action).view)
}
