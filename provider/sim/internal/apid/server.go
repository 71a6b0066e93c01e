// Package apid is the front of a machine's Talos API: TLS, roles, and the
// forwarding that "node" and "nodes" metadata ask for.
package apid

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/siderolabs/grpc-proxy/proxy"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Config is how a server reaches the machine behind it.
type Config struct {
	// TLS is asked at each handshake, since certificates follow the config.
	TLS func() *tls.Config
	// Maintenance makes every caller a reader, and ignores routing metadata.
	Maintenance bool
	// Services are the implementations, by description.
	Services map[*grpc.ServiceDesc]any
	// Intercept surrounds each call that this machine serves itself. It is
	// responsible for Authorize.
	Intercept func(method string, stream grpc.ServerStream, serve func(grpc.ServerStream) error) error

	// Dial reaches another machine's apid. A worker has none.
	Dial func(host string) (net.Conn, error)
	// IsLocal tells a worker whether a target means itself.
	IsLocal func(target string) bool
}

// Server is a running apid.
type Server struct {
	config   Config
	grpc     *grpc.Server
	handlers map[string]func(grpc.ServerStream) error

	mu        sync.Mutex
	peers     map[string]*grpc.ClientConn // nil once closed
	forgotten []*grpc.ClientConn
}

// Serve answers on the listener until Close.
func Serve(listener net.Listener, config Config) *Server {
	s := &Server{config: config, handlers: map[string]func(grpc.ServerStream) error{}, peers: map[string]*grpc.ClientConn{}}
	for description, implementation := range config.Services {
		s.register(description, implementation)
	}

	// Whether a call is ours depends on its metadata, so none is registered with gRPC.
	s.grpc = grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{
			MinVersion:         tls.VersionTLS13,
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return config.TLS(), nil },
		})),
		grpc.ForceServerCodecV2(proxy.Codec()),
		grpc.MaxRecvMsgSize(constants.GRPCMaxMessageSize),
		grpc.UnknownServiceHandler(s.route),
	)
	go func() { _ = s.grpc.Serve(listener) }()
	return s
}

// Close gives calls in flight the grace period to finish. It never waits longer,
// as a handler may be the very one that is stopping the machine.
func (s *Server) Close(grace time.Duration) {
	drained := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(grace):
		go s.grpc.Stop()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.peers {
		_ = conn.Close()
	}
	for _, conn := range s.forgotten {
		_ = conn.Close()
	}
	s.peers, s.forgotten = nil, nil
}

func (s *Server) register(description *grpc.ServiceDesc, implementation any) {
	prefix := "/" + description.ServiceName + "/"

	for _, method := range description.Methods {
		s.handlers[prefix+method.MethodName] = func(stream grpc.ServerStream) error {
			reply, err := method.Handler(implementation, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(reply)
		}
	}
	for _, method := range description.Streams {
		s.handlers[prefix+method.StreamName] = func(stream grpc.ServerStream) error {
			return method.Handler(implementation, stream)
		}
	}
}

func (s *Server) route(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	stream = streamWithContext{stream, withRoles(stream.Context(), s.config.Maintenance)}

	md, _ := metadata.FromIncomingContext(stream.Context())
	node, nodes := md.Get("node"), md.Get("nodes")
	if s.config.Maintenance || len(md.Get("proxyfrom")) > 0 {
		node, nodes = nil, nil
	}
	if len(node) > 1 {
		return status.Error(codes.InvalidArgument, "node metadata must be single-valued")
	}
	if s.config.Dial == nil {
		node, nodes = s.unlessLocal(node), s.unlessLocal(nodes)
	}

	switch {
	case len(nodes) > 0:
		return s.forward(stream, method, proxy.One2Many, nodes)
	case len(node) > 0:
		return s.forward(stream, method, proxy.One2One, node)
	}

	serve, ok := s.handlers[method]
	if !ok {
		return status.Errorf(codes.Unimplemented, "unknown method %s", method)
	}
	return s.config.Intercept(method, stream, serve)
}

func (s *Server) unlessLocal(targets []string) []string {
	if len(targets) == 1 && s.config.IsLocal(targets[0]) {
		return nil
	}
	return targets
}

type streamWithContext struct {
	grpc.ServerStream

	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
