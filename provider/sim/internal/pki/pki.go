// Package pki issues the certificates that simulated machines present.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"

	pemx509 "github.com/siderolabs/crypto/x509"
)

// Authority is a CA with its key.
type Authority struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// Load parses a CA from a machine config.
func Load(ca *pemx509.PEMEncodedCertificateAndKey) (*Authority, error) {
	if ca == nil || len(ca.Key) == 0 {
		return nil, errors.New("the CA has no key")
	}
	cert, err := ca.GetCert()
	if err != nil {
		return nil, err
	}
	key, err := ca.GetKey()
	if err != nil {
		return nil, err
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("a %T cannot sign", key)
	}
	return &Authority{cert: cert, key: signer}, nil
}

// Throwaway makes a CA that nobody else trusts.
func Throwaway(now time.Time) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		NotBefore: now, NotAfter: now.AddDate(10, 0, 0), Subject: pkix.Name{CommonName: "throwaway"},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &Authority{cert: cert, key: key}, err
}

// PEM is the CA's certificate.
func (a *Authority) PEM() []byte { return encode("CERTIFICATE", a.cert.Raw) }

// Leaf describes a certificate. One with Hosts is a server's, any other a client's.
type Leaf struct {
	CommonName    string
	Organizations []string
	Hosts         []string // names and IP addresses
	NotBefore     time.Time
	Lifetime      time.Duration
}

// Issue signs a leaf for a new key of the CA's own family.
func (a *Authority) Issue(leaf Leaf) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: leaf.CommonName, Organization: leaf.Organizations},
		NotBefore: leaf.NotBefore, NotAfter: leaf.NotBefore.Add(leaf.Lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, host := range leaf.Hosts {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}

	key, err := a.newKey()
	if err != nil {
		return tls.Certificate{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// IssuePEM is Issue for a certificate that goes into a file.
func (a *Authority) IssuePEM(leaf Leaf) (cert, key []byte, err error) {
	issued, err := a.Issue(leaf)
	if err != nil {
		return nil, nil, err
	}
	pair, err := Encode(issued)
	return pair.Crt, pair.Key, err
}

// Encode gives an issued certificate and its key as PEM.
func Encode(issued tls.Certificate) (*pemx509.PEMEncodedCertificateAndKey, error) {
	der, err := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	return &pemx509.PEMEncodedCertificateAndKey{Crt: encode("CERTIFICATE", issued.Certificate[0]), Key: encode("PRIVATE KEY", der)}, err
}

func (a *Authority) newKey() (crypto.Signer, error) {
	if a.cert.PublicKeyAlgorithm == x509.Ed25519 {
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// Bundle joins an issuing CA's certificate and the further accepted ones.
func Bundle(issuing *pemx509.PEMEncodedCertificateAndKey, accepted []*pemx509.PEMEncodedCertificate) string {
	var bundle []byte
	if issuing != nil {
		bundle = append(bundle, issuing.Crt...)
	}
	for _, ca := range accepted {
		bundle = append(bundle, ca.Crt...)
	}
	return string(bundle)
}

// Pool trusts the certificates in a PEM bundle.
func Pool(bundle string) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(bundle))
	return pool
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
