package cloud

import (
	"context"
	"errors"
	"maps"
	"time"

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
	// runLabel stands for the run of Pulumi that completed the cluster. The oldest anchors lack it.
	runLabel   = cluster.AnnotationPrefix + "run"
	incomplete = "none"
	// besidePrefix begins a label for each cluster that the program of that run declared.
	besidePrefix = cluster.AnnotationPrefix + "beside-"
)

// Anchored is a cluster of the project that has come as far as its Sweep, and so
// may have servers.
type Anchored struct {
	// Ref is its anchor.
	Ref
	Created time.Time
	// Each of these is the label of that name, or empty.
	Secrets, Run string

	labels map[string]string
}

// MadeWithout reports whether the cluster was completed by a program that did not
// declare the cluster of some name.
func (a Anchored) MadeWithout(name string) bool {
	_, beside := a.labels[besidePrefix+cluster.Digest(name)]
	return a.Run != "" && a.Run != incomplete && !beside
}

// Clusters lists them.
func (c *Client) Clusters(ctx context.Context) ([]Anchored, error) {
	keys, err := c.sshKeys().list(ctx, labelled(sweepLabel))
	var found []Anchored
	for _, key := range keys {
		found = append(found, Anchored{
			Ref:     Ref{ID: key.ID, Name: key.Name, Owner: key.Labels[ownerLabel], Token: key.Labels[tokenLabel]},
			Secrets: key.Labels[secretsLabel], Run: key.Labels[runLabel], Created: key.Created, labels: key.Labels,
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
	labels := map[string]string{secretsLabel: secrets, runLabel: incomplete}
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

// Complete notes that the cluster's nodes are up and its own, which ends an
// adoption. The first time, it also notes the run and the clusters that it declares.
func (c *Client) Complete(ctx context.Context, anchor Ref, run string, declared []string) error {
	key, err := c.sshKeys().read(ctx, anchor)
	switch {
	case err != nil:
		return explain("find the cluster's SSH key "+anchor.Name, err)
	case key.Labels[formerTokenLabel] != "":
		return c.endAdoption(ctx, key.Labels[ownerLabel], false)
	case key.Labels[runLabel] != incomplete:
		return nil
	}
	labels := maps.Clone(key.Labels)
	labels[runLabel] = run
	for _, name := range declared {
		labels[besidePrefix+cluster.Digest(name)] = ""
	}
	return explain("label SSH key "+anchor.Name, c.sshKeys().relabel(ctx, key, labels))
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

// superseded reports whether a slot of the anchor is another's: a successor's, or
// that of the stack from which this one has only begun to adopt the cluster.
func (c *Client) superseded(ctx context.Context, anchor Ref, slot string) (bool, error) {
	key, err := c.sshKeys().find(ctx, anchor)
	if err != nil || key == nil {
		return false, explain("read SSH key "+anchor.Name, err)
	}
	present, former := key.Labels[slot], key.Labels[formerLabels[slot]]
	if former == anchor.Token && present != anchor.Token {
		return true, errors.New("another resource has begun to adopt the cluster " + anchor.Name + ", and has not finished. Finish its update, or destroy it, which gives the cluster back")
	}
	return present != "" && present != anchor.Token || former != "" && former != anchor.Token, nil
}
