package sim

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

const etcdCertificateLifetime = 10 * 365 * 24 * time.Hour

// serveEtcdClients opens the member's client port until ctx ends. It admits whoever
// has a certificate from etcd's CA, on the addresses that the config has it listen on.
func (b *boot) serveEtcdClients(ctx context.Context, member *etcd.Member) error {
	s := b.m.sim
	settings := read(s, func() *machineConfig { return b.config }).Cluster().Etcd()
	ca, err := pki.Load(settings.CA())
	if err != nil {
		return err
	}
	certificate, err := ca.Issue(read(s, func() pki.Leaf {
		return pki.Leaf{
			CommonName: b.m.hostname, Hosts: append(addressTexts(b.network.own), b.m.hostname, "localhost"),
			NotBefore: b.hardware.now(), Lifetime: etcdCertificateLifetime,
		}
	}))
	if err != nil {
		return err
	}

	queue := wire.NewQueue()
	b.update(func() { b.etcdClients = queue })
	defer b.update(func() {
		if b.etcdClients == queue {
			b.etcdClients = nil
		}
	})
	listener := tls.NewListener(queue, &tls.Config{
		Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS12,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pki.Pool(string(ca.PEM())), Time: b.hardware.now,
	})
	wire.Relay(ctx, listener, func(ctx context.Context, near net.Conn) (net.Conn, error) {
		local, _ := netip.ParseAddrPort(near.LocalAddr().String())
		if subnets := settings.ListenSubnets(); len(subnets) > 0 && !slices.Contains(within([]netip.Addr{local.Addr()}, subnets), local.Addr()) {
			return nil, net.ErrClosed
		}
		return member.Connect(ctx)
	})
	return nil
}

func (b *boot) etcdPort() wire.Port {
	return wire.Port{Number: constants.EtcdClientPort, Queue: b.etcdClients, Filtered: blocks(b.config.NetworkRules(), b.network.listen[0], constants.EtcdClientPort)}
}
