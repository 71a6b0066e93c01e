package render

import (
	"encoding/base64"
	"slices"

	"github.com/siderolabs/crypto/x509"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// settleCredentials takes a config back from the newest CAs and tokens to those of
// a pass of their rotation. It follows the patches, so that these are judged alike
// in every pass, and none can take out a CA that the node still needs.
func (g generator) settleCredentials(d *draft) error {
	if g.Credentials == (cluster.Credentials{}) || g.Credentials == g.secrets.Lineage().Newest() {
		return nil
	}
	secrets, err := g.secrets.At(g.Credentials)
	if err != nil {
		return err
	}
	issuer := func(pair *x509.PEMEncodedCertificateAndKey) *x509.PEMEncodedCertificateAndKey {
		if g.isControlPlane() {
			return pair
		}
		return &x509.PEMEncodedCertificateAndKey{Crt: pair.Crt}
	}
	m, c, bundle := d.main.MachineConfig, d.main.ClusterConfig, secrets.Bundle()
	m.MachineCA, m.MachineToken = issuer(bundle.Certs.OS), bundle.TrustdInfo.Token
	c.ClusterCA, c.BootstrapToken = issuer(bundle.Certs.K8s), bundle.Secrets.BootstrapToken
	talos, kubernetes := g.secrets.Accepted(g.Credentials)
	m.MachineAcceptedCAs, c.ClusterAcceptedCAs = accept(m.MachineAcceptedCAs, talos), accept(c.ClusterAcceptedCAs, kubernetes)
	return nil
}

// accept adds the certificates that no patch has listed.
func accept(listed []*x509.PEMEncodedCertificate, certificates [][]byte) []*x509.PEMEncodedCertificate {
	for _, certificate := range certificates {
		if !slices.ContainsFunc(listed, func(ca *x509.PEMEncodedCertificate) bool { return pki.CAID(orZero(ca).Crt) == pki.CAID(certificate) }) {
			listed = append(listed, &x509.PEMEncodedCertificate{Crt: certificate})
		}
	}
	return listed
}

func credentialsOf(t tree) cluster.Credentials {
	credentials := cluster.Credentials{Talos: trustOf(t, "machine"), Kubernetes: trustOf(t, "cluster")}
	if machine, bootstrap := t.text("machine", "token"), t.text("cluster", "token"); machine != "" && bootstrap != "" {
		credentials.Tokens = cluster.TokensID(machine, bootstrap)
	}
	return credentials
}

func trustOf(t tree, section string) cluster.Trust {
	idOf := func(value any) string {
		ca, _ := value.(tree)
		// What is not base64 holds no certificate.
		certificate, _ := base64.StdEncoding.DecodeString(ca.text("crt"))
		return pki.CAID(certificate)
	}
	var accepted []string
	items, _ := t.at(section, "acceptedCAs").([]any)
	for _, item := range items {
		accepted = append(accepted, idOf(item))
	}
	return cluster.NewTrust(idOf(t.at(section, "ca")), accepted...)
}
