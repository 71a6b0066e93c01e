package hetzner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// claim gives the anchor for a new Anchor resource: its own, or with adopt that
// of the cluster which has its secrets. It only reads, so a refusal changes nothing.
//
// A Create sees no state, so it cannot tell a replaced Anchor from a namesake in
// another backend. Both are refused. Its own killed Create passes, since that
// came neither to a Sweep nor to a server.
func claim(ctx context.Context, client *cloud.Client, in inferx.Input, own cloud.Ref) (cloud.Ref, error) {
	clusters, err := client.Clusters(ctx)
	if err != nil {
		return own, err
	}
	const untouched = "Nothing was changed in the cloud."
	adopts := resources.AllowsAdoption(in)
	restores, _ := in.Get("restores").Bool()
	namesake := false
	for _, found := range clusters {
		same, err := hasSecrets(ctx, client, found, in)
		switch {
		case err != nil:
			return own, err
		case same && adopts:
			return cloud.Ref{ID: found.ID, Name: found.Name, Owner: found.Owner, Token: own.Token}, nil
		case same && (!restores || found.Owner == own.Owner):
			return own, fmt.Errorf("the project already holds the cluster %s, which has these secrets. %s "+
				"If this is a rename, take it back and run `pulumi up`; then rename with the `aliases` option. If it is a --replace, leave the Anchor out of it. "+
				"To take the cluster over from another stack, set adopt to if-unchanged", found.Name, untouched)
		}
		namesake = namesake || found.Owner == own.Owner
	}
	servers, err := client.OwnServers(ctx, own.Owner)
	if namesake || len(servers) > 0 {
		return own, fmt.Errorf("the project already holds a cluster %s with other secrets: that of a stack with the same project, stack and resource name, in another backend or since renamed. %s "+
			"Give this stack or this resource another name; or, to take that cluster over, give its secretsYaml and set adopt to if-unchanged. "+
			"If that cluster is gone, delete the SSH key of its name in the Hetzner Console", own.Name, untouched)
	}
	return own, err
}

// hasSecrets reports whether a cluster has the secrets among the inputs. If its
// anchor does not say, its control planes' certificates do.
func hasSecrets(ctx context.Context, client *cloud.Client, found cloud.Anchored, in inferx.Input) (bool, error) {
	if found.Secrets != "" {
		return found.Secrets == secretsDigest(in), nil
	}
	controlPlanes, err := client.ControlPlanes(ctx, found.Owner)
	var same atomic.Bool
	group := safely.NewGroup()
	for _, addresses := range controlPlanes {
		group.Go(func() error {
			same.CompareAndSwap(false, presenceAt(ctx, in, addresses) == cluster.Ours)
			return ctx.Err()
		})
	}
	err = errors.Join(err, group.Wait())
	return same.Load(), err
}

func secretsDigest(in inferx.Input) string { return cluster.Digest(secretsAmong(in).ClusterID()) }

// secretsAmong gives secrets that no machine has, if the inputs hold none.
func secretsAmong(in inferx.Input) *pki.Secrets {
	if secrets := inferx.Parse(in.Get("secretsYaml"), pki.Parse); secrets != nil {
		return secrets
	}
	return pki.Placeholder()
}

// presenceAt says who answers at a server's address, from the TLS handshake alone.
func presenceAt(ctx context.Context, in inferx.Input, addresses cloud.Addresses) cluster.Presence {
	address := cluster.Address{Host: addresses.Public}
	if addresses.Public == "" || isPrivate(in.Get("access")) {
		address.Host = addresses.Private
	}
	credentials, err := secretsAmong(in).TalosClient("", time.Now(), time.Hour)
	if err != nil || address.IsZero() {
		return cluster.Silent
	}
	connector, err := talos.NewConnector(resources.Env(ctx).Dial, credentials)
	if err != nil {
		return cluster.Silent
	}
	ctx, cancel := context.WithTimeout(ctx, observe.ProbeDeadline)
	defer cancel()
	return connector.Presence(ctx, address)
}

// thisRun stands for the present run of Pulumi in a label. It is empty without a CLI.
func thisRun(ctx context.Context) string {
	if run := inferx.Run(ctx); run != "" {
		return cluster.Digest(run)
	}
	return ""
}

// checkNotRenamed refuses to delete a cluster while the program declares a newer
// one that was made without it. A rename without an alias looks just so, on every
// retry too, and nothing tells it from a wish to start anew.
//
// The proof is in the cloud, since the old cluster's children may be served by
// another provider process than the new one's.
func checkNotRenamed(ctx context.Context, anchorID int64) error {
	session := sessionOf(ctx)
	clusters, err := session.client.Clusters(ctx)
	declared := session.seen.clusters()
	i := slices.IndexFunc(clusters, func(found cloud.Anchored) bool { return found.ID == anchorID })
	// A cluster that is declared and deleted all the same is in a `destroy --run-program`.
	if err != nil || i < 0 || slices.Contains(declared, clusters[i].Name) {
		return err
	}
	own := clusters[i]
	for _, other := range clusters {
		inProgram := other.Run == thisRun(ctx) || slices.Contains(declared, other.Name) && !other.Created.Before(own.Created)
		if other.ID != own.ID && inProgram && other.MadeWithout(own.Name) {
			return fmt.Errorf("%s is not destroyed, since the update that dropped it made the new cluster %s, as a rename without an alias does. "+
				"If it was a rename, take it back and run `pulumi up`, which deletes the new cluster; then rename with the `aliases` option. "+
				"If the new cluster has deletionProtection, first run an update that declares both and turns it off there. "+
				"If it was a --replace, import the stack's state from before that update, and delete the new cluster in the Hetzner Console. "+
				"To destroy the old cluster, run `pulumi destroy --target <its URN> --target-dependents`", own.Name, other.Name)
		}
	}
	return nil
}

// finishAdoption is for an Anchor that was replaced or moved while adopt is set.
// A new Autoscaler, which would do it, does not follow then.
func (c *construction) finishAdoption(ctx context.Context, nodes inferx.Child) error {
	stored, known := nodes.Read("record").Text()
	if c.parent.Preview || !known || !c.spec.Adopt.Allowed() {
		return nil
	}
	if record, err := cluster.DecodeRecord(stored); err != nil || record.Unfinished {
		return err
	}
	return clientOf(ctx).Complete(ctx, cloud.Ref{Name: c.prefix, Owner: c.owner}, thisRun(ctx), sessionOf(ctx).seen.clusters())
}
