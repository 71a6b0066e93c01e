// Package etcd runs real etcd members inside the simulator's process.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func init() {
	// Each member would otherwise reserve 128 MB of disk.
	wal.SegmentSizeBytes = 4 << 20
}

// Config is what a member needs to start. The addresses are private "ip:port"s.
type Config struct {
	Name, Dir                  string
	PeerAddress, ClientAddress string
	Quota                      int64
	// Peers are the other members of the cluster to join. With none, an empty
	// Dir starts a new cluster.
	Peers []Info
}

// Info is one entry of the member list.
type Info struct {
	ID      uint64
	Name    string
	PeerURL string
	Learner bool
}

// Member is a running member.
type Member struct {
	// Client talks to this member alone. Its calls fail once the member stops.
	Client *clientv3.Client

	server  *embed.Etcd
	address string

	mu    sync.Mutex
	conns map[net.Conn]struct{} // nil once stopping
}

// PeerURL is how the member list shows a peer address.
func PeerURL(address string) string { return "http://" + address }

// Start starts a member. It serves once it has found a leader: see Ready.
func Start(config Config) (*Member, error) {
	server, err := embed.StartEtcd(config.embedded())
	if err != nil {
		return nil, err
	}

	m := &Member{server: server, address: config.ClientAddress, conns: map[net.Conn]struct{}{}}
	m.Client, err = clientv3.New(clientv3.Config{Endpoints: []string{config.ClientAddress}, Logger: zap.NewNop()})
	if err != nil {
		server.Server.HardStop()
		server.Close()
		return nil, err
	}
	return m, nil
}

func (c Config) embedded() *embed.Config {
	peer, client := []url.URL{{Scheme: "http", Host: c.PeerAddress}}, []url.URL{{Scheme: "http", Host: c.ClientAddress}}

	config := embed.NewConfig()
	config.Name, config.Dir = c.Name, c.Dir
	config.ListenPeerUrls, config.AdvertisePeerUrls = peer, peer
	config.ListenClientUrls, config.AdvertiseClientUrls = client, client
	config.QuotaBackendBytes = c.Quota
	config.UnsafeNoFsync = true
	config.EnableGRPCGateway = false
	config.WatchProgressNotifyInterval = 5 * time.Second
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(lastWords())
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(failAlone)}

	// Peers are named by ID here, since two machines may share a hostname.
	initial := []string{c.Name + "=" + PeerURL(c.PeerAddress)}
	for _, other := range c.Peers {
		initial = append(initial, fmt.Sprintf("%x=%s", other.ID, other.PeerURL))
		config.ClusterState = embed.ClusterStateFlagExisting
	}
	config.InitialCluster = strings.Join(initial, ",")
	return config
}

// failAlone fails a call that panics. etcd does so when asked for its status
// just after its own removal, which would end the whole simulator.
func failAlone(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = status.Errorf(codes.Unavailable, "etcd panicked: %v", cause)
		}
	}()
	return handler(ctx, request)
}

// lastWords logs only what ends the process.
func lastWords() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.PanicLevel))
}

// Ready is closed when the member has joined a quorum for the first time.
func (m *Member) Ready() <-chan struct{} { return m.server.Server.ReadyNotify() }

// Stopping is closed when the member ends by itself, having been removed.
func (m *Member) Stopping() <-chan struct{} { return m.server.Server.StoppingNotify() }

// Serving reports whether Ready is closed and Stopping is not.
func (m *Member) Serving() bool { return closed(m.Ready()) && !closed(m.Stopping()) }

// ID is the member's own.
func (m *Member) ID() uint64 { return uint64(m.server.Server.MemberID()) }

// Address is where Client connects.
func (m *Member) Address() string { return m.address }

// Applied tells whose view is the freshest.
func (m *Member) Applied() uint64 { return m.server.Server.AppliedIndex() }

// Members is this member's own view of the cluster. It needs no quorum.
func (m *Member) Members() []Info {
	var members []Info
	for _, member := range m.server.Server.Cluster().Members() {
		members = append(members, Info{
			ID: uint64(member.ID), Name: member.Name, PeerURL: member.PeerURLs[0], Learner: member.IsLearner,
		})
	}
	return members
}

// CheckQuorum is a read that only a voter in a working majority can answer.
func (m *Member) CheckQuorum(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()

	_, err := m.Client.Get(ctx, "health")
	return err
}

// RaiseAlarm activates the alarm with that name.
func (m *Member) RaiseAlarm(ctx context.Context, name string) error {
	_, err := etcdserverpb.NewMaintenanceClient(m.Client.ActiveConnection()).Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: m.ID(),
		Alarm: etcdserverpb.AlarmType(etcdserverpb.AlarmType_value[name]),
	})
	return err
}

// Connect opens a client connection that Stop will cut.
func (m *Member) Connect(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", m.address)
	if err != nil {
		return nil, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conns == nil {
		return nil, errors.Join(errors.New("the member is stopping"), conn.Close())
	}
	m.conns[conn] = struct{}{}
	return conn, nil
}

// HandOver passes on the leadership, if this member has it, as etcd does when
// it is asked to stop.
func (m *Member) HandOver(to uint64) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()

	if uint64(m.server.Server.Leader()) == m.ID() {
		_ = m.server.Server.MoveLeader(ctx, m.ID(), to)
	}
}

// Stop ends the member without a word to its peers. Clients go first: etcd
// would wait for their watches, and a request that met a closed database would
// crash the whole process.
func (m *Member) Stop() {
	m.mu.Lock()
	for conn := range m.conns {
		_ = conn.Close()
	}
	m.conns = nil
	m.mu.Unlock()
	_ = m.Client.Close()

	if !closed(m.Ready()) {
		m.server.Server.HardStop() // Close would wait for it to become ready
	}
	// Close ends the client listeners after the last request and before it tries
	// a handover, which takes seconds to fail. That is the moment to stop.
	m.server.Clients = append(m.server.Clients, onClose{do: m.server.Server.HardStop})
	m.server.Close()
}

type onClose struct {
	net.Listener

	do func()
}

func (o onClose) Close() error {
	o.do()
	return nil
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
