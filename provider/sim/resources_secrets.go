package sim

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
)

// listSecrets publishes the roots, from which `talosctl rotate-ca` learns the present CAs.
func (b *boot) listSecrets(list *resourceList) {
	if b.config == nil {
		return
	}
	security, cluster := b.config.Machine().Security(), b.config.Cluster()

	root := secrets.OSRootSpec{
		IssuingCA: ifItCanSign(security.IssuingCA()), AcceptedCAs: issuerLast(security.IssuingCA(), security.AcceptedCAs()), Token: security.Token(),
	}
	for _, name := range security.CertSANs() {
		if address, err := netip.ParseAddr(name); err == nil {
			root.CertSANIPs = append(root.CertSANIPs, address)
		} else {
			root.CertSANDNSNames = append(root.CertSANDNSNames, name)
		}
	}
	add(list, secrets.NewOSRoot(secrets.OSRootID), root)
	if b.apidSecrets != nil {
		add(list, secrets.NewAPI(), *b.apidSecrets)
	}
	if !b.controlPlane {
		return
	}

	local := fmt.Sprint("localhost:", cluster.LocalAPIServerPort())
	if prism := b.config.Machine().Features().KubePrism(); prism.Enabled() {
		local = fmt.Sprint("127.0.0.1:", prism.Port())
	}
	add(list, secrets.NewKubernetesRoot(secrets.KubernetesRootID), secrets.KubernetesRootSpec{
		Name: cluster.Name(), Endpoint: cluster.Endpoint(), LocalEndpoint: &url.URL{Scheme: "https", Host: local},
		CertSANs: cluster.CertSANs(), DNSDomain: cluster.Network().DNSDomain(),
		IssuingCA: ifItCanSign(cluster.IssuingCA()), AcceptedCAs: issuerLast(cluster.IssuingCA(), cluster.AcceptedCAs()),
		ServiceAccount: cluster.ServiceAccount(), AggregatorCA: cluster.AggregatorCA(),
		AESCBCEncryptionSecret: cluster.AESCBCEncryptionSecret(), SecretboxEncryptionSecret: cluster.SecretboxEncryptionSecret(),
		BootstrapTokenID: cluster.Token().ID(), BootstrapTokenSecret: cluster.Token().Secret(),
	})
	add(list, secrets.NewEtcdRoot(secrets.EtcdRootID), secrets.EtcdRootSpec{EtcdCA: cluster.Etcd().CA()})
}

func ifItCanSign(ca *x509.PEMEncodedCertificateAndKey) *x509.PEMEncodedCertificateAndKey {
	if ca == nil || len(ca.Key) == 0 {
		return nil
	}
	return ca
}

// issuerLast is all that is trusted, in the order of Talos's resources and kubeconfigs.
func issuerLast(issuing *x509.PEMEncodedCertificateAndKey, accepted []*x509.PEMEncodedCertificate) []*x509.PEMEncodedCertificate {
	if issuing == nil {
		return accepted
	}
	return append(slices.Clip(accepted), &x509.PEMEncodedCertificate{Crt: issuing.Crt})
}
