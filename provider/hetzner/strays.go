package hetzner

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// A stray is a server whose create was killed, and which the program has since dropped.
// No resource stands for it, so Pulumi asks nobody to delete it. But the Sweep was saved
// with its name before it was ordered, and so is updated when the name goes.

// noteSweep keeps the names that a Sweep's update has dropped, which its preview listed.
func noteSweep(ctx context.Context, c sweepCall) {
	sessionOf(ctx).seen.dropped.Store(c.ref.Name, without(readTexts(c.OldInputs.Get("servers")), readTexts(c.Inputs.Get("servers"))))
}

// isPoolServer reports whether a name is one that a pool of the cluster could have given.
func isPoolServer(prefix, name string) bool {
	_, ok := fleet.Recall(name)
	return ok && strings.HasPrefix(name, prefix+"-")
}

// removeStrays comes after an update of the Sweep and of the nodes. A server that
// Intent has heard of is in state, and so is Pulumi's to delete or to spare.
func (c *construction) removeStrays(ctx context.Context, nodes inferx.Child) error {
	dropped, swept := sessionOf(ctx).seen.dropped.Load(c.prefix)
	former, known := resources.FormerNodes(ctx, c.parent)
	stored, reached := nodes.Read("record").Text()
	if c.parent.Preview || !swept || !known || !reached {
		return nil
	}
	record, err := cluster.DecodeRecord(stored)
	if err != nil || record.Unfinished {
		return err
	}
	servers, err := clientOf(ctx).PoolServers(ctx, c.owner)
	if err != nil {
		return err
	}
	group := safely.NewGroup()
	for _, server := range servers {
		_, isNode := record.Nodes[server.Name]
		// The ID tells a server that was renamed in the Console.
		declared := slices.ContainsFunc(c.members, func(m member) bool {
			return m.Name == server.Name || c.children[childKey{serverToken, m.Name}].Read("cloudId").TextOr("") == strconv.FormatInt(server.ID, 10)
		})
		if !declared && !isNode && isPoolServer(c.prefix, server.Name) && !slices.Contains(former, server.Name) {
			// An adopter declares servers that were nodes before its state began.
			neverANode := slices.Contains(dropped.([]string), server.Name) && !c.spec.Adopt.Allowed()
			group.Go(func() error { return c.removeStray(ctx, server.Ref, neverANode) })
		}
	}
	return group.Wait()
}

// removeStray deletes a server that is blank. Silence is enough only for one that this
// state has declared and never made a node of, and that may still be booting: any
// other may be a node that a newer state knows.
func (c *construction) removeStray(ctx context.Context, server cloud.Ref, neverANode bool) error {
	network := readID(inferx.NewInput(property.NewMap(values{"id": c.networkID})).Get("id"))
	judged := false
	err := clientOf(ctx).DeleteServer(ctx, server, network, func(addresses cloud.Addresses, off bool) error {
		deletion := fleet.Deletion{InUpdate: true, Retired: neverANode}
		if !off {
			deletion.Presence = presenceAt(ctx, c.in, addresses)
		}
		if judged = true; deletion.Judge() != fleet.Delete {
			return cloud.ErrKept
		}
		return ctx.Err()
	})
	switch {
	case errors.Is(err, cloud.ErrKept):
		inferx.Log(ctx).Warn("The server " + server.Name + " bears the cluster's label and bills, but is not declared. It may hold data, so it is kept: declare it, or delete it in the Hetzner Console.")
		return nil
	case err == nil && judged:
		inferx.Log(ctx).Info("Deleted the server " + server.Name + ", which an unfinished update had left outside state.")
	}
	return err
}
