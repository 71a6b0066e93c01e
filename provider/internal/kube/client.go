// Package kube is the provider's client of the Kubernetes API. It reads what
// health needs, and makes single changes to Nodes and manifests. It decides nothing.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// requestTimeout ends a call on a connection that has gone silent, as happens
// when a virtual IP moves.
const requestTimeout = 20 * time.Second

// Server is a place where the Kubernetes API may answer.
type Server struct {
	URL string
	// Direct is set for a control plane's own address, which its certificate
	// need not list.
	Direct bool
}

// Client talks to one Server.
type Client struct {
	config    *rest.Config
	http      *http.Client
	transport *http.Transport
	api       kubernetes.Interface
	// serverTime is the Date of the latest reply, in Unix seconds.
	serverTime atomic.Int64
}

// serverNow is the API server's clock at its latest reply, in whole seconds.
func (c *Client) serverNow() time.Time { return time.Unix(c.serverTime.Load(), 0) }

// New prepares a client. It opens no connection.
func New(dialer dial.Func, credentials pki.Client, server Server) (*Client, error) {
	config := &rest.Config{
		Host:            server.URL,
		TLSClientConfig: rest.TLSClientConfig{CAData: credentials.Roots(), CertData: credentials.Cert, KeyData: credentials.Key},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if server.Direct {
		config.ServerName = "kubernetes"
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, fmt.Errorf("load the Kubernetes credentials: %w", err)
	}
	// This transport speaks HTTP/1.1 only, where a request that times out takes
	// its connection with it. HTTP/2 would keep using the dead one.
	client := &Client{config: config, transport: &http.Transport{
		DialContext: dialer, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: requestTimeout, MaxIdleConnsPerHost: 8, IdleConnTimeout: 30 * time.Second,
	}}
	if len(credentials.Former) > 0 {
		client.transport.DialTLSContext = dialInRotation(dialer, tlsConfig, credentials)
	}
	client.http = &http.Client{Transport: client, Timeout: requestTimeout}
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	if client.api, err = kubernetes.NewForConfigAndClient(typed, client.http); err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	return client, nil
}

// RoundTrip names the provider, notes the server's clock, and drops the idle
// connections after a failure, since they have probably gone the same way.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", version.UserAgent())
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		c.transport.CloseIdleConnections()
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		c.serverTime.Store(date.Unix())
	}
	return response, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// UnreadyError is an API server's own answer that it is not ready.
type UnreadyError struct{ Check string }

func (e *UnreadyError) Error() string { return fmt.Sprintf("its %s check fails", e.Check) }

// Ready reports why the API server is not ready, or nil if it is.
func (c *Client) Ready(ctx context.Context) error {
	body, err := c.api.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	if err == nil {
		return nil
	}
	var failed []string
	for line := range strings.Lines(string(body)) {
		if check, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(check, " ")
			failed = append(failed, name)
		}
	}
	if len(failed) > 0 {
		return &UnreadyError{Check: failed[0]}
	}
	return err
}

// Explain words an error of this package for an operator.
func Explain(err error) string {
	var request *url.Error
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &request) && request.Timeout():
		return "no answer in time"
	case request != nil:
		return dial.Explain(request.Err)
	}
	return dial.Explain(err)
}

// ParseKubeconfig reads the credentials in a kubeconfig that Talos issued.
func ParseKubeconfig(data []byte) (pki.Client, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		return pki.Client{}, errors.New("the kubeconfig that Talos issued cannot be read")
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return pki.Client{}, errors.New("the kubeconfig that Talos issued has no current context")
	}
	server, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	return pki.Client{CA: server.CertificateAuthorityData, Cert: user.ClientCertificateData, Key: user.ClientKeyData}, nil
}
