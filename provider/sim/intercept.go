package sim

import (
	"context"
	"slices"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	talcluster "github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/apid"
)

var changingMethods = []string{
	"ApplyConfiguration", "Bootstrap", "Reboot", "Reset", "Rollback", "Shutdown", "Upgrade", "ServiceRestart",
	"EtcdAlarmDisarm", "EtcdDefragment", "EtcdForfeitLeadership", "EtcdLeaveCluster", "EtcdRecover", "EtcdRemoveMemberByID",
	"ImagePull", "ImageService.Pull", "LifecycleService.Upgrade",
}

var (
	errReplyLost  = status.Error(codes.Unavailable, "error reading from server: connection reset by peer")
	errStopping   = status.Error(codes.Unavailable, "the machine is shutting down")
	errNoMachined = status.Error(codes.Unavailable, `connection error: desc = "transport: Error while dialing: dial unix /system/run/machined/machine.sock: connect: no such file or directory"`)
)

// intercept records a call, runs the hooks and checks the caller's rights. The
// call ends with apidCtx, so that no watch holds up a reboot.
func (b *boot) intercept(apidCtx context.Context, maintenance bool, name string, stream grpc.ServerStream, serve func(grpc.ServerStream) error) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(apidCtx, cancel)()

	hooked := &hookedStream{ServerStream: stream, ctx: ctx, boot: b, call: b.newCall(name, apid.Endpoint(ctx))}
	hooked.call.Maintenance = maintenance

	err := serve(hooked)
	if err != nil && apidCtx.Err() != nil && (status.Code(err) == codes.Canceled || strings.Contains(err.Error(), context.Canceled.Error())) {
		err = errStopping
	}
	if hooked.active == nil {
		return err
	}

	hooked.active.end(stream.Context(), err)
	switch {
	case hooked.active.losesReply():
		return errReplyLost
	case err == nil && hooked.held != nil:
		return stream.SendMsg(hooked.held)
	}
	return err
}

// newCall takes the lock.
func (b *boot) newCall(method, endpoint string) Call {
	return read(b.m.sim, func() Call {
		return Call{
			Address: b.m.address.String(), Hostname: b.m.hostname, Endpoint: endpoint,
			Method: method, Changing: slices.Contains(changingMethods, method),
		}
	})
}

// hookedStream begins the call at the first request, which holds its details.
type hookedStream struct {
	grpc.ServerStream

	ctx    context.Context
	boot   *boot
	call   Call
	active *activeCall
	// held is the latest reply of a call with hooks. It waits for the next one or
	// for the After hooks, so that a client hears of the end only after them.
	held any
}

func (s *hookedStream) Context() context.Context { return s.ctx }

func (s *hookedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil || s.active != nil {
		return err
	}
	b := s.boot

	s.call.describe(request)
	if s.call.Resource == talcluster.MemberType {
		b.update(func() { b.listsPeers = true })
	}

	var err error
	if s.active, err = b.m.sim.calls.begin(s.ctx, s.call); err != nil {
		return err
	}
	if b.ctx.Err() != nil {
		return errStopping // a hook has just stopped the machine
	}
	if b.delays.Linger > 0 && read(b.m.sim, func() bool { return b.stopped >= machinedStopped }) {
		return errNoMachined
	}
	if s.call.Maintenance && b.image.version.minor < 13 {
		return oldMaintenanceAPI(s.call.Method)
	}
	return apid.Authorize(s.ctx, s.call.Method)
}

func (s *hookedStream) SendMsg(reply any) error {
	endless := s.call.Method == "Events" || s.call.Method == "State.Watch" || s.call.Method == "Dmesg" || s.call.Method == "Logs"

	switch {
	case s.active.losesReply():
		return nil
	case len(s.active.hooks) == 0 || endless:
		return s.ServerStream.SendMsg(reply)
	}

	previous := s.held
	s.held = proto.Clone(reply.(proto.Message))
	if previous == nil {
		return nil
	}
	return s.ServerStream.SendMsg(previous)
}

// oldMaintenanceAPI is the separate, smaller server of Talos 1.12.
func oldMaintenanceAPI(method string) error {
	switch {
	case method == "ApplyConfiguration", method == "StorageService.Disks", strings.HasPrefix(method, "State."):
		return nil
	case method == "Version", method == "Upgrade", method == "Reset":
		return status.Error(codes.Unimplemented, "API is not implemented in maintenance mode")
	}
	return status.Errorf(codes.Unimplemented, "method %s not implemented", method)
}

func (c *Call) describe(request any) {
	switch r := request.(type) {
	case *machine.ApplyConfigurationRequest:
		c.Mode, c.DryRun, c.Changing = r.GetMode().String(), r.GetDryRun(), !r.GetDryRun()
	case *machine.ResetRequest:
		c.Graceful, c.Reboot, c.Partitions = r.GetGraceful(), r.GetReboot(), partitionsToWipe(r)
	case *machine.UpgradeRequest:
		c.Image = r.GetImage()
	case *machine.LifecycleServiceUpgradeRequest:
		c.Image = r.GetSource().GetImageName()
		c.Changing = c.Image != ""
	case *machine.ImagePullRequest:
		c.Image = r.GetReference()
	case *machine.ImageServicePullRequest:
		c.Image = r.GetImageRef()
	case *machine.ListRequest:
		c.Resource = r.GetRoot()
	case *machine.ReadRequest:
		c.Resource = r.GetPath()
	case *machine.CopyRequest:
		c.Resource = r.GetRootPath()
	case *cosiapi.GetRequest:
		c.Resource = r.GetType()
	case *cosiapi.ListRequest:
		c.Resource = r.GetType()
	case *cosiapi.WatchRequest:
		c.Resource = r.GetType()
	}

	if c.Changing {
		c.Request, _ = request.(proto.Message)
	}
}
