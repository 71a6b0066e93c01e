package cloud

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// A cluster's anchor is an SSH key that nobody holds. Hetzner mails a root
// password for each server that is created without a key. Its labels also hold
// the tokens of the resources that sweep, which own no other object.

const (
	sweepLabel = cluster.AnnotationPrefix + "sweep"
	// secretsLabel stands for the cluster's secrets. An owner does not: a stack of
	// the same name in another backend has the same one. The oldest anchors lack it.
	secretsLabel = cluster.AnnotationPrefix + "secrets"
	// runLabel stands for the run of Pulumi that completed the cluster.
	runLabel = cluster.AnnotationPrefix + "run"
	// keptLabel is the name of a cluster that may be this one under a new name.
	keptLabel = cluster.AnnotationPrefix + "kept-for"
)

// Anchored is a cluster of the project that has come as far as its Sweep, and so
// may have servers.
type Anchored struct {
	// Ref is its anchor.
	Ref
	// Each of these is the label of that name, or empty.
	Secrets, Run, KeptFor string
}

// Clusters lists them.
func (c *Client) Clusters(ctx context.Context) ([]Anchored, error) {
	keys, err := c.sshKeys().list(ctx, labelled(sweepLabel))
	var found []Anchored
	for _, key := range keys {
		found = append(found, Anchored{
			Ref:     Ref{ID: key.ID, Name: key.Name, Owner: key.Labels[ownerLabel], Token: key.Labels[tokenLabel]},
			Secrets: key.Labels[secretsLabel], Run: key.Labels[runLabel], KeptFor: key.Labels[keptLabel],
		})
	}
	return found, explain("list the project's clusters", err)
}

func (c *Client) sshKeys() kind[hcloud.SSHKey] {
	api := &c.api.SSHKey
	return kind[hcloud.SSHKey]{
		noun: "SSH key", byID: api.GetByID, byName: api.GetByName,
		object: func(k *hcloud.SSHKey) object { return object{k.ID, k.Name, k.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.SSHKey, error) {
			return api.AllWithOpts(ctx, hcloud.SSHKeyListOpts{ListOpts: options})
		},
		relabel: func(ctx context.Context, k *hcloud.SSHKey, labels map[string]string) error {
			return errorOf(api.Update(ctx, k, hcloud.SSHKeyUpdateOpts{Labels: labels}))
		},
		remove: func(ctx context.Context, k *hcloud.SSHKey) error { return outcomeOf(api.Delete(ctx, k)) },
	}
}

// EnsureAnchor makes a cluster's anchor. The first secrets that it is given stay.
func (c *Client) EnsureAnchor(ctx context.Context, ref *Ref, secrets string) error {
	_, public, err := newKey()
	if err != nil {
		return err
	}
	labels := map[string]string{secretsLabel: secrets}
	return c.ensureKey(ctx, ref, public, labels, func(key *hcloud.SSHKey) error {
		if key.Labels[secretsLabel] != "" && key.Labels[sweepLabel] != "" {
			return nil
		}
		return c.labelAnchor(ctx, *ref, secretsLabel, secrets)
	})
}

func (c *Client) ensureKey(ctx context.Context, ref *Ref, public string, labels map[string]string, adjust func(*hcloud.SSHKey) error) error {
	return c.sshKeys().ensure(ctx, ref, func() (*hcloud.SSHKey, error) {
		key, _, err := c.api.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: ref.Name, PublicKey: public, Labels: merged(ref.labels(), labels)})
		return key, err
	}, adjust)
}

// ReadAnchor fails with ErrGone if the anchor has been deleted.
func (c *Client) ReadAnchor(ctx context.Context, ref Ref) error {
	_, err := c.sshKeys().read(ctx, ref)
	return err
}

// ClaimSweep notes on the anchor that only the holder of anchor.Token may sweep.
func (c *Client) ClaimSweep(ctx context.Context, anchor Ref) error {
	return c.labelAnchor(ctx, anchor, sweepLabel, anchor.Token)
}

// NoteRun notes on the anchor which run of Pulumi has completed the cluster.
func (c *Client) NoteRun(ctx context.Context, anchor Ref, run string) error {
	return c.labelAnchor(ctx, anchor, runLabel, run)
}

// NoteKept notes on the anchor for which other cluster its deletion was refused.
func (c *Client) NoteKept(ctx context.Context, anchor Ref, other string) error {
	return c.labelAnchor(ctx, anchor, keptLabel, other)
}

func (c *Client) labelAnchor(ctx context.Context, anchor Ref, label, value string) error {
	key, err := c.sshKeys().read(ctx, anchor)
	if err != nil {
		return explain("find the cluster's SSH key "+anchor.Name, err)
	}
	if key.Labels[label] == value {
		return nil
	}
	return explain("label SSH key "+anchor.Name, c.sshKeys().relabel(ctx, key, merged(key.Labels, map[string]string{label: value})))
}

// superseded reports whether a successor has put its token in a slot of the anchor.
func (c *Client) superseded(ctx context.Context, anchor Ref, slot string) (bool, error) {
	key, err := c.sshKeys().find(ctx, anchor)
	if err != nil || key == nil {
		return false, explain("read SSH key "+anchor.Name, err)
	}
	return key.Labels[slot] != "" && key.Labels[slot] != anchor.Token, nil
}
