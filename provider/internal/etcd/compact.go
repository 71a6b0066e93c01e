// Package etcd makes the one call to etcd for which Talos has none of its own.
package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// Compact drops the history of every key on all members, and returns once the member
// of this machine has freed the pages. That has until reach to answer at all.
func Compact(ctx context.Context, dialer dial.Func, client pki.Client, machine *cluster.Machine, reach time.Duration) error {
	channel, err := connect(dialer, client, machine.Address.Host)
	if err != nil {
		return err
	}
	defer channel.Close()
	store := etcdserverpb.NewKVClient(channel)

	reaching, cancel := context.WithTimeout(ctx, reach)
	defer cancel()
	latest, err := store.Range(reaching, &etcdserverpb.RangeRequest{Key: []byte("health"), CountOnly: true})
	if err != nil {
		return err
	}
	if latest.GetHeader().GetMemberId() != machine.Etcd.MemberID {
		return errors.New("another etcd member answers there")
	}
	_, err = store.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: latest.GetHeader().GetRevision(), Physical: true})
	if errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
		return nil
	}
	return err
}

func connect(dialer dial.Func, client pki.Client, host string) (*grpc.ClientConn, error) {
	certificate, err := tls.X509KeyPair(client.Cert, client.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(client.CA)
	// Talos puts localhost into each member's certificate, but not an address outside a
	// NAT. So the CA proves the cluster, and the ID in the reply the member.
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots, ServerName: "localhost", MinVersion: tls.VersionTLS12}
	address := net.JoinHostPort(host, strconv.Itoa(constants.EtcdClientPort))
	return grpc.NewClient("passthrough:///etcd", grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithUserAgent(version.UserAgent()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dialer(ctx, "tcp", address) }))
}
