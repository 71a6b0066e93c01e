package cluster

import (
	"slices"
	"strings"
)

// Credentials says which of a cluster's CAs and tokens a config holds. It names
// each by a digest, so it is safe to store. A part that is empty is not known.
type Credentials struct {
	Talos      Trust `json:"talos,omitzero"`
	Kubernetes Trust `json:"kubernetes,omitzero"`
	// Tokens stands for machine.token and cluster.token, which are replaced together.
	Tokens string `json:"tokens,omitempty"`
}

// Trust is a config's CAs for one API.
type Trust struct {
	// Issuer is the CA in the field ca.
	Issuer string `json:"issuer,omitempty"`
	// Accepted holds the others that it trusts, sorted, with spaces between them.
	Accepted string `json:"accepted,omitempty"`
}

// NewTrust puts a Trust into the one form in which equal meanings are equal values.
func NewTrust(issuer string, accepted ...string) Trust {
	others := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(accepted))), func(ca string) bool { return ca == issuer || ca == "" })
	return Trust{Issuer: issuer, Accepted: strings.Join(others, " ")}
}

// All lists every CA that is trusted.
func (t Trust) All() []string { return append(strings.Fields(t.Accepted), t.Issuer) }

// Has reports whether a CA is trusted.
func (t Trust) Has(ca string) bool { return slices.Contains(t.All(), ca) }

// Accepting also trusts a CA.
func (t Trust) Accepting(ca string) Trust { return NewTrust(t.Issuer, append(t.All(), ca)...) }

// Issuing makes a CA the issuer, and still trusts the others.
func (t Trust) Issuing(ca string) Trust { return NewTrust(ca, t.All()...) }

// CAID names a CA by its certificate, in DER.
func CAID(certificate []byte) string { return Digest(string(certificate)) }

// TokensID names a pair of tokens. They are random and long, so it gives nothing away.
func TokensID(machine, bootstrap string) string { return Digest(machine, bootstrap) }

// Lineage is all that a cluster has had of what can be rotated. It is zero where
// the secrets are not known, and nothing is then rotated or recognised.
type Lineage struct{ Talos, Kubernetes, Tokens Succession }

// Succession is the values of one secret, oldest first.
type Succession struct {
	// Retired are those that were out of use when an update last succeeded.
	Retired []string
	// Live begins with the one that every node had then, and ends with the one that all should have.
	Live []string
}

// Rotating reports whether the nodes have yet to be seen to have only the newest value.
func (s Succession) Rotating() bool { return len(s.Live) > 1 }

// Knows reports whether the cluster has ever had a value.
func (s Succession) Knows(id string) bool {
	return slices.Contains(s.Live, id) || slices.Contains(s.Retired, id)
}

// Rotating reports whether any of the three is.
func (l Lineage) Rotating() bool {
	return l.Talos.Rotating() || l.Kubernetes.Rotating() || l.Tokens.Rotating()
}

// Settled is what every node had when an update last succeeded.
func (l Lineage) Settled() Credentials { return l.pick(func([]string) int { return 0 }) }

// Newest is what every node should have.
func (l Lineage) Newest() Credentials {
	return l.pick(func(live []string) int { return len(live) - 1 })
}

func (l Lineage) pick(index func(live []string) int) Credentials {
	if len(l.Talos.Live) == 0 {
		return Credentials{}
	}
	of := func(s Succession) string { return s.Live[index(s.Live)] }
	return Credentials{Talos: Trust{Issuer: of(l.Talos)}, Kubernetes: Trust{Issuer: of(l.Kubernetes)}, Tokens: of(l.Tokens)}
}

// Stranger is what the certificate of a Foreign machine says. Nobody vouches for it,
// so it may stop a step or word a message, and never cause one.
type Stranger struct {
	Name string
	// Cluster is the ID of the cluster for which this provider made its CA in a rotation, if it did.
	Cluster string
}
