package hetzner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// A resize has two halves. The Anchor keeps a roster, so that a server keeps its name
// when its type changes. ClusterNodes is told each node's size, and does the rest.

// CloudOf is Hetzner, as ClusterNodes sees it.
func CloudOf(ctx context.Context) resources.Cloud { return host{clientOf(ctx)} }

type host struct{ *cloud.Client }

// poolAdvice replaces the inputs that a pool does not have.
var poolAdvice = strings.NewReplacer(
	"If it is gone for good, drop it from nodes; to go on without it, set paused on it.", "To go on without it, put its number in its pool's exclude, which deletes the server.",
	"drop it from nodes", "put its number in its pool's exclude",
	"drop them from nodes", "put their numbers in their pool's exclude",
)

func (host) Reword(text string) string { return poolAdvice.Replace(text) }

func readOnTypeChange(in inferx.Input, autoscaled bool) (resize bool) {
	resize = resources.ReadChoice(in, "replace", "resize") == "resize"
	if resize && autoscaled {
		in.Failf("autoscaled servers are replaced, not resized; remove it, and change autoscaler.scaleDownTrigger to replace those that are outdated")
	}
	return resize
}

// countedPools is the Anchor's input. A preview leaves out those that it does not know.
func (c *construction) countedPools() property.Value {
	pools := []fleet.Pool{}
	for _, p := range c.pools {
		if p.isLaidOut() && !p.Autoscaled {
			pools = append(pools, fleet.Pool{Name: p.Name, ServerType: p.ServerType, Locations: p.Locations, Private: p.Private, Count: p.Count, Exclude: p.Exclude, Resize: p.Resize})
		}
	}
	return c.layout(property.New(asJSON(pools)))
}

// withSizes adds to the inputs of ClusterNodes the size of each node that is resized in place.
func (c *construction) withSizes(inputs values) values {
	sizes := values{}
	for _, m := range c.members {
		if m.pool.Resize {
			sizes[m.Name] = c.ofPool(m, m.pool.ServerType)
		}
	}
	// The record has every node's size, and is secret if this input is.
	if len(sizes) > 0 || c.layoutIsSecret() {
		inputs["sizes"] = c.layout(property.New(sizes))
	}
	return inputs
}

func asJSON[T fleet.Pool | fleet.Entry](list []T) string {
	// Nothing in these types can fail to encode.
	data, _ := json.Marshal(list)
	return string(data)
}

// fromJSON gives nothing for the empty text of an older state.
func fromJSON[T fleet.Pool | fleet.Entry](text string) (list []T, err error) {
	if text == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		return nil, fmt.Errorf("the Anchor's list of servers in state is damaged; import an earlier export of the stack: %w", err)
	}
	return list, nil
}

func readRoster(text string) (fleet.Roster, error) { return fromJSON[fleet.Entry](text) }

func asExisting(servers []cloud.PoolServer) []fleet.Existing {
	existing := make([]fleet.Existing, len(servers))
	for i, s := range servers {
		existing[i] = fleet.Existing{Name: s.Name, Location: s.Location, Type: s.ServerType, Private: s.Private}
	}
	return existing
}

// rosterIsDue reports whether the pools have changed, or a refresh has found a server
// that is to be resized back, which Hetzner may refuse too. Damage is for the update to report.
func rosterIsDue(req anchorRequest) bool {
	text := req.Inputs.Get("pools").TextOr("")
	roster, rosterErr := readRoster(req.State.Roster)
	pools, poolsErr := fromJSON[fleet.Pool](text)
	if rosterErr != nil || poolsErr != nil || text != req.OldInputs.Get("pools").TextOr("") {
		return true
	}
	return slices.ContainsFunc(roster, func(entry fleet.Entry) bool {
		return entry.Found != "" && slices.ContainsFunc(pools, func(p fleet.Pool) bool { return p.Resize && p.Named(req.State.Name, entry.Name) })
	})
}

// nextRoster chooses the servers: from state in a preview, and else from the cloud,
// where it also refuses a resize that Hetzner would, before any node is drained.
func nextRoster(ctx context.Context, req anchorRequest) (string, error) {
	last, lastErr := readRoster(req.State.Roster)
	pools, poolsErr := fromJSON[fleet.Pool](req.Inputs.Get("pools").TextOr(""))
	if err := errors.Join(lastErr, poolsErr); err != nil {
		return "", err
	}
	if req.Preview {
		if req.State.Roster == "" && req.OldInputs.Get("name").IsSet() && slices.ContainsFunc(pools, func(p fleet.Pool) bool { return p.Resize }) {
			inferx.Log(ctx).Warn("onTypeChange: state does not say yet which servers each pool has. If serverType changes in this update too, " +
				"this preview shows new servers where `pulumi up` keeps and resizes the present ones.")
		}
		return asJSON(last.Next(req.State.Name, pools, last.Assumed())), nil
	}
	client := clientOf(ctx)
	servers, err := client.PoolServers(ctx, req.State.Owner)
	if err != nil {
		return "", err
	}
	next := last.Next(req.State.Name, pools, asExisting(servers))
	for _, p := range pools {
		for _, member := range next.Servers(p, req.State.Name) {
			i := slices.IndexFunc(servers, func(s cloud.PoolServer) bool { return s.Name == member.Name })
			if i < 0 || !p.Resize || servers[i].ServerType == p.ServerType {
				continue
			}
			if err := client.CheckResize(ctx, servers[i], p.ServerType, servers); err != nil {
				return "", err
			}
		}
	}
	warnOfOtherTypes(ctx, next)
	return asJSON(next), nil
}

// refreshRoster notes the servers that have another type than the declared one.
func refreshRoster(ctx context.Context, state AnchorState) (string, error) {
	last, err := readRoster(state.Roster)
	if err != nil || len(last) == 0 {
		return state.Roster, err
	}
	servers, err := clientOf(ctx).PoolServers(ctx, state.Owner)
	if err != nil {
		return state.Roster, err
	}
	seen := last.Seen(asExisting(servers))
	warnOfOtherTypes(ctx, seen)
	return asJSON(seen), nil
}

func warnOfOtherTypes(ctx context.Context, roster fleet.Roster) {
	var others []string
	for _, entry := range roster {
		if entry.Found != "" {
			others = append(others, entry.Name+" is a "+entry.Found)
		}
	}
	if len(others) > 0 {
		inferx.Log(ctx).Warn("Not of their pool's serverType: " + health.List(others) + ". Set serverType to match, which keeps them as they are; " +
			"or, with onTypeChange set to resize, `pulumi up` gives them the declared type.")
	}
}

// rosterResponse keeps secret the types and locations of secret pools.
func rosterResponse(req anchorRequest, state AnchorState) anchorResponse {
	response := anchorResponse{State: state}
	if req.Inputs.Get("pools").HasSecret() {
		response.Secret = []string{"roster"}
	}
	return response
}
