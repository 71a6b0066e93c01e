package talos

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// certificate makes a server's, valid for a day. With no CA it is self-signed.
func certificate(t *testing.T, name string, from time.Time, ca *tls.Certificate) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: from, NotAfter: from.Add(24 * time.Hour)}
	if ca == nil {
		ca = &tls.Certificate{Leaf: leaf, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, public, ca.PrivateKey)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

// peer is what answers a Connector, whatever the address.
type peer struct {
	certificate tls.Certificate
	// shown gets the number of certificates that the client showed in each handshake.
	shown chan int
}

// newPeer also gives the cluster's CA.
func newPeer(t *testing.T) (*peer, *Connector, *tls.Certificate) {
	// The service account key of an old contract is quick to make.
	secrets, err := pki.Generate(cluster.Version{Major: 1, Minor: 6}, time.Now().Add(-100*time.Hour))
	require.NoError(t, err)
	ca, err := tls.X509KeyPair(secrets.Bundle().Certs.OS.Crt, secrets.Bundle().Certs.OS.Key)
	require.NoError(t, err)
	credentials, err := secrets.TalosClient("os:admin", time.Now(), time.Hour)
	require.NoError(t, err)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &peer{shown: make(chan int, 8)}
	connector, err := NewConnector(func(ctx context.Context, network, _ string) (net.Conn, error) {
		config := &tls.Config{Certificates: []tls.Certificate{p.certificate}, ClientAuth: tls.RequestClientCert}
		go func() {
			if conn, err := listener.Accept(); err == nil {
				server := tls.Server(conn, config)
				defer server.Close()
				_ = server.Handshake() // A client that breaks it off has shown nothing.
				p.shown <- len(server.ConnectionState().PeerCertificates)
			}
		}()
		return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
	}, credentials)
	require.NoError(t, err)
	return p, connector, &ca
}

var address = cluster.Address{Host: "127.0.0.1"}

func TestOnlyAMachineOfTheClusterIsShownTheClientCertificate(t *testing.T) {
	p, connector, ca := newPeer(t)
	now := time.Now()
	for name, c := range map[string]struct {
		certificate tls.Certificate
		presence    cluster.Presence
		shown       int
		refusal     string
	}{
		"ours":                   {certificate: certificate(t, "cp-1", now, ca), presence: cluster.Ours, shown: 1},
		"ours, a little ahead":   {certificate: certificate(t, "cp-1", now.Add(30*time.Minute), ca), presence: cluster.Ours, shown: 1},
		"ours, hours ahead":      {certificate: certificate(t, "cp-1", now.Add(2*time.Hour), ca), refusal: "check both clocks"},
		"ours, expired long ago": {certificate: certificate(t, "cp-1", now.Add(-48*time.Hour), ca), refusal: "check both clocks"},
		"blank":                  {certificate: certificate(t, constants.MaintenanceServiceCommonName, now, nil), presence: cluster.Blank},
		"of another cluster":     {certificate: certificate(t, "cp-1", now, nil), refusal: `a machine of another cluster, whose certificate names it "cp-1"`},
	} {
		p.certificate = c.certificate
		client, err := connector.Connect(t.Context(), address)
		require.Equal(t, c.shown, <-p.shown, name)
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal, name)
			continue
		}
		require.NoError(t, err, name)
		require.Equal(t, c.presence, client.server.presence, name)
		client.Close()
	}
}

func TestAWriteReachesOnlyTheBlankMachineThatWasObserved(t *testing.T) {
	p, connector, ca := newPeer(t)
	blank := func() tls.Certificate { return certificate(t, constants.MaintenanceServiceCommonName, time.Now(), nil) }
	p.certificate = blank()
	client, err := connector.Connect(t.Context(), address)
	require.NoError(t, err)
	client.Close()
	observed := &cluster.Machine{Address: address, Presence: cluster.Blank, Certificate: client.server.certificate}

	client, err = connector.Reconnect(t.Context(), observed)
	require.NoError(t, err)
	client.Close()

	for _, p.certificate = range []tls.Certificate{blank(), certificate(t, "cp-1", time.Now(), ca)} {
		_, err = connector.Reconnect(t.Context(), observed)
		require.ErrorIs(t, err, ErrNotSameMachine)
	}
}
