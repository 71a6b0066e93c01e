package sim

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
	"github.com/siderolabs/talos/pkg/machinery/role"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/apid"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/pki"
)

const apidCertificateLifetime = 24 * time.Hour

// apidIdentity is what apid's certificate is made from.
type apidIdentity struct {
	roots string
	token string
	hosts string // separated by spaces; the first is the common name
}

// superviseCertificates keeps apid's TLS config in step with the machine's.
// Before 1.13, apid does not start until Talos is installed.
func (b *boot) superviseCertificates(ctx context.Context) {
	supervise(ctx, b.m.await, func() (apidIdentity, bool) {
		if b.config == nil || (!b.identified && (b.image.version.minor < 13 || b.sequence.name != sequenceInstall)) {
			return apidIdentity{}, false
		}
		hosts := slices.Concat([]string{b.fqdn(), b.m.hostname, "127.0.0.1"}, addressTexts(b.everHeld), b.config.Machine().Security().CertSANs())
		return apidIdentity{roots: b.config.talosRoots, token: b.config.Machine().Security().Token(), hosts: strings.Join(hosts, " ")}, true
	}, func(ctx context.Context, identity apidIdentity) {
		for b.renewCertificate(ctx, strings.Fields(identity.hosts)) && sleep(ctx, apidCertificateLifetime/2) {
			continue
		}
	})
}

// renewCertificate blocks a worker until some control plane's trustd signs, and
// apid keeps what it has meanwhile. A worker's apid trusts the CAs in trustd's
// reply, and not those of its own config.
func (b *boot) renewCertificate(ctx context.Context, hosts []string) bool {
	var (
		signer       *machineConfig
		controlPlane bool
	)
	if !b.m.await(ctx, func() bool {
		if controlPlane = b.controlPlane; controlPlane {
			signer = b.config
		} else if cp := b.trustd(); cp != nil {
			signer = cp.config
		}
		return signer != nil
	}) {
		return false
	}

	security := signer.Machine().Security()
	ca, err := pki.Load(security.IssuingCA())
	if err != nil {
		return false // no key in the config, so no apid
	}
	server, err := ca.Issue(b.leaf(hosts[0], hosts))
	if err != nil {
		return false
	}
	shown := &secrets.APICertsSpec{AcceptedCAs: issuerLast(security.IssuingCA(), security.AcceptedCAs())}
	if shown.Server, err = pki.Encode(server); err != nil {
		return false
	}

	config := b.serverTLS(server)
	config.ClientAuth, config.ClientCAs, config.VerifyConnection = tls.RequireAndVerifyClientCert, pki.Pool(signer.talosRoots), apid.OnlyClientAuth
	if controlPlane {
		leaf := b.leaf("apid", nil)
		leaf.Organizations = []string{string(role.Impersonator)}
		client, err := ca.Issue(leaf)
		if err == nil {
			shown.Client, err = pki.Encode(client)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &client, err }
	} else {
		shown.AcceptedCAs = []*x509.PEMEncodedCertificate{{Crt: []byte(pki.Bundle(nil, shown.AcceptedCAs))}}
	}

	b.update(func() { b.tls, b.apidSecrets = config, shown })
	return true
}

// maintenanceTLS asks for no client certificate, and has a CA that nobody knows.
func (b *boot) maintenanceTLS(hosts []string) (*tls.Config, error) {
	ca, err := pki.Throwaway(b.hardware.now())
	if err != nil {
		return nil, err
	}
	server, err := ca.Issue(b.leaf(constants.MaintenanceServiceCommonName, append(hosts, constants.MaintenanceServiceCommonName)))
	return b.serverTLS(server), err
}

func (b *boot) serverTLS(certificate tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, Certificates: []tls.Certificate{certificate}, Time: b.hardware.now,
	}
}

func (b *boot) leaf(commonName string, hosts []string) pki.Leaf {
	return pki.Leaf{CommonName: commonName, Hosts: hosts, NotBefore: b.hardware.now(), Lifetime: apidCertificateLifetime}
}
