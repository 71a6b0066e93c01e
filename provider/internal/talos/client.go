package talos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	cosiclient "github.com/cosi-project/runtime/pkg/state/protobuf/client"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	talosclient "github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// Client talks to one machine over one TLS connection.
type Client struct {
	address cluster.Address
	server  identity
	raw     net.Conn
	route   route
	// healthOnly and powerCycle are the Connector's.
	healthOnly, powerCycle bool
	// So are these.
	secrets      redact.Secrets
	knowsPatches bool

	machine machine.MachineServiceClient
	state   cosiapi.StateClient
	cosi    *cosiclient.Adapter
}

const flowWindow = 16 << 20

var errConnectionLost = errors.New("the connection was closed")

func (c *Connector) newClient(conn net.Conn, address cluster.Address, server identity) (*Client, error) {
	var used atomic.Bool
	channel, err := grpc.NewClient("passthrough:///"+address.HostPort(),
		// conn has finished its TLS handshake, so gRPC must not add another.
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errConnectionLost
			}
			return conn, nil
		}),
		grpc.WithUserAgent(version.UserAgent()),
		grpc.WithIdleTimeout(0),
		// To size its windows, gRPC would follow each reply with a ping. These are the
		// largest that it would come to, so a snapshot is no slower.
		grpc.WithStaticStreamWindowSize(flowWindow),
		grpc.WithStaticConnWindowSize(flowWindow),
		// There is a connection to every node, and TLS has buffers of its own.
		grpc.WithReadBufferSize(0),
		grpc.WithWriteBufferSize(4<<10),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(constants.GRPCMaxMessageSize)),
	)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up gRPC: %w", err)
	}
	return Client{address: address, server: server, raw: conn, healthOnly: c.HealthOnly, secrets: c.Secrets, knowsPatches: c.KnowsPatches, powerCycle: c.PowerCycle}.on(route{channel: channel}), nil
}

func (c Client) on(r route) *Client {
	c.route = r
	c.machine = machine.NewMachineServiceClient(r)
	c.state = cosiapi.NewStateClient(r)
	c.cosi = cosiclient.NewAdapter(c.state)
	return &c
}

// Through returns a client whose calls this control plane passes on to a peer.
// The two share their connection.
func (c *Client) Through(peer string) *Client {
	return c.on(route{channel: c.route.channel, peer: peer})
}

// Close ends the connection.
func (c *Client) Close() {
	c.route.channel.Close()
	c.raw.Close()
}

// route adds the forwarding target, if there is one, to every call.
type route struct {
	channel *grpc.ClientConn
	peer    string
}

func (r route) context(ctx context.Context) context.Context {
	if r.peer == "" {
		return ctx
	}
	return talosclient.WithNode(ctx, r.peer)
}

func (r route) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	return r.channel.Invoke(r.context(ctx), method, args, reply, opts...)
}

func (r route) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return r.channel.NewStream(r.context(ctx), desc, method, opts...)
}
