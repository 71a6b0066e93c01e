// Package kube is the Kubernetes half of a simulated cluster. It runs one real
// kube-apiserver and kube-controller-manager, and imitates the scheduler and
// the kubelets. It knows nothing of machines: callers describe a Node to it.
package kube

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/process"
)

// Options are a server's fixed surroundings. Addresses are private "ip:port"s.
type Options struct {
	Dir                          string
	APIServer, ControllerManager string // the programs
	Address, EtcdAddress         string
	NodeGrace                    time.Duration
}

// Settings are the parts of a machine config that the real API server gets.
// Nothing else is passed on, since other flags could make it dial out. Lists
// are joined with commas, which keeps Settings comparable.
type Settings struct {
	Issuers, Audiences string
	ServiceAccountKey  string
	Secretbox, AESCBC  string
	ServiceCIDRs       string
	// AggregatorCA, in PEM, is published for the aggregated APIs.
	AggregatorCA string
}

// Server is a cluster's one API server. Clients reach it through a Front; it
// trusts only the simulator, by a CA and a token of its own.
type Server struct {
	options Options
	ca      *pki.Authority
	token   string
	// transport presents the front proxy's certificate.
	transport *http.Transport
}

// NewServer prepares a server. Run starts it.
func NewServer(options Options) (*Server, error) {
	since := time.Now().Add(-time.Hour)
	ca, err := pki.Throwaway(since)
	if err != nil {
		return nil, err
	}
	const lifetime = 365 * 24 * time.Hour

	host, _, _ := net.SplitHostPort(options.Address)
	cert, key, err := ca.IssuePEM(pki.Leaf{CommonName: "kube-apiserver", Hosts: []string{host}, NotBefore: since, Lifetime: lifetime})
	if err != nil {
		return nil, err
	}
	front, err := ca.Issue(pki.Leaf{CommonName: "front", NotBefore: since, Lifetime: lifetime})
	if err != nil {
		return nil, err
	}

	s := &Server{options: options, ca: ca, token: rand.Text(), transport: &http.Transport{
		ForceAttemptHTTP2: true, DisableCompression: true,
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS12, RootCAs: pki.Pool(string(ca.PEM())), Certificates: []tls.Certificate{front},
		},
	}}
	return s, s.write(map[string]string{
		"ca.crt": string(ca.PEM()), "server.crt": string(cert), "server.key": string(key),
		"tokens.csv":  s.token + ",simulator,simulator,system:masters\n",
		"kubeconfig":  fmt.Sprintf(kubeconfigTemplate, options.Address, s.path("ca.crt"), s.token),
		"egress.yaml": noEgress,
	})
}

// Run runs the API server until ctx ends or it crashes, and calls ready once it
// has passed its own readiness check.
func (s *Server) Run(ctx context.Context, settings Settings, ready func()) error {
	if err := s.write(map[string]string{
		"service-account.key": settings.ServiceAccountKey, "encryption.yaml": encryptionConfig(settings),
		"front-proxy-ca.crt": string(s.ca.PEM()) + settings.AggregatorCA,
	}); err != nil {
		return err
	}
	defer s.transport.CloseIdleConnections()

	exited := make(chan error, 1)
	go func() {
		exited <- process.Run(ctx, s.path("kube-apiserver.log"), s.options.APIServer, s.apiServerFlags(settings)...)
	}()

	for !s.isReady(ctx) {
		select {
		case err := <-exited:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
	ready()
	return <-exited
}

// RESTConfig is an administrator's direct access.
func (s *Server) RESTConfig() *rest.Config {
	return &rest.Config{
		Host: "https://" + s.options.Address, BearerToken: s.token, TLSClientConfig: rest.TLSClientConfig{CAData: s.ca.PEM()},
		QPS: -1, DisableCompression: true, WarningHandler: rest.NoWarnings{},
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}

func (s *Server) isReady(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+s.options.Address+"/readyz", nil)
	if err != nil {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (s *Server) path(name string) string { return filepath.Join(s.options.Dir, name) }

func (s *Server) write(files map[string]string) error {
	var errs []error
	for name, content := range files {
		errs = append(errs, os.WriteFile(s.path(name), []byte(content), 0o600))
	}
	return errors.Join(errs...)
}
