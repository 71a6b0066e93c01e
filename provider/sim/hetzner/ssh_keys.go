package hetzner

import (
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh"
)

type sshKey struct {
	base

	text string
	key  ssh.PublicKey
}

func (k *sshKey) fingerprint() string { return ssh.FingerprintLegacyMD5(k.key) }

func (k *sshKey) view(*Cloud) any {
	return schema.SSHKey{ID: k.id, Name: k.name, Labels: k.labels, Created: k.created, PublicKey: k.text, Fingerprint: k.fingerprint()}
}

func (c *Cloud) routeSSHKeys() {
	c.sshKeys.route(c, "ssh_key", func(r *call, k *sshKey) bool { return r.asksFor("fingerprint", k.fingerprint()) })
	c.sshKeys.routeUpdate(c, nil)
	c.sshKeys.routeDelete(c, func(k *sshKey) (reply, error) {
		c.sshKeys.remove(k)
		return nil, nil
	})

	c.handle("POST /ssh_keys", withBody(func(body schema.SSHKeyCreateRequest) (reply, error) {
		meta, err := c.sshKeys.draft(c, body.Name, body.Labels, "")
		if err != nil {
			return nil, err
		}
		k := &sshKey{base: meta, text: body.PublicKey}
		if k.key, _, _, _, err = ssh.ParseAuthorizedKey([]byte(body.PublicKey)); err != nil {
			return nil, invalid("public_key", "is not a valid SSH key")
		}
		if slices.ContainsFunc(c.sshKeys.rows, func(other *sshKey) bool { return other.fingerprint() == k.fingerprint() }) {
			return nil, notUnique("public_key", "SSH key with the same fingerprint already exists")
		}
		c.sshKeys.add(k)
		return reply{"ssh_key": k.view(c)}, nil
	}))
}

func (c *Cloud) publicKeys(ids []int64) ([]ssh.PublicKey, error) {
	var keys []ssh.PublicKey
	for _, id := range ids {
		k, err := c.sshKeys.get(id)
		if err != nil {
			return nil, invalid("ssh_keys", "SSH key %d not found", id)
		}
		keys = append(keys, k.key)
	}
	return keys, nil
}
