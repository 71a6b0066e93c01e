package cloud

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// A cluster's anchor is an SSH key that nobody holds. Hetzner mails a root
// password for each server that is created without a key. Its labels also hold
// the tokens of the resources that sweep, which own no other object.

const sweepLabel = cluster.AnnotationPrefix + "sweep"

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

// EnsureAnchor makes a cluster's anchor.
func (c *Client) EnsureAnchor(ctx context.Context, ref *Ref) error {
	_, public, err := newKey()
	if err != nil {
		return err
	}
	return c.ensureKey(ctx, ref, public)
}

func (c *Client) ensureKey(ctx context.Context, ref *Ref, public string) error {
	return c.sshKeys().ensure(ctx, ref, func() (*hcloud.SSHKey, error) {
		key, _, err := c.api.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: ref.Name, PublicKey: public, Labels: ref.labels()})
		return key, err
	}, nil)
}

// ReadAnchor fails with ErrGone if the anchor has been deleted.
func (c *Client) ReadAnchor(ctx context.Context, ref Ref) error {
	_, err := c.sshKeys().read(ctx, ref)
	return err
}

// ClaimSweep notes on the anchor that only the holder of anchor.Token may sweep.
func (c *Client) ClaimSweep(ctx context.Context, anchor Ref) error {
	key, err := c.sshKeys().read(ctx, anchor)
	if err != nil {
		return explain("find the cluster's SSH key "+anchor.Name, err)
	}
	if key.Labels[sweepLabel] == anchor.Token {
		return nil
	}
	return explain("label SSH key "+anchor.Name, c.sshKeys().relabel(ctx, key, merged(key.Labels, map[string]string{sweepLabel: anchor.Token})))
}

// superseded reports whether a successor has put its token in a slot of the anchor.
func (c *Client) superseded(ctx context.Context, anchor Ref, slot string) (bool, error) {
	key, err := c.sshKeys().find(ctx, anchor)
	if err != nil || key == nil {
		return false, explain("read SSH key "+anchor.Name, err)
	}
	return key.Labels[slot] != "" && key.Labels[slot] != anchor.Token, nil
}
