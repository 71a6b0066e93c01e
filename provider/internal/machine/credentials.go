package machine

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/role"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// CheckAccess refuses credentials that a machine with the config would turn
// away. A blank machine takes any config, and would then be out of reach.
func CheckAccess(client pki.Client, config *cluster.Config) error {
	block, _ := pem.Decode(client.Cert)
	if block == nil {
		return errors.New("it holds no client certificate")
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return fmt.Errorf("read its client certificate: %w", err)
	}
	if !slices.Contains(certificate.Subject.Organization, string(role.Admin)) {
		return fmt.Errorf("its role is not %s, which applying a config and reading it back need; issue one with that role", role.Admin)
	}

	main, err := render.MainDocument(config.Data)
	if err != nil {
		return fmt.Errorf("read machineConfig: %w", err)
	}
	loaded, err := configloader.NewFromBytes(main)
	if err != nil {
		// The parser's message may quote the config.
		return errors.New("it cannot be compared with machineConfig, which Talos's library cannot load")
	}
	roots := x509.NewCertPool()
	if ca := loaded.Machine().Security().IssuingCA(); ca != nil {
		roots.AppendCertsFromPEM(ca.Crt)
	}
	for _, ca := range loaded.Machine().Security().AcceptedCAs() {
		roots.AppendCertsFromPEM(ca.Crt)
	}
	_, err = certificate.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	var invalid x509.CertificateInvalidError
	switch {
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return errors.New("its certificate is not valid now; issue a new one with getClientConfig")
	case err != nil:
		return errors.New("it is for another cluster than machineConfig, so the machine would be out of reach once configured; make both from the same secrets")
	}
	return nil
}
