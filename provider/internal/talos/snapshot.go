package talos

import (
	"context"
	"errors"
	"io"
	"path"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// ErrNoDatabase means that the machine has no etcd database to copy.
var ErrNoDatabase = errors.New("it holds no etcd database")

// Member asks the machine's etcd about itself. Unlike Read, it needs no more
// than the role os:etcd:backup.
func (c *Client) Member(ctx context.Context) (view cluster.EtcdView, err error) {
	if c.server.presence != cluster.Ours {
		return view, &RejectedError{Reason: "it is in maintenance mode"}
	}
	ctx, cancel := context.WithTimeout(ctx, etcdDeadline)
	defer cancel()
	err = c.readMember(ctx, &view)
	return view, verdict(err)
}

// Snapshot streams the local member's database, followed by its hash.
func (c *Client) Snapshot(ctx context.Context) (io.Reader, error) {
	stream, err := c.machine.EtcdSnapshot(ctx, &machine.EtcdSnapshotRequest{})
	return &streamReader{stream: stream}, err
}

// Database streams etcd's file as it lies on the disk, which needs no etcd.
func (c *Client) Database(ctx context.Context) (io.Reader, error) {
	stream, err := c.machine.Read(ctx, &machine.ReadRequest{Path: path.Join(constants.EtcdDataPath, "member", "snap", "db")})
	return &streamReader{stream: stream}, err
}

type streamReader struct {
	stream grpc.ServerStreamingClient[common.Data]
	rest   []byte
}

func (r *streamReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		message, err := r.stream.Recv()
		if reported := message.GetMetadata().GetError(); reported != "" {
			err = errors.New(reported)
		}
		switch {
		case err == nil:
			r.rest = message.GetBytes()
		case missingFile(err):
			return 0, ErrNoDatabase
		default:
			return 0, verdict(err)
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// Recover uploads a snapshot and starts a new etcd cluster from it. As with
// Bootstrap, the caller must know that no machine holds data. Talos restores
// after it has answered, so a failure shows only in the etcd service.
func (c *Client) Recover(ctx context.Context, snapshot io.Reader) error {
	stream, err := c.machine.EtcdRecover(ctx)
	if err != nil {
		return verdict(err)
	}
	// A send fails with io.EOF once the machine has answered, and the answer says why.
	if _, err := io.Copy(streamWriter{stream}, snapshot); err != nil && !errors.Is(err, io.EOF) {
		return verdict(err)
	}
	if _, err := stream.CloseAndRecv(); err != nil {
		return verdict(err)
	}
	_, err = c.machine.Bootstrap(ctx, &machine.BootstrapRequest{RecoverEtcd: true})
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return verdict(err)
}

type streamWriter struct {
	stream machine.MachineService_EtcdRecoverClient
}

func (w streamWriter) Write(p []byte) (int, error) {
	return len(p), w.stream.Send(&common.Data{Bytes: p})
}

// RestartKubelet restarts the kubelet. Pods keep running.
func (c *Client) RestartKubelet(ctx context.Context) error {
	_, err := c.machine.ServiceRestart(ctx, &machine.ServiceRestartRequest{Id: "kubelet"})
	return verdict(err)
}
