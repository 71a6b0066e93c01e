package pki_test

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// accepted returns the certificate, if a server whose clock says at takes it.
func accepted(t *testing.T, client pki.Client, at time.Time) *x509.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair(client.Cert, client.Key)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(client.CA))
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	require.NoError(t, err)
	return pair.Leaf
}

func talosClientOf(t *testing.T, talosconfig string) pki.Client {
	t.Helper()
	parsed, err := pki.ParseTalosconfig(talosconfig)
	require.NoError(t, err)
	return parsed.Client
}

func kubeClientOf(t *testing.T, kubeconfig string) pki.Client {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	require.NoError(t, err)
	return pki.Client{CA: config.CAData, Cert: config.CertData, Key: config.KeyData}
}

func TestANodeWithASlowClockAcceptsNewCredentials(t *testing.T) {
	secrets, slow := newSecrets(t), now.Add(-50*time.Minute)

	talos, err := secrets.TalosClient("", now, 0)
	require.NoError(t, err)
	cert := accepted(t, talos, slow)
	require.Equal(t, []string{"os:admin"}, cert.Subject.Organization)
	require.Equal(t, now.Add(year), cert.NotAfter)

	kubernetes, err := secrets.KubernetesClient("", nil, now, time.Hour)
	require.NoError(t, err)
	require.Equal(t, "CN=admin,O=system:masters", accepted(t, kubernetes, slow).Subject.String())
}

func TestANamedUserIsNoAdministrator(t *testing.T) {
	client, err := newSecrets(t).KubernetesClient("jo", nil, now, 0)
	require.NoError(t, err)
	require.Equal(t, "CN=jo", accepted(t, client, now).Subject.String())
}

func TestBadRequestsAreRefused(t *testing.T) {
	secrets := newSecrets(t)
	_, err := secrets.TalosClient("root", now, 0)
	require.ErrorContains(t, err, `"root" is not a Talos role; use one of os:admin`)
	_, err = secrets.TalosClient("reader", now, -time.Hour)
	require.ErrorContains(t, err, "cannot last -1h0m0s")
	_, err = secrets.Kubeconfig(pki.KubeconfigOptions{}, now)
	require.ErrorContains(t, err, "needs the endpoint")
}

func TestTalosconfigRenewal(t *testing.T) {
	secrets := newSecrets(t)
	options := pki.TalosconfigOptions{ClusterName: "home", Endpoints: []string{"192.0.2.1"}, Nodes: []string{"192.0.2.1", "[2001:db8::1]:50001"}}
	first, err := secrets.Talosconfig(options, now)
	require.NoError(t, err)
	renew := func(secrets *pki.Secrets, options pki.TalosconfigOptions, after time.Duration) string {
		renewed, err := secrets.RenewTalosconfig(first, options, now.Add(after))
		require.NoError(t, err)
		accepted(t, talosClientOf(t, renewed), now.Add(after))
		return renewed
	}
	parsed, err := pki.ParseTalosconfig(first)
	require.NoError(t, err)
	require.Equal(t, []cluster.Address{{Host: "192.0.2.1"}, {Host: "2001:db8::1", Port: 50001}}, parsed.Nodes)

	require.Equal(t, first, renew(secrets, options, year*2/3-time.Second))
	require.NotEqual(t, first, renew(secrets, options, year*2/3))
	require.NotEqual(t, first, renew(secrets, options, 2*year))
	require.NotEqual(t, parsed.Client.CA, talosClientOf(t, renew(newSecrets(t), options, 0)).CA)

	moved, lesser, shorter := options, options, options
	moved.Endpoints, lesser.Role, shorter.Lifetime = []string{"192.0.2.2"}, "os:reader", 48*time.Hour
	require.Contains(t, renew(secrets, moved, time.Hour), "192.0.2.2")
	require.Equal(t, parsed.Client, talosClientOf(t, renew(secrets, moved, time.Hour)))
	require.NotEqual(t, parsed.Client.Key, talosClientOf(t, renew(secrets, lesser, 0)).Key)
	require.NotEqual(t, first, renew(secrets, shorter, 0))
}

