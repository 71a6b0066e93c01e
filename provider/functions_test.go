package provider_test

import (
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

func certificateOf(t *testing.T, text []byte) *x509.Certificate {
	t.Helper()
	block, _ := pem.Decode(text)
	certificate, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	return certificate
}

func TestALesserClientConfigIsLesserInKubernetesToo(t *testing.T) {
	server := serve(t)
	args := values(t, `{clusterName: home, talosAddresses: [192.0.2.1], role: reader, lifetime: 720h}`).Set("secretsYaml", newSecrets(t, server))
	result, err := server.Invoke(p.InvokeRequest{Token: "talos-native:index:getClientConfig", Args: args})
	require.NoError(t, err)

	talos, err := pki.ParseTalosconfig(result.Return.Get("talosconfig").AsString())
	require.NoError(t, err)
	certificate := certificateOf(t, talos.Client.Cert)
	require.Equal(t, []string{"os:reader"}, certificate.Subject.Organization)
	require.WithinRange(t, certificate.NotAfter, time.Now(), time.Now().Add(720*time.Hour))

	kube, err := clientcmd.RESTConfigFromKubeConfig([]byte(result.Return.Get("kubeconfig").AsString()))
	require.NoError(t, err)
	require.Equal(t, "https://192.0.2.1:6443", kube.Host)
	require.Equal(t, []string{"os:reader"}, certificateOf(t, kube.CertData).Subject.Organization)
}

func TestAClientConfigNamesItsUserAndGroups(t *testing.T) {
	server := serve(t)
	secrets := newSecrets(t, server)
	issue := func(more string) (p.InvokeResponse, error) {
		args := values(t, `{clusterName: home, talosAddresses: [192.0.2.1], `+more+`}`).Set("secretsYaml", secrets)
		return server.Invoke(p.InvokeRequest{Token: "talos-native:index:getClientConfig", Args: args})
	}
	for more, want := range map[string][2]string{
		``:                                {"O=os:admin", "CN=admin,O=system:masters"},
		`user: alice`:                     {"CN=alice,O=os:admin", "CN=alice,O=system:masters"},
		`user: bob, role: reader`:         {"CN=bob,O=os:reader", "CN=bob,O=os:reader"},
		`user: bob, groups: [ops, dev]`:   {"CN=bob,O=os:admin", "CN=bob,O=dev+O=ops"},
		`role: reader, groups: [viewers]`: {"O=os:reader", "CN=os:reader,O=viewers"},
		`groups: []`:                      {"O=os:admin", "CN=admin"},
	} {
		result, err := issue(more)
		require.NoError(t, err)
		talos, err := pki.ParseTalosconfig(result.Return.Get("talosconfig").AsString())
		require.NoError(t, err)
		kube, err := clientcmd.RESTConfigFromKubeConfig([]byte(result.Return.Get("kubeconfig").AsString()))
		require.NoError(t, err)
		require.Equal(t, want, [2]string{certificateOf(t, talos.Client.Cert).Subject.String(), certificateOf(t, kube.CertData).Subject.String()}, more)
	}

	t.Log("With neither, the kubeconfig is the one that names nobody.")
	parsed, err := pki.Parse(secrets.AsString())
	require.NoError(t, err)
	want, err := parsed.StableKubeconfig(pki.KubeconfigOptions{ClusterName: "home", Endpoint: "https://192.0.2.1:6443"}, time.Now())
	require.NoError(t, err)
	result, err := issue(``)
	require.NoError(t, err)
	require.Equal(t, want, result.Return.Get("kubeconfig").AsString())

	_, err = issue(`user: " ", groups: [""]`)
	require.ErrorContains(t, err, `user: " " is empty`)
	require.ErrorContains(t, err, `groups[0]: "" is empty`)
}

func TestAMachineConfigIsSecretAndTheSameEachTime(t *testing.T) {
	server := serve(t)
	request := p.InvokeRequest{Token: "talos-native:index:getMachineConfig", Args: values(t, `
clusterName: home
talosVersion: 1.13.9
kubernetesVersion: 1.36.3
configContract: v1.13
kubernetesEndpoint: 192.0.2.1
name: w-1
node: {role: worker, address: 192.0.2.2, installDisk: /dev/vdb}
`).Set("secretsYaml", newSecrets(t, server))}
	first, err := server.Invoke(request)
	require.NoError(t, err)
	config := first.Return.Get("machineConfig")
	require.True(t, config.Secret())
	for _, line := range []string{"type: worker", "hostname: w-1", "disk: /dev/vdb", "endpoint: https://192.0.2.1:6443", "factory.talos.dev/metal-installer/"} {
		require.Contains(t, config.AsString(), line)
	}
	second, err := server.Invoke(request)
	require.NoError(t, err)
	require.True(t, first.Return.Equals(second.Return))

	request.Args = request.Args.Delete("configContract")
	_, err = server.Invoke(request)
	require.EqualError(t, err, "configContract: it is required; set it")
}
