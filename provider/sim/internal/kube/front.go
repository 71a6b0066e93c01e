package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"
)

const (
	userHeader  = "X-Remote-User"
	groupHeader = "X-Remote-Group"
)

// Front is one control plane's API port. It gives each control plane its own
// certificate, clock and downtime, though all share one API server.
type Front struct {
	Certificate tls.Certificate
	ClientCAs   *x509.CertPool
	Now         func() time.Time
	// Intercept surrounds each request.
	Intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

// Serve answers on the listener until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener, front Front) {
	quiet := log.New(io.Discard, "", 0)

	forward := &httputil.ReverseProxy{
		Transport: s.transport, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: s.options.Address})
			r.Out.Header.Del(userHeader)
			r.Out.Header.Del(groupHeader)
			if client := front.authenticate(r.In.TLS.PeerCertificates); client != nil {
				r.Out.Header.Set(userHeader, client.Subject.CommonName)
				r.Out.Header[groupHeader] = client.Subject.Organization
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "the API server is restarting", http.StatusServiceUnavailable)
		},
	}

	server := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { front.Intercept(w, r, forward) }),
		ErrorLog: quiet, ReadHeaderTimeout: time.Minute,
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert, Certificates: []tls.Certificate{front.Certificate},
		},
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.ServeTLS(listener, "", "")
}

// authenticate returns nil for a bad certificate, which like Kubernetes's own
// check leads to a 401 and not to a failed handshake.
func (f Front) authenticate(chain []*x509.Certificate) *x509.Certificate {
	if len(chain) == 0 {
		return nil
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{
		Roots: f.ClientCAs, CurrentTime: f.Now(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}); err != nil {
		return nil
	}
	return chain[0]
}
