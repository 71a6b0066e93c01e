package sim

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"time"

	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/pki"
)

const (
	accountLifetime = 6 * time.Hour
	accountRenewal  = time.Hour
	accountPoll     = 500 * time.Millisecond
)

// accountsKey is what restarts the controller of Talos's ServiceAccounts.
type accountsKey struct {
	config  *machineConfig
	session *kube.Session
}

// superviseAccounts gives pods their talosconfigs while kubernetesTalosAPIAccess is on.
// Talos does that on the one control plane that holds a lock in etcd, and here each does.
func (b *boot) superviseAccounts(ctx context.Context) {
	supervise(ctx, b.m.await, func() (accountsKey, bool) {
		if b.kubeAPI == nil || b.cluster() == nil || !b.config.Machine().Features().KubernetesTalosAPIAccess().Enabled() {
			return accountsKey{}, false
		}
		return accountsKey{b.config, b.cluster().session}, b.cluster().session != nil
	}, func(ctx context.Context, key accountsKey) {
		allowed := key.config.Machine().Features().KubernetesTalosAPIAccess()
		access := kube.Access{Roles: allowed.AllowedRoles(), Namespaces: allowed.AllowedKubernetesNamespaces()}
		access.Talosconfig = func(present []byte, roles []string) ([]byte, error) {
			return accountTalosconfig(key.config, b.hardware.now(), present, roles)
		}
		for sleep(ctx, accountPoll) {
			// A pass fails until the CRD is there, and the next one tries again.
			_ = key.session.ServeAccounts(ctx, access)
		}
	})
}

func accountTalosconfig(config *machineConfig, now time.Time, present []byte, roles []string) ([]byte, error) {
	issuing := config.Machine().Security().IssuingCA()
	if stillServes(present, issuing.Crt, roles, now) {
		return present, nil
	}
	ca, err := pki.Load(issuing)
	if err != nil {
		return nil, err
	}
	cert, key, err := ca.IssuePEM(pki.Leaf{Organizations: roles, NotBefore: now, Lifetime: accountLifetime})
	if err != nil {
		return nil, err
	}
	encode := base64.StdEncoding.EncodeToString
	return (&clientconfig.Config{Context: "default", Contexts: map[string]*clientconfig.Context{"default": {
		Endpoints: []string{constants.KubernetesTalosAPIServiceName + "." + constants.KubernetesTalosAPIServiceNamespace},
		CA:        encode(issuing.Crt), Crt: encode(cert), Key: encode(key),
	}}}).Bytes()
}

// stillServes reports whether a talosconfig is of this CA, has these roles, and is not about to expire.
func stillServes(talosconfig, ca []byte, roles []string, now time.Time) bool {
	parsed, err := clientconfig.FromBytes(talosconfig)
	if err != nil || parsed.Contexts[parsed.Context] == nil {
		return false
	}
	current := parsed.Contexts[parsed.Context]
	text, _ := base64.StdEncoding.DecodeString(current.Crt)
	block, _ := pem.Decode(text)
	if block == nil || current.CA != base64.StdEncoding.EncodeToString(ca) {
		return false
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	return err == nil && now.Add(accountRenewal).Before(cert.NotAfter) &&
		slices.Equal(slices.Sorted(slices.Values(cert.Subject.Organization)), slices.Sorted(slices.Values(roles)))
}
