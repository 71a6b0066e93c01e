package pki

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	talosx509 "github.com/siderolabs/crypto/x509"
)

// authority is a CA whose key is known to match its certificate.
type authority struct {
	name string
	pem  []byte
	cert *x509.Certificate
	key  crypto.Signer
}

// bootstrapToken is the form that Kubernetes demands.
var bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// load checks the bundle and parses its keys. Machinery's own check is not
// used: it does not match keys with certificates, and it refuses a cluster
// that has both kinds of encryption key, as one that moved to secretbox does.
func (s *Secrets) load() error {
	if missing := s.missing(); len(missing) > 0 {
		return fmt.Errorf("the secrets lack %s; the text may be cut short, so pass the whole secrets.yaml", strings.Join(missing, ", "))
	}
	var faults []string
	if !bootstrapToken.MatchString(s.bundle.Secrets.BootstrapToken) {
		faults = append(faults, "secrets.bootstraptoken is not 6 and 16 lower-case letters or digits joined by a dot")
	}
	if key := s.bundle.Secrets.SecretboxEncryptionSecret; key != "" {
		if raw, err := base64.StdEncoding.DecodeString(key); err != nil || len(raw) != 32 {
			faults = append(faults, "secrets.secretboxencryptionsecret is not 32 bytes in base64")
		}
	}
	load := func(name, field string, pair *talosx509.PEMEncodedCertificateAndKey) *authority {
		ca, err := loadAuthority(name, pair)
		if err != nil {
			faults = append(faults, fmt.Sprintf("in %s, the %s CA, %v", field, name, err))
		}
		return ca
	}
	certs := s.bundle.Certs
	s.talos = load("Talos", "certs.os", certs.OS)
	s.kubernetes = load("Kubernetes", "certs.k8s", certs.K8s)
	s.aggregator = load("aggregator", "certs.k8saggregator", certs.K8sAggregator)
	s.etcd = load("etcd", "certs.etcd", certs.Etcd)

	key, err := parseKey(certs.K8sServiceAccount.Key)
	if err == nil {
		s.serviceAccount, err = x509.MarshalPKIXPublicKey(key.Public())
	}
	if err != nil {
		faults = append(faults, fmt.Sprintf("in certs.k8sserviceaccount, %v", err))
	}
	if len(faults) > 0 {
		return fmt.Errorf("the secrets are damaged: %s; pass the file as it was generated", strings.Join(faults, "; "))
	}
	return nil
}

func (s *Secrets) missing() []string {
	var missing []string
	need := func(field string, present bool) {
		if !present {
			missing = append(missing, field)
		}
	}
	b := s.bundle
	need("cluster.id", b.Cluster != nil && b.Cluster.ID != "")
	need("cluster.secret", b.Cluster != nil && b.Cluster.Secret != "")
	need("secrets.bootstraptoken", b.Secrets != nil && b.Secrets.BootstrapToken != "")
	need("secrets.secretboxencryptionsecret", b.Secrets != nil && b.Secrets.SecretboxEncryptionSecret+b.Secrets.AESCBCEncryptionSecret != "")
	need("trustdinfo.token", b.TrustdInfo != nil && b.TrustdInfo.Token != "")
	if need("certs", b.Certs != nil); b.Certs != nil {
		need("certs.etcd", b.Certs.Etcd != nil)
		need("certs.k8s", b.Certs.K8s != nil)
		need("certs.k8saggregator", b.Certs.K8sAggregator != nil)
		need("certs.k8sserviceaccount", b.Certs.K8sServiceAccount != nil)
		need("certs.os", b.Certs.OS != nil)
	}
	return missing
}

func loadAuthority(name string, pair *talosx509.PEMEncodedCertificateAndKey) (*authority, error) {
	cert, key, err := parsePair(pair.Crt, pair.Key)
	if err != nil {
		return nil, err
	}
	if !cert.IsCA {
		return nil, errors.New("the certificate is not a CA's")
	}
	return &authority{name: name, pem: pair.Crt, cert: cert, key: key}, nil
}

func parsePair(certPEM, keyPEM []byte) (*x509.Certificate, crypto.Signer, error) {
	cert, err := parseCertificate(certPEM)
	if err != nil {
		return nil, nil, err
	}
	key, err := parseKey(keyPEM)
	if err != nil {
		return nil, nil, err
	}
	if public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool }); !ok || !public.Equal(cert.PublicKey) {
		return nil, nil, errors.New("the key does not match the certificate")
	}
	return cert, key, nil
}

func parseCertificate(data []byte) (*x509.Certificate, error) {
	if block, _ := pem.Decode(data); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			return cert, nil
		}
	}
	return nil, errors.New("the certificate is missing or cannot be read")
}

// parseKey goes by content, since Talos gives Ed25519 keys a PEM type of its own.
func parseKey(data []byte) (crypto.Signer, error) {
	if block, _ := pem.Decode(data); block != nil {
		if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
			if signer, ok := key.(crypto.Signer); ok {
				return signer, nil
			}
		}
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("the key is missing or cannot be read")
}
