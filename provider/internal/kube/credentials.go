package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// dialInRotation shows each API server a certificate from the CA that signed its own.
// Behind one endpoint, each connection may meet a server in another pass.
func dialInRotation(dialer dial.Func, shared *tls.Config, credentials pki.Client) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		config, ours := shared.Clone(), credentials
		config.ServerName = cmp.Or(config.ServerName, host)
		config.VerifyConnection = func(state tls.ConnectionState) error {
			ours = credentials.Under(state.PeerCertificates[0])
			return nil
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := tls.X509KeyPair(ours.Cert, ours.Key)
			return &certificate, err
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		raw, err := dialer(ctx, network, address)
		if err != nil {
			return nil, err
		}
		conn := tls.Client(raw, config)
		if err := conn.HandshakeContext(ctx); err != nil {
			raw.Close()
			return nil, err
		}
		return conn, nil
	}
}

// PublishesCA reports whether a pod that starts in a namespace now is given a CA.
func (c *Client) PublishesCA(ctx context.Context, namespace, id string) (bool, error) {
	published, err := c.api.CoreV1().ConfigMaps(namespace).Get(ctx, manifest.RootCA, metav1.GetOptions{})
	if err != nil {
		// No pod starts until it is there, and it is made with the present CA.
		return apierrors.IsNotFound(err), UnlessGone(err)
	}
	for block, rest := pem.Decode([]byte(published.Data["ca.crt"])); block != nil; block, rest = pem.Decode(rest) {
		if cluster.CAID(block.Bytes) == id {
			return true, nil
		}
	}
	return false, nil
}

// RestartForCA has a DaemonSet or a Deployment replace its pods, once for each CA. One that is gone is done.
func (c *Client) RestartForCA(ctx context.Context, workload manifest.ID, ca string) error {
	annotations, err := json.Marshal(map[string]string{cluster.AnnotationPrefix + "kubernetes-ca": ca})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":%s}}}}`, annotations)
	// Under a manager of its own, the annotation outlasts a sync of the manifests.
	options := metav1.PatchOptions{FieldManager: "talos-native-rotation"}
	if workload.Kind == "DaemonSet" {
		_, err = c.api.AppsV1().DaemonSets(workload.Namespace).Patch(ctx, workload.Name, types.MergePatchType, patch, options)
	} else {
		_, err = c.api.AppsV1().Deployments(workload.Namespace).Patch(ctx, workload.Name, types.MergePatchType, patch, options)
	}
	return UnlessGone(err)
}

// RevokeBootstrapTokens deletes the Secrets by which the API server knows some tokens.
func (c *Client) RevokeBootstrapTokens(ctx context.Context, ids []string) error {
	secrets := c.api.CoreV1().Secrets(metav1.NamespaceSystem)
	for _, id := range ids {
		// Most are long gone, and then nothing is written.
		secret, err := secrets.Get(ctx, "bootstrap-token-"+id, metav1.GetOptions{})
		if err == nil {
			err = secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{})
		}
		if err := UnlessGone(err); err != nil {
			return err
		}
	}
	return nil
}

// OwnDeployments lists the controllers that this provider has deployed.
func (c *Client) OwnDeployments(ctx context.Context) ([]manifest.ID, error) {
	found, err := c.api.AppsV1().Deployments(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=talos-native"})
	if err != nil {
		return nil, err
	}
	var ids []manifest.ID
	for _, deployment := range found.Items {
		ids = append(ids, manifest.ID{GroupKind: schema.GroupKind{Group: "apps", Kind: "Deployment"}, Namespace: deployment.Namespace, Name: deployment.Name})
	}
	return ids, nil
}
