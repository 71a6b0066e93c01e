// Package talos is the provider's client of the Talos API. It finds out who
// answers at an address, reads the machine, and makes single changing calls.
// It decides nothing.
package talos

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
)

// clockTolerance is how far a node's clock may be from ours. A node's server
// certificate starts at its own present.
const clockTolerance = time.Hour

// Connector opens connections for one cluster.
type Connector struct {
	// HealthOnly makes its clients read of a machine's Hardware only the version, and
	// of a worker no hostname or IPs. Health needs no more, and that spares half the calls.
	HealthOnly bool
	// Secrets are the program's, which are kept out of a node's words. So is every
	// value of the node's config, unless KnowsPatches says that Secrets covers all
	// the secret patches from which that can have been made.
	Secrets      redact.Secrets
	KnowsPatches bool
	// PowerCycle makes its clients reboot and upgrade through the firmware, not by kexec.
	PowerCycle bool

	dial        dial.Func
	roots       *x509.CertPool
	credentials pki.Client
	// loaded holds the certificate of the credentials and those of their Former, by their PEM.
	loaded map[string]*tls.Certificate
}

// NewConnector prepares to connect with a cluster's client credentials.
func NewConnector(dialer dial.Func, credentials pki.Client) (*Connector, error) {
	loaded := map[string]*tls.Certificate{}
	for _, client := range append([]pki.Client{credentials}, credentials.Former...) {
		certificate, err := tls.X509KeyPair(client.Cert, client.Key)
		if err != nil {
			return nil, fmt.Errorf("load the Talos client certificate: %w", err)
		}
		loaded[string(client.Cert)] = &certificate
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(credentials.Roots()) {
		return nil, errors.New("load the Talos CA: it holds no certificate")
	}
	return &Connector{dial: dialer, roots: roots, credentials: credentials, loaded: loaded}, nil
}

// ForeignError means that the server is neither blank nor of this cluster.
type ForeignError struct{ cluster.Stranger }

func (e *ForeignError) Error() string {
	return fmt.Sprintf("a machine of another cluster, whose certificate names it %q", e.Name)
}

// Connect opens one connection to a blank machine or to one of ours, and fails
// with a *ForeignError for any other. The client never reconnects, so whatever
// is learned through it holds for every later call on it.
func (c *Connector) Connect(ctx context.Context, address cluster.Address) (*Client, error) {
	raw, err := c.dial(ctx, "tcp", address.HostPort())
	if err != nil {
		return nil, err
	}
	var server identity
	var ours pki.Client
	config := &tls.Config{
		NextProtos: []string{"h2"},
		MinVersion: tls.VersionTLS12,
		// VerifyConnection does the verifying. It checks the chain but not the
		// name: any node can get a certificate for any name, so it is the machine
		// ID, read over this connection, that tells nodes apart.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) (err error) {
			server, err = c.identify(state.PeerCertificates)
			ours = c.credentials.Under(state.PeerCertificates[0])
			return err
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if server.presence != cluster.Ours {
				return &tls.Certificate{}, nil
			}
			return c.loaded[string(ours.Cert)], nil
		},
	}
	if net.ParseIP(address.Host) == nil {
		config.ServerName = address.Host
	}
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, err
	}
	return c.newClient(conn, address, server)
}

// Presence says who answers at an address, and asks that machine nothing.
func (c *Connector) Presence(ctx context.Context, address cluster.Address) cluster.Presence {
	client, err := c.Connect(ctx, address)
	switch {
	case errors.As(err, new(*ForeignError)):
		return cluster.Foreign
	case err != nil:
		return cluster.Silent
	}
	defer client.Close()
	return client.server.presence
}

type identity struct {
	presence            cluster.Presence
	certificate, issuer string
}

func (c *Connector) identify(chain []*x509.Certificate) (identity, error) {
	leaf := chain[0]
	sum := sha256.Sum256(leaf.Raw)
	server := identity{presence: cluster.Ours, certificate: hex.EncodeToString(sum[:])}

	// The chain is judged at a moment when the leaf is valid, so that a wrong
	// clock is reported as such and not as another cluster.
	now := time.Now()
	moment := now
	if now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		moment = leaf.NotBefore
	}
	chains, err := leaf.Verify(x509.VerifyOptions{Roots: c.roots, CurrentTime: moment})
	if err == nil {
		server.issuer = cluster.CAID(chains[0][len(chains[0])-1].Raw)
	}
	var invalid x509.CertificateInvalidError
	expired := errors.As(err, &invalid) && invalid.Reason == x509.Expired
	switch {
	case err != nil && leaf.Subject.CommonName == constants.MaintenanceServiceCommonName:
		server.presence = cluster.Blank
	case err != nil && !expired:
		return identity{}, &ForeignError{cluster.Stranger{Name: strings.ToValidUTF8(leaf.Subject.CommonName, "?"), Cluster: strings.Join(leaf.Issuer.OrganizationalUnit, " ")}}
	case expired || now.Add(clockTolerance).Before(leaf.NotBefore) || now.Add(-clockTolerance).After(leaf.NotAfter):
		return identity{}, fmt.Errorf("its certificate, issued at %s by its own clock, or the cluster's CA is not valid now; check both clocks",
			leaf.NotBefore.UTC().Format(time.RFC3339))
	}
	return server, nil
}

// ErrNotSameMachine means that another machine answered than the one observed.
var ErrNotSameMachine = errors.New("another machine answers there now")

// Reconnect opens a connection to a machine that was observed, by the same
// route, and proves that the same machine still answers. Every write starts here.
func (c *Connector) Reconnect(ctx context.Context, machine *cluster.Machine) (*Client, error) {
	address := machine.Address
	if !machine.Via.IsZero() {
		address = machine.Via
	}
	client, err := c.Connect(ctx, address)
	if err != nil {
		return nil, err
	}
	if !machine.Via.IsZero() {
		client = client.Through(machine.Peer)
	}
	if err := client.prove(ctx, machine); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func (c *Client) prove(ctx context.Context, machine *cluster.Machine) error {
	if c.server.presence != machine.Presence {
		return ErrNotSameMachine
	}
	if machine.Presence == cluster.Blank {
		if c.server.certificate != machine.Certificate {
			return ErrNotSameMachine
		}
		return nil
	}
	id, err := c.machineID(ctx)
	if err == nil && id != machine.ID {
		return ErrNotSameMachine
	}
	return err
}
