package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Bootstrap looks only at this machine's own etcd directory, so it will gladly
// start a second cluster. Its success does not mean that etcd runs.
func (a machineAPI) Bootstrap(ctx context.Context, request *machine.BootstrapRequest) (*machine.BootstrapResponse, error) {
	within := func(limit time.Duration, condition func() bool) bool {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return a.m.await(ctx, condition)
	}

	if !within(time.Second, func() bool { return a.mounted && a.stopped == 0 }) {
		return nil, status.Error(codes.FailedPrecondition, "bootstrap is not available yet")
	}
	if err := a.requireControlPlane("bootstrap"); err != nil {
		if a.image.version.minor < 13 {
			err = status.Error(codes.FailedPrecondition, "bootstrap can only be performed on a control plane node")
		}
		return nil, err
	}
	if !within(5*time.Second, func() bool { return !a.m.faults[TimeUnsynced] }) {
		return nil, status.Error(codes.FailedPrecondition, "time is not in sync yet")
	}

	err := errStopping
	a.update(func() {
		if a.m.disk.etcd != nil {
			err = status.Error(codes.AlreadyExists, "etcd data directory is not empty")
			return
		}
		a.judgeBootstrap()
		a.bootstrap, a.etcdLeft, err = request, false, nil
	})
	return &machine.BootstrapResponse{Messages: []*machine.Bootstrap{{}}}, err
}

func (a machineAPI) EtcdSnapshot(_ *machine.EtcdSnapshotRequest, stream dataStream) error {
	client, err := a.localEtcd(stream.Context(), "etcd snapshot")
	if err != nil {
		return err
	}
	snapshot, err := client.SnapshotWithVersion(stream.Context())
	if err != nil {
		return fmt.Errorf("failed reading etcd snapshot: %w", err)
	}
	defer snapshot.Snapshot.Close()

	// Talos ends the stream well even when etcd broke off. Only the hash tells.
	_, _ = io.Copy(dataWriter{stream}, snapshot.Snapshot)
	return nil
}

// EtcdRecover stores an upload, unchecked, for a later Bootstrap.
func (a machineAPI) EtcdRecover(stream machine.MachineService_EtcdRecoverServer) error {
	// Receiving comes first, since that is when the caller is authorised.
	chunk, err := stream.Recv()
	if err != nil {
		return err
	}
	if _, err := a.stat("stat", "/var/lib"); err != nil {
		return status.Error(codes.FailedPrecondition, "etcd service is not ready for recovery yet")
	}
	if err := a.requireControlPlane("etcd recover"); err != nil {
		return err
	}

	file, err := os.Create(a.m.path(constants.EtcdRecoverySnapshotPath))
	if err != nil {
		return err
	}
	defer file.Close()

	for err == nil {
		if _, err = file.Write(chunk.GetBytes()); err == nil {
			chunk, err = stream.Recv()
		}
	}
	if !errors.Is(err, io.EOF) {
		_ = os.Remove(file.Name())
		return err
	}
	return stream.SendAndClose(&machine.EtcdRecoverResponse{Messages: []*machine.EtcdRecover{{}}})
}
