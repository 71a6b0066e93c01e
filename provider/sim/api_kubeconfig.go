package sim

import (
	"archive/tar"
	"bytes"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/pki"
)

// Kubeconfig mints a new administrator's certificate. It needs no running cluster.
func (a machineAPI) Kubeconfig(_ *emptypb.Empty, stream dataStream) error {
	if err := a.requireControlPlane("kubeconfig"); err != nil {
		return err
	}
	cfg := read(a.m.sim, func() *machineConfig { return a.config })
	cluster, admin := cfg.Cluster(), cfg.Cluster().AdminKubeconfig()

	ca, err := pki.Load(cluster.IssuingCA())
	if err != nil {
		return err
	}
	cert, key, err := ca.IssuePEM(pki.Leaf{
		CommonName: admin.CommonName(), Organizations: []string{admin.CertOrganization()},
		NotBefore: a.hardware.now().Add(-10 * time.Second), Lifetime: admin.CertLifetime(),
	})
	if err != nil {
		return err
	}

	name, user := cluster.Name(), "admin@"+cluster.Name()
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: cluster.Endpoint().String(), CertificateAuthorityData: []byte(pki.Bundle(nil, issuerLast(cluster.IssuingCA(), cluster.AcceptedCAs())))},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{user: {Cluster: name, AuthInfo: user, Namespace: "default"}},
		CurrentContext: user,
	})
	if err != nil {
		return err
	}
	return sendArchive(stream, func(archive *tar.Writer) error {
		return addFile(archive, "kubeconfig", int64(len(text)), bytes.NewReader(text))
	})
}
