// Package pki owns a cluster's secrets and the client credentials that are
// issued from them. It does no I/O, and callers supply the time.
package pki

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const (
	year = 365 * 24 * time.Hour
	// caBackdate covers a hardware clock that was set to local time.
	caBackdate = 24 * time.Hour
)

// Secrets are a cluster's CAs, keys and tokens. They never change once made: a
// rotation gives other Secrets.
type Secrets struct {
	bundle *secrets.Bundle
	text   string

	talos, kubernetes, aggregator, etcd *authority
	// serviceAccount is the public key, in DER.
	serviceAccount []byte

	lineage lineage
}

// Generate makes the secrets of a new cluster. A zero contract means the newest.
func Generate(contract cluster.Version, now time.Time) (*Secrets, error) {
	if contract.IsZero() {
		contract = cluster.NewestContract
	}
	bundle, err := secrets.NewBundle(secrets.NewFixedClock(now.Add(-caBackdate)), &config.VersionContract{Major: contract.Major, Minor: contract.Minor})
	if err != nil {
		return nil, fmt.Errorf("generate the cluster's secrets: %w", err)
	}
	return fromBundle(bundle)
}

var placeholder = sync.OnceValue(func() *Secrets {
	// Talos 1.6 is the last contract with an ECDSA service account key. The RSA
	// key of later ones would add seconds to every preview.
	made, err := Generate(cluster.Version{Major: 1, Minor: 6}, time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC))
	if err != nil {
		panic(err)
	}
	return made
})

// Placeholder stands in for secrets that a preview does not know yet. It is
// the same throughout a process, and random, so nobody else holds its keys.
func Placeholder() *Secrets { return placeholder() }

func fromBundle(bundle *secrets.Bundle) (*Secrets, error) {
	s := &Secrets{bundle: bundle}
	if err := s.load(); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(bundle)
	if err != nil {
		return nil, fmt.Errorf("encode the cluster's secrets: %w", err)
	}
	s.text, s.lineage = string(text), s.lineageWith(Rotations{})
	return s, nil
}

// Bundle is the secrets as Talos's config generator takes them. It is shared,
// so the caller must not change it.
func (s *Secrets) Bundle() *secrets.Bundle { return s.bundle }

// YAML is the secrets in the form of talosctl's secrets.yaml.
func (s *Secrets) YAML() string { return s.text }

// String keeps the secrets out of a message that prints them by mistake.
func (s *Secrets) String() string { return "the secrets of cluster " + s.ClusterID() }

// ClusterID identifies the cluster and is safe to show. It is a hash of
// Talos's own cluster ID, which would open the cluster's discovery records.
func (s *Secrets) ClusterID() string {
	sum := sha256.Sum256([]byte(s.bundle.Cluster.ID))
	return hex.EncodeToString(sum[:16])
}

// Equal reports whether both hold the same secrets, however they were written.
func (s *Secrets) Equal(other *Secrets) bool {
	if s == nil || other == nil {
		return s == other
	}
	return slices.Equal(s.meaning(), other.meaning())
}

// meaning leaves out the CAs' keys, since each was matched with its certificate.
func (s *Secrets) meaning() []string {
	b := s.bundle
	parts := []string{
		b.Cluster.ID, b.Cluster.Secret, b.TrustdInfo.Token, b.Secrets.BootstrapToken,
		b.Secrets.SecretboxEncryptionSecret, b.Secrets.AESCBCEncryptionSecret, string(s.serviceAccount),
	}
	for _, ca := range s.authorities() {
		parts = append(parts, string(ca.cert.Raw))
	}
	return parts
}

func (s *Secrets) authorities() []*authority {
	return []*authority{s.talos, s.kubernetes, s.aggregator, s.etcd}
}

// ExpiryWarnings names each CA that has expired or will within a year.
func (s *Secrets) ExpiryWarnings(now time.Time) []string {
	var warnings []string
	for _, ca := range s.authorities() {
		date := ca.cert.NotAfter.UTC().Format(time.DateOnly)
		switch left := ca.cert.NotAfter.Sub(now); {
		case left <= 0:
			warnings = append(warnings, fmt.Sprintf("the %s CA expired on %s, so its certificates are no longer accepted; move to a cluster with new secrets", ca.name, date))
		case left <= year:
			warnings = append(warnings, fmt.Sprintf("the %s CA expires on %s, and its certificates stop working then; plan the move to a new CA before that day", ca.name, date))
		}
	}
	return warnings
}
