package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/role"
)

// backdate lets a node whose clock is behind accept a new certificate.
const backdate = time.Hour

// The user and group of Kubernetes's administrator.
const (
	AdminUser  = "admin"
	AdminGroup = "system:masters"
)

// Client is a client certificate with its key and the CA to trust, all in PEM.
type Client struct {
	CA, Cert, Key []byte
	// Former is the same client under each CA that a rotation has yet to retire.
	Former []Client
}

// Under gives the client whose CA has signed a server's certificate, or else c. A
// server always accepts its own issuer, whichever pass of a rotation it is in.
func (c Client) Under(server *x509.Certificate) Client {
	for _, former := range c.Former {
		if issuer, err := parseCertificate(former.CA); err == nil && server.CheckSignatureFrom(issuer) == nil {
			return former
		}
	}
	return c
}

// Roots gives, in PEM, every CA that the client trusts.
func (c Client) Roots() []byte {
	roots := [][]byte{c.CA}
	for _, former := range c.Former {
		roots = append(roots, former.CA)
	}
	return bytes.Join(roots, []byte("\n"))
}

// TalosClient issues a certificate for the Talos API. An empty role means
// os:admin, and a zero lifetime a year.
func (s *Secrets) TalosClient(role string, now time.Time, lifetime time.Duration) (Client, error) {
	request, err := s.talosRequest("", role, lifetime)
	if err != nil {
		return Client{}, err
	}
	return request.issueUnder(s.lineage.talos, now)
}

// KubernetesClient issues a certificate for the Kubernetes API. With neither
// user nor groups it is the administrator's. A zero lifetime means a year.
func (s *Secrets) KubernetesClient(user string, groups []string, now time.Time, lifetime time.Duration) (Client, error) {
	return s.kubernetesRequest(user, groups, lifetime).issueUnder(s.lineage.kubernetes, now)
}

// EtcdClient issues a certificate for etcd's own API, where it may do anything.
func (s *Secrets) EtcdClient(now time.Time, lifetime time.Duration) (Client, error) {
	return request{ca: s.etcd, user: "talos-native", lifetime: lifetime, newKey: p256Key}.issue(now)
}

// ParseRole reads a role of the Talos API, with or without its "os:" prefix.
func ParseRole(text string) (string, error) {
	name := role.Prefix + strings.TrimPrefix(cmp.Or(strings.ToLower(strings.TrimSpace(text)), "admin"), role.Prefix)
	if !role.All.Includes(role.Role(name)) {
		return "", fmt.Errorf("%q is not a Talos role; use one of %s", text, strings.Join(role.All.Strings(), ", "))
	}
	return name, nil
}

// request is everything about a client certificate but the time.
type request struct {
	ca       *authority
	user     string
	groups   []string
	lifetime time.Duration
	newKey   func(seed []byte) (crypto.Signer, *pem.Block, error)
}

func (s *Secrets) talosRequest(user, roleName string, lifetime time.Duration) (request, error) {
	name, err := ParseRole(roleName)
	return request{ca: s.talos, user: user, groups: []string{name}, lifetime: cmp.Or(lifetime, year), newKey: ed25519Key}, err
}

func (s *Secrets) kubernetesRequest(user string, groups []string, lifetime time.Duration) request {
	if user == "" && len(groups) == 0 {
		groups = []string{AdminGroup}
	}
	groups = slices.Compact(slices.Sorted(slices.Values(groups)))
	return request{ca: s.kubernetes, user: cmp.Or(user, AdminUser), groups: groups, lifetime: cmp.Or(lifetime, year), newKey: p256Key}
}

// issueUnder also issues under each live CA before the request's own.
func (r request) issueUnder(cas succession[ca], now time.Time) (Client, error) {
	client, err := r.issue(now)
	if err != nil {
		return Client{}, err
	}
	for _, earlier := range cas.live[:len(cas.live)-1] {
		if r.ca, err = loadAuthority(r.ca.name, earlier.pair()); err != nil {
			return Client{}, fmt.Errorf("load an earlier CA: %w", err)
		}
		former, err := r.issue(now)
		if err != nil {
			return Client{}, err
		}
		client.Former = append(client.Former, former)
	}
	return client, nil
}

// issue is a pure function. The key and serial number are derived from the
// CA's key, which gives nothing away: whoever holds that can issue anything.
func (r request) issue(now time.Time) (Client, error) {
	if r.lifetime < time.Second {
		return Client{}, fmt.Errorf("a certificate cannot last %s; give a lifetime of a second or more", r.lifetime)
	}
	client, err := r.sign(now.Truncate(time.Second))
	if err != nil {
		return Client{}, fmt.Errorf("issue a client certificate from the %s CA: %w", r.ca.name, err)
	}
	return client, nil
}

func (r request) sign(start time.Time) (Client, error) {
	caKey, err := x509.MarshalPKCS8PrivateKey(r.ca.key)
	if err != nil {
		return Client{}, err
	}
	purpose := fmt.Sprintf("talos-native client %q %q %d %d", r.user, r.groups, start.Unix(), r.lifetime)
	derived, err := hkdf.Key(sha256.New, caKey, nil, purpose, 48)
	if err != nil {
		return Client{}, err
	}
	key, keyBlock, err := r.newKey(derived[:32])
	if err != nil {
		return Client{}, err
	}
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(derived[32:]),
		Subject:      pkix.Name{CommonName: r.user, Organization: r.groups},
		NotBefore:    start.Add(-backdate),
		NotAfter:     start.Add(r.lifetime),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		// Talos refuses a client certificate that has any other usage too.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	// With no source of randomness, ECDSA signs as RFC 6979 says. Ed25519 and
	// RSA PKCS #1 v1.5 signatures are deterministic anyway.
	der, err := x509.CreateCertificate(nil, template, r.ca.cert, key.Public(), r.ca.key)
	if err != nil {
		return Client{}, err
	}
	return Client{
		CA:   bytes.Clone(r.ca.pem),
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:  pem.EncodeToMemory(keyBlock),
	}, nil
}

func ed25519Key(seed []byte) (crypto.Signer, *pem.Block, error) {
	key := ed25519.NewKeyFromSeed(seed)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, &pem.Block{Type: "ED25519 PRIVATE KEY", Bytes: der}, err
}

// p256Key is for Kubernetes, some of whose clients cannot use Ed25519.
func p256Key(seed []byte) (crypto.Signer, *pem.Block, error) {
	scalar := bytes.Clone(seed)
	scalar[0] &= 0x7f // Keeps it below the order of the curve.
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, &pem.Block{Type: "EC PRIVATE KEY", Bytes: der}, err
}
