package pki

import (
	"bytes"
	"slices"
	"time"
)

// renewAfter is the age at which a third of a certificate's life is left.
func (r request) renewAfter() time.Duration { return r.lifetime - r.lifetime/3 }

// renew returns the old certificate for as long as it answers the request. Its
// successor does not depend on the moment, so a preview knows the update's bytes.
func (r request) renew(old Client, now time.Time) (Client, error) {
	switch {
	case len(old.Cert) == 0:
		return r.issue(now)
	case r.answeredBy(old, now):
		return old, nil
	}
	return r.issueStable(now)
}

func (r request) answeredBy(client Client, now time.Time) bool {
	cert, _, err := parsePair(client.Cert, client.Key)
	if err != nil || cert.CheckSignatureFrom(r.ca.cert) != nil {
		return false
	}
	if trusted, err := parseCertificate(client.CA); err != nil || !bytes.Equal(trusted.Raw, r.ca.cert.Raw) {
		return false
	}
	start := cert.NotBefore.Add(backdate)
	return cert.Subject.CommonName == r.user &&
		slices.Equal(slices.Sorted(slices.Values(cert.Subject.Organization)), r.groups) &&
		cert.NotAfter.Sub(start) == r.lifetime.Truncate(time.Second) &&
		!now.Before(cert.NotBefore) && now.Before(start.Add(r.renewAfter()))
}

// issueStable needs no old certificate to give the same one again. It cuts
// time into periods, counted from the making of the CA, and issues as of the
// start of the current one. So at least a third of the lifetime is left.
func (r request) issueStable(now time.Time) (Client, error) {
	start := r.ca.cert.NotBefore.Add(caBackdate)
	if period := r.renewAfter(); period > 0 {
		into := now.Sub(start) % period
		if into < 0 {
			into += period
		}
		start = now.Add(-into)
	}
	return r.issue(start)
}