func TestKubeconfigRenewal(t *testing.T) {
	secrets := newSecrets(t)
	options := pki.KubeconfigOptions{ClusterName: "home", Endpoint: "https://192.0.2.1:6443", User: "jo", Groups: []string{"writers", "ops"}}
	first, err := secrets.Kubeconfig(options, now)
	require.NoError(t, err)
	require.Contains(t, first, "current-context: jo@home")
	renew := func(options pki.KubeconfigOptions, after time.Duration) string {
		renewed, err := secrets.RenewKubeconfig(first, options, now.Add(after))
		require.NoError(t, err)
		accepted(t, kubeClientOf(t, renewed), now.Add(after))
		return renewed
	}
	require.Equal(t, first, renew(options, year/2))
	require.NotEqual(t, first, renew(options, year*3/4))

	moved, regrouped := options, options
	moved.Endpoint, regrouped.Groups = "https://192.0.2.2:6443", []string{"ops"}
	require.Contains(t, renew(moved, time.Hour), moved.Endpoint)
	require.Equal(t, kubeClientOf(t, first), kubeClientOf(t, renew(moved, time.Hour)))
	require.NotEqual(t, first, renew(regrouped, 0))
}

func TestStableCredentialsChangeOnlyWhenAThirdOfTheirLifeIsLeft(t *testing.T) {
	const lifetime = 30 * 24 * time.Hour
	text := newSecrets(t).YAML()
	talosconfigs, kubeconfigs := map[string]bool{}, map[string]bool{}
	for at := now; at.Before(now.Add(2 * lifetime)); at = at.Add(37 * time.Hour) {
		secrets, err := pki.Parse(text)
		require.NoError(t, err)
		talosconfig, err := secrets.StableTalosconfig(pki.TalosconfigOptions{Lifetime: lifetime}, at)
		require.NoError(t, err)
		kubeconfig, err := secrets.StableKubeconfig(pki.KubeconfigOptions{Endpoint: "https://192.0.2.1", Lifetime: lifetime}, at)
		require.NoError(t, err)
		talosconfigs[talosconfig], kubeconfigs[kubeconfig] = true, true

		for _, client := range []pki.Client{talosClientOf(t, talosconfig), kubeClientOf(t, kubeconfig)} {
			require.WithinRange(t, accepted(t, client, at).NotAfter, at.Add(lifetime/3), at.Add(lifetime))
		}
	}
	require.Len(t, talosconfigs, 3)
	require.Len(t, kubeconfigs, 3)
}

func TestParseTalosconfigSaysWhatItWasGiven(t *testing.T) {
	secrets := newSecrets(t)
	kubeconfig, err := secrets.Kubeconfig(pki.KubeconfigOptions{Endpoint: "https://192.0.2.1"}, now)
	require.NoError(t, err)
	for text, want := range map[string]string{
		"":                                 "the text is empty",
		kubeconfig:                         "this is a kubeconfig",
		secrets.YAML():                     "it is not a talosconfig",
		"{context: a, contexts: {b: {}}}":  "names none of its contexts",
		"{context: a, contexts: {a: {}}}":  "in the talosconfig's ca",
		"contexts: {a: {auth: {omni: 1}}}": "has no client certificate",
	} {
		_, err := pki.ParseTalosconfig(text)
		require.ErrorContains(t, err, want)
	}
}

func TestOnlyAnAdministratorsTalosconfigCanReadMachines(t *testing.T) {
	secrets := newSecrets(t)
	parse := func(role string) error {
		text, err := secrets.Talosconfig(pki.TalosconfigOptions{Role: role}, now)
		require.NoError(t, err)
		_, err = pki.ParseAdminTalosconfig(text)
		return err
	}
	require.NoError(t, parse("os:admin"))
	require.ErrorContains(t, parse("os:reader"), "its role is not os:admin")
}
