//go:build slow

package reconcile_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// rotate draws new secrets, as Secrets does ahead of an update, and gives those that they replace.
func (w *world) rotate(triggers pki.Triggers) (old *pki.Secrets) {
	w.t.Helper()
	old = w.secrets
	var err error
	w.rotations, err = w.rotations.Draw(old, triggers, time.Now())
	require.NoError(w.t, err)
	w.secrets, err = old.Follow(w.rotations)
	require.NoError(w.t, err)
	return old
}

// requireRotated requires that every node has only the newest secrets, and that no old one is honoured.
// An old client is let trust the new CA, so that it is the server which refuses.
func (w *world) requireRotated(old *pki.Secrets) {
	w.t.Helper()
	was, is := old.Lineage().Newest(), w.secrets.Lineage().Newest()
	require.NotEqual(w.t, was, is)
	for name, node := range w.spec.Nodes {
		config, err := render.Inspect(w.machine(name).ActiveConfig())
		require.NoError(w.t, err)
		require.Equal(w.t, is, config.Credentials, name)

		if was.Talos != is.Talos {
			client, err := old.TalosClient("", time.Now(), time.Hour)
			require.NoError(w.t, err)
			client.CA = w.secrets.Bundle().Certs.OS.Crt
			connector, err := talos.NewConnector(loopback, client)
			require.NoError(w.t, err)
			connection, err := connector.Connect(w.Context(), node.Address)
			if err == nil {
				_, _, err = connection.Configs(w.Context(), render.Inspect)
				connection.Close()
			}
			require.Error(w.t, err, "%s took the old talosconfig", name)
		}
	}
	if was.Kubernetes != is.Kubernetes {
		credentials, err := old.KubernetesClient("", nil, time.Now(), time.Hour)
		require.NoError(w.t, err)
		credentials.CA = w.secrets.Bundle().Certs.K8s.Crt
		client, err := kube.New(loopback, credentials, kube.Server{URL: w.record.Pins.Endpoint})
		require.NoError(w.t, err)
		defer client.Close()
		_, err = client.Nodes(w.Context(), metav1.ListOptions{})
		require.True(w.t, apierrors.IsUnauthorized(err), "the old kubeconfig got: %v", err)
	}
	if was.Tokens != is.Tokens {
		require.True(w.t, apierrors.IsNotFound(w.readToken(w.Context(), old)), "the old token is still valid")
		require.NoError(w.t, w.readToken(w.Context(), w.secrets))
	}
}

func (w *world) readToken(ctx context.Context, of *pki.Secrets) error {
	id, _, _ := strings.Cut(of.Bundle().Secrets.BootstrapToken, ".")
	_, err := w.Kubernetes().CoreV1().Secrets("kube-system").Get(ctx, "bootstrap-token-"+id, metav1.GetOptions{})
	return err
}

func sweepTalosCA(t *testing.T) func(*cut) {
	w := newWorld(t, 1, 1, sim.Options{NoKubernetes: true})
	w.mustUp()
	return func(c *cut) {
		old := w.rotate(pki.Triggers{TalosCA: fmt.Sprint(c.call)})
		c.killUp(w)
		w.mustUp()
		w.requireRotated(old)
	}
}

func sweepKubernetesCA(t *testing.T) func(*cut) {
	w := running(t, 1, 1, 0)
	return kept(w, func(c *cut) {
		old := w.rotate(pki.Triggers{KubernetesCA: fmt.Sprint(c.call)})
		c.up(w)
		w.requireRotated(old)
		proxy, err := w.Kubernetes().AppsV1().DaemonSets("kube-system").Get(w.Context(), "kube-proxy", metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, w.secrets.Lineage().Newest().Kubernetes.Issuer, proxy.Spec.Template.Annotations["talos-native/kubernetes-ca"])
	})
}

func sweepTokens(t *testing.T) func(*cut) {
	w := running(t, 1, 1, 0)
	return kept(w, func(c *cut) {
		old := w.rotate(pki.Triggers{Tokens: fmt.Sprint(c.call)})
		c.up(w)
		w.requireRotated(old)
	})
}
