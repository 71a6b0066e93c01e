package apid

import (
	"context"
	"crypto/tls"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/grpc-proxy/proxy"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// streamed methods carry their metadata in each message, not in a list of them.
var streamed = []string{
	"Copy", "DiskUsage", "Dmesg", "EtcdSnapshot", "Events", "HealthCheck", "ImageList", "Kubeconfig",
	"List", "Logs", "PacketCapture", "Read",
}

func (s *Server) forward(stream grpc.ServerStream, method string, mode proxy.Mode, targets []string) error {
	canFanOut := strings.HasPrefix(method, "/machine.MachineService/") || strings.HasPrefix(method, "/storage.")
	if mode == proxy.One2Many && !canFanOut {
		return status.Errorf(codes.InvalidArgument, "one-2-many proxying is not supported for method %s", method)
	}
	if s.config.Dial == nil {
		return status.Error(codes.PermissionDenied, "no request forwarding")
	}

	backends := make([]proxy.Backend, len(targets))
	for i, target := range targets {
		if _, _, err := net.SplitHostPort(target); err == nil || target == "" {
			return status.Errorf(codes.Internal, "invalid target %q", target)
		}
		backends[i] = peer{server: s, target: target}
	}

	return proxy.TransparentHandler(
		func(context.Context, string) (proxy.Mode, []proxy.Backend, error) { return mode, backends, nil },
		proxy.WithStreamedDetector(func(method string) bool { return slices.Contains(streamed, path.Base(method)) }),
	)(nil, stream)
}

// ForgetPeers makes the next forwarded call dial afresh, with the current TLS config.
// Calls under way go on, such as the one that changed the config.
func (s *Server) ForgetPeers() {
	s.mu.Lock()
	defer s.mu.Unlock()

	for _, conn := range s.peers {
		if conn.GetState() == connectivity.TransientFailure {
			_ = conn.Close()
		} else {
			s.forgotten = append(s.forgotten, conn)
		}
	}
	clear(s.peers)
}

func (s *Server) connection(target string) (*grpc.ClientConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.peers == nil {
		return nil, status.Error(codes.Unavailable, "apid is stopping")
	}
	if conn, ok := s.peers[target]; ok {
		return conn, nil
	}

	host, current := strings.Trim(target, "[]"), s.config.TLS()
	conn, err := grpc.NewClient("passthrough:///"+net.JoinHostPort(host, "50000"),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return s.config.Dial(host) }),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
			MinVersion: tls.VersionTLS13, RootCAs: current.ClientCAs, Time: current.Time,
			GetClientCertificate: current.GetClientCertificate,
		})),
		// Talos backs off for up to 15 s, which would only make tests slow.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(proxy.Codec()), grpc.MaxCallRecvMsgSize(constants.GRPCMaxMessageSize)),
	)
	if err == nil {
		s.peers[target] = conn
	}
	return conn, err
}

// peer is another machine's apid, as a proxy.Backend.
type peer struct {
	server *Server
	target string
}

func (p peer) String() string { return p.target }

func (p peer) GetConnection(ctx context.Context, _ string) (context.Context, *grpc.ClientConn, error) {
	md := metadata.Pairs("proxyfrom", Endpoint(ctx))
	md.Set(constants.APIAuthzRoleMetadataKey, rolesOf(ctx).Strings()...)

	conn, err := p.server.connection(p.target)
	return metadata.NewOutgoingContext(ctx, md), conn, err
}

// AppendInfo names the sender. Every reply has its metadata in field 1, and
// protobuf merges what is appended to a message, so nothing need be decoded.
func (p peer) AppendInfo(streaming bool, reply []byte) ([]byte, error) {
	sender, err := proto.Marshal(&common.Empty{Metadata: &common.Metadata{Hostname: p.target}})
	if err != nil || streaming {
		return slices.Concat(reply, sender), err
	}

	// A unary reply is a list, also in field 1, of one such message.
	var message []byte
	if _, _, n := protowire.ConsumeTag(reply); n > 0 {
		message, _ = protowire.ConsumeBytes(reply[n:])
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), slices.Concat(message, sender)), nil
}

func (p peer) BuildError(streaming bool, err error) ([]byte, error) {
	failure := &common.Empty{Metadata: &common.Metadata{
		Hostname: p.target, Error: err.Error(), Status: status.Convert(err).Proto(),
	}}
	if streaming {
		return proto.Marshal(failure)
	}
	return proto.Marshal(&common.EmptyResponse{Messages: []*common.Empty{failure}})
}
