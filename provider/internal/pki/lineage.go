package pki

import (
	"bytes"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// succession is the values of one secret: the live ones, oldest first, and those before them.
type succession[T replaceable] struct{ retired, live []T }

// succeeding splits a list at the value that every node had when an update last succeeded.
func succeeding[T replaceable](settled T, list []T) succession[T] {
	if i := indexOf(list, settled.id()); i >= 0 {
		return succession[T]{retired: list[:i], live: append([]T{settled}, list[i+1:]...)}
	}
	return succession[T]{live: append([]T{settled}, list...)}
}

func (s succession[T]) ids() (ids cluster.Succession) {
	for _, value := range s.retired {
		ids.Retired = append(ids.Retired, value.id())
	}
	for _, value := range s.live {
		ids.Live = append(ids.Live, value.id())
	}
	return ids
}

// find gives the live value of an ID, or else the newest.
func (s succession[T]) find(id string) T {
	if i := indexOf(s.live, id); i >= 0 {
		return s.live[i]
	}
	return s.live[len(s.live)-1]
}

// lineage is what some Secrets have replaced.
type lineage struct {
	talos, kubernetes succession[ca]
	tokens            succession[tokens]
}

func (s *Secrets) lineageWith(r Rotations) lineage {
	return lineage{succeeding(caOf(s.bundle.Certs.OS), r.Talos), succeeding(caOf(s.bundle.Certs.K8s), r.Kubernetes), succeeding(s.tokens(), r.Tokens)}
}

// Follow gives the newest secrets of a cluster whose nodes all had these when an update
// last succeeded. Their clients also work under each CA from these on, and trust no
// earlier one: whoever holds its key could pose as a node, and be sent the new keys.
func (s *Secrets) Follow(r Rotations) (*Secrets, error) {
	if len(r.Talos)+len(r.Kubernetes)+len(r.Tokens) == 0 {
		return s, nil
	}
	follower := *s
	follower.lineage = s.lineageWith(r)
	newest, err := follower.At(cluster.Credentials{})
	if err != nil {
		return nil, err
	}
	newest.lineage = follower.lineage
	return newest, nil
}

// At gives secrets with the issuers and tokens that the credentials name, or else
// with the newest, and with no others.
func (s *Secrets) At(credentials cluster.Credentials) (*Secrets, error) {
	bundle := *s.bundle
	bundle.Certs, bundle.Secrets, bundle.TrustdInfo = new(*bundle.Certs), new(*bundle.Secrets), new(*bundle.TrustdInfo)
	bundle.Certs.OS, bundle.Certs.K8s = s.lineage.talos.find(credentials.Talos.Issuer).pair(), s.lineage.kubernetes.find(credentials.Kubernetes.Issuer).pair()
	pair := s.lineage.tokens.find(credentials.Tokens)
	bundle.TrustdInfo.Token, bundle.Secrets.BootstrapToken = pair.Machine, pair.Bootstrap
	return fromBundle(&bundle)
}

// Lineage names all that these secrets have replaced, and themselves.
func (s *Secrets) Lineage() cluster.Lineage {
	return cluster.Lineage{Talos: s.lineage.talos.ids(), Kubernetes: s.lineage.kubernetes.ids(), Tokens: s.lineage.tokens.ids()}
}

// Accepted gives, in PEM, the certificates of the live CAs that the credentials accept.
func (s *Secrets) Accepted(credentials cluster.Credentials) (talos, kubernetes [][]byte) {
	of := func(cas succession[ca], trust cluster.Trust) (certificates [][]byte) {
		for _, c := range cas.live {
			if id := c.id(); id != trust.Issuer && trust.Has(id) {
				certificates = append(certificates, []byte(c.Crt))
			}
		}
		return certificates
	}
	return of(s.lineage.talos, credentials.Talos), of(s.lineage.kubernetes, credentials.Kubernetes)
}

// FormerTokens gives the IDs, which are no secret, of the bootstrap tokens that are
// retired, and of those that a rotation is about to retire.
func (s *Secrets) FormerTokens() (retired, retiring []string) {
	idOf := func(t tokens) string {
		id, _, _ := strings.Cut(t.Bootstrap, ".")
		return id
	}
	live := s.lineage.tokens.live
	// A pair that was given may differ from another in its machine token alone.
	for _, t := range s.lineage.tokens.retired {
		if !slices.ContainsFunc(live, func(other tokens) bool { return idOf(other) == idOf(t) }) {
			retired = append(retired, idOf(t))
		}
	}
	for _, t := range live {
		if idOf(t) != idOf(s.tokens()) {
			retiring = append(retiring, idOf(t))
		}
	}
	return retired, retiring
}

// SameCluster reports whether both agree in all that no rotation replaces.
func (s *Secrets) SameCluster(other *Secrets) bool {
	a, b := s.bundle, other.bundle
	return *a.Cluster == *b.Cluster &&
		a.Secrets.SecretboxEncryptionSecret == b.Secrets.SecretboxEncryptionSecret && a.Secrets.AESCBCEncryptionSecret == b.Secrets.AESCBCEncryptionSecret &&
		bytes.Equal(s.serviceAccount, other.serviceAccount) && s.aggregator.cert.Equal(other.aggregator.cert) && s.etcd.cert.Equal(other.etcd.cert)
}
