package talos

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
)

// etcdDeadline bounds the etcd calls of one look. They hang while etcd is
// down, and the machine must still be reported as answering.
const etcdDeadline = 5 * time.Second

func (c *Client) etcd(ctx context.Context, services map[string]cluster.Service) cluster.EtcdView {
	ctx, cancel := context.WithTimeout(ctx, etcdDeadline)
	defer cancel()
	var view cluster.EtcdView
	// Until cri runs, /var is not mounted and an empty directory proves nothing.
	if services["cri"].Running() {
		view.HasData = c.hasEtcdData(ctx)
	}
	if services["etcd"].Running() {
		if err := c.readMember(ctx, &view); err != nil {
			// Only etcd's own answer shows that it has no quorum. A starved one is slow, and keeps its leader.
			view.Unread = !errors.Is(err, errLearner) && !strings.Contains(err.Error(), "no leader")
			view.Problem = dial.Meaning(Explain(err))
		}
	}
	// A member that answers has data, though it may have written it since the directory was read.
	if view.MemberID != 0 {
		view.HasData = cluster.Yes
	}
	return view
}

func (c *Client) hasEtcdData(ctx context.Context) cluster.Fact {
	stream, err := c.machine.List(ctx, &machine.ListRequest{Root: constants.EtcdDataPath})
	listed := false
	for err == nil {
		var entry *machine.FileInfo
		if entry, err = stream.Recv(); err == nil && path.Base(entry.GetName()) == "member" {
			return cluster.Yes
		}
		listed = listed || err == nil
	}
	// A listing begins with the directory itself, and one that was cut short ends as
	// if all were well. Talos reports a missing directory only in words.
	if errors.Is(err, io.EOF) && listed || missingFile(err) {
		return cluster.No
	}
	return cluster.Unknown
}

// missingFile is false for the missing socket of a machined that has stopped,
// which would otherwise pass for proof that etcd has no data.
func missingFile(err error) bool {
	return strings.Contains(err.Error(), "no such file or directory") && !strings.Contains(err.Error(), "dial unix")
}

var errLearner = errors.New("it is a learner, not yet a voter")

func (c *Client) readMember(ctx context.Context, view *cluster.EtcdView) error {
	reply, err := c.machine.EtcdStatus(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	for _, message := range reply.GetMessages() {
		member := message.GetMemberStatus()
		view.MemberID, view.Leader = member.GetMemberId(), member.GetLeader()
		view.Applied = member.GetRaftAppliedIndex()
		view.Size, view.InUse = member.GetDbSize(), member.GetDbSizeInUse()
		if member.GetIsLearner() {
			return errLearner
		}
	}
	if view.Leader == 0 {
		return errors.New("it has no leader")
	}
	// Talos's own health check of etcd can be 20 seconds old. A local member
	// list is a quorum read, so it proves the present.
	list, err := c.machine.EtcdMemberList(ctx, &machine.EtcdMemberListRequest{QueryLocal: true})
	if err != nil {
		return err
	}
	if view.Alarms, err = c.alarms(ctx); err != nil {
		return err
	}
	for _, message := range list.GetMessages() {
		for _, entry := range message.GetMembers() {
			member := cluster.Member{ID: entry.GetId(), Name: entry.GetHostname(), Learner: entry.GetIsLearner()}
			for _, peerURL := range entry.GetPeerUrls() {
				member.PeerHosts = append(member.PeerHosts, cluster.EndpointHost(peerURL))
			}
			view.Moved = view.Moved || member.ID == view.MemberID && moved(entry)
			view.Members = append(view.Members, member)
		}
	}
	return nil
}

// Bootstrap starts a new etcd cluster on the machine. Talos guards only against
// data on this one machine, so the caller must know that there is none elsewhere.
func (c *Client) Bootstrap(ctx context.Context) error {
	_, err := c.machine.Bootstrap(ctx, &machine.BootstrapRequest{})
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return verdict(err)
}

// LeaveEtcd hands over the leadership, if the machine has it, then removes its
// member and deletes its data.
func (c *Client) LeaveEtcd(ctx context.Context) error {
	// The handover only saves an election, so it may fail. It always does if the
	// first other member is down: Talos tries no second one.
	handover, cancel := context.WithTimeout(ctx, etcdDeadline)
	defer cancel()
	_, _ = c.machine.EtcdForfeitLeadership(handover, &machine.EtcdForfeitLeadershipRequest{})
	_, err := c.machine.EtcdLeaveCluster(ctx, &machine.EtcdLeaveClusterRequest{})
	return verdict(err)
}

// RemoveMember removes another machine's member. One that is gone is no error.
func (c *Client) RemoveMember(ctx context.Context, id uint64) error {
	_, err := c.machine.EtcdRemoveMemberByID(ctx, &machine.EtcdRemoveMemberByIDRequest{MemberId: id})
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return verdict(err)
}
