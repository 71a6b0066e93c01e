package cloud

import (
	"context"
	"maps"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// An adopter retakes the cloud's objects before it can know whether the nodes
// will be its own. Until they are, each object keeps its former token too. The
// adopter cannot delete such an object, and gives it back if it is destroyed.

const (
	formerTokenLabel = cluster.AnnotationPrefix + "former-token"
	formerSweepLabel = cluster.AnnotationPrefix + "former-sweep"
)

var formerLabels = map[string]string{tokenLabel: formerTokenLabel, sweepLabel: formerSweepLabel}

// BeginAdoption notes the present tokens on an owner's objects. Those that an
// earlier attempt has noted stay.
func (c *Client) BeginAdoption(ctx context.Context, owner string) error {
	return c.editLabels(ctx, owner, func(labels map[string]string) {
		for present, former := range formerLabels {
			if labels[former] == "" && labels[present] != "" {
				labels[former] = labels[present]
			}
		}
	})
}

// endAdoption drops the former tokens, or puts them back in force.
func (c *Client) endAdoption(ctx context.Context, owner string, giveBack bool) error {
	return c.editLabels(ctx, owner, func(labels map[string]string) {
		for present, former := range formerLabels {
			if giveBack && labels[former] != "" {
				labels[present] = labels[former]
			}
			delete(labels, former)
		}
	})
}

// AbandonAdoption gives everything back, if the anchor's holder has begun an
// adoption and not finished it. It reports whether that was so.
func (c *Client) AbandonAdoption(ctx context.Context, anchor Ref) (bool, error) {
	key, err := c.sshKeys().find(ctx, anchor)
	if err != nil || key == nil || key.Labels[tokenLabel] != anchor.Token || anchor.marks(key.Labels) {
		return false, explain("read SSH key "+anchor.Name, err)
	}
	return true, c.endAdoption(ctx, anchor.Owner, true)
}

// editLabels comes to the anchor last, so that an interrupted call is made again.
func (c *Client) editLabels(ctx context.Context, owner string, edit func(map[string]string)) error {
	for _, editKind := range []func(context.Context, string, func(map[string]string)) error{
		c.servers().editLabels, c.loadBalancers().editLabels, c.floatingIPs().editLabels, c.snapshots().editLabels,
		c.placementGroups().editLabels, c.firewalls().editLabels, c.networks().editLabels, c.sshKeys().editLabels,
	} {
		if err := editKind(ctx, owner, edit); err != nil {
			return err
		}
	}
	return nil
}

func (k kind[T]) editLabels(ctx context.Context, owner string, edit func(map[string]string)) error {
	all, err := k.list(ctx, labelled(ownedBy(owner)))
	if err != nil {
		return explain("list each "+k.noun+" of the cluster", err)
	}
	for _, found := range all {
		labels := maps.Clone(k.object(found).labels)
		if edit(labels); maps.Equal(labels, k.object(found).labels) {
			continue
		}
		if err := converge(ctx, "label "+k.noun+" "+k.object(found).name, func() error { return k.relabel(ctx, found, labels) }); err != nil {
			return err
		}
	}
	return nil
}
