package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
)

// localEtcd waits for this machine's member. Like Talos, it has no deadline but
// the caller's.
func (b *boot) localEtcd(ctx context.Context, api string) (*clientv3.Client, error) {
	if err := b.requireControlPlane(api); err != nil {
		return nil, err
	}
	var member *etcd.Member
	if !b.m.await(ctx, func() bool { member = b.member; return member != nil && !b.m.faults[EtcdSlow] }) {
		return nil, ctx.Err()
	}
	return member.Client, nil
}

// anyEtcd waits for any voter that this machine can find, not always its own.
func (b *boot) anyEtcd(ctx context.Context, avoid uint64) (client *clientv3.Client, c *cluster, err error) {
	if !b.m.await(ctx, func() bool {
		if peer := b.etcdPeer(avoid); peer != nil {
			client, c = peer.member.Client, peer.cluster()
		}
		return client != nil
	}) {
		return nil, nil, ctx.Err()
	}
	return client, c, nil
}

func (a machineAPI) EtcdMemberList(ctx context.Context, request *machine.EtcdMemberListRequest) (*machine.EtcdMemberListResponse, error) {
	var (
		client *clientv3.Client
		c      *cluster
	)
	err := a.requireControlPlane("member list")
	if err == nil && request.GetQueryLocal() {
		client, err = a.localEtcd(ctx, "member list")
		c = read(a.m.sim, a.cluster)
	} else if err == nil {
		client, c, err = a.anyEtcd(ctx, 0)
	}
	if err != nil {
		return nil, err
	}

	list, err := client.MemberList(clientv3.WithRequireLeader(ctx))
	if err != nil {
		return nil, err
	}
	if c == nil { // it has just left
		return nil, rpctypes.ErrStopped
	}

	reply := &machine.EtcdMembers{}
	for _, member := range list.Members {
		addresses := read(a.m.sim, func() []netip.Addr { return c.advertised[member.GetPeerURLs()[0]] })
		shown := &machine.EtcdMember{
			Id: member.GetID(), Hostname: member.GetName(), IsLearner: member.GetIsLearner(),
			PeerUrls: etcdURLs(addresses, constants.EtcdPeerPort),
		}
		if member.GetName() != "" {
			shown.ClientUrls = etcdURLs(read(a.m.sim, func() []netip.Addr { return c.clients[member.GetPeerURLs()[0]] }), constants.EtcdClientPort)
		}
		reply.Members, reply.LegacyMembers = append(reply.Members, shown), append(reply.LegacyMembers, member.GetName())
	}
	return &machine.EtcdMemberListResponse{Messages: []*machine.EtcdMembers{reply}}, nil
}

func etcdURLs(addresses []netip.Addr, port uint16) []string {
	var urls []string
	for _, address := range addresses {
		urls = append(urls, "https://"+netip.AddrPortFrom(address, port).String())
	}
	return urls
}

func (a machineAPI) EtcdRemoveMemberByID(ctx context.Context, request *machine.EtcdRemoveMemberByIDRequest) (*machine.EtcdRemoveMemberByIDResponse, error) {
	if err := a.requireControlPlane("etcd remove member"); err != nil {
		return nil, err
	}
	switch err := a.removeMember(ctx, request.GetMemberId()); {
	case errors.Is(err, rpctypes.ErrMemberNotFound):
		return nil, status.Error(codes.NotFound, err.Error())
	case err != nil:
		return nil, fmt.Errorf("failed to remove member: %w", err)
	}
	return &machine.EtcdRemoveMemberByIDResponse{Messages: []*machine.EtcdRemoveMemberByID{{}}}, nil
}

func (a machineAPI) EtcdLeaveCluster(ctx context.Context, _ *machine.EtcdLeaveClusterRequest) (*machine.EtcdLeaveClusterResponse, error) {
	if err := a.requireControlPlane("etcd leave"); err != nil {
		return nil, err
	}
	if err := a.leaveEtcd(ctx); err != nil {
		return nil, fmt.Errorf("failed to leave cluster: %w", err)
	}
	return &machine.EtcdLeaveClusterResponse{Messages: []*machine.EtcdLeaveCluster{{}}}, nil
}

// EtcdForfeitLeadership hands over to the first other member, healthy or not.
func (a machineAPI) EtcdForfeitLeadership(ctx context.Context, _ *machine.EtcdForfeitLeadershipRequest) (*machine.EtcdForfeitLeadershipResponse, error) {
	if err := a.requireControlPlane("etcd forfeit leadership"); err != nil {
		return nil, err
	}
	member, err := a.healthyMember(ctx)
	if err != nil {
		return nil, err
	}

	members := member.Members()
	others := slices.DeleteFunc(members, func(other etcd.Info) bool { return other.ID == member.ID() })
	if len(others) == 0 {
		return nil, errors.New("failed to forfeit leadership: cannot forfeit leadership, only one member")
	}

	reply := &machine.EtcdForfeitLeadership{}
	switch _, err := member.Client.MoveLeader(ctx, others[0].ID); {
	case err == nil:
		reply.Member = others[0].Name
	case !errors.Is(err, rpctypes.ErrNotLeader):
		return nil, fmt.Errorf("failed to forfeit leadership: %w", err)
	}
	return &machine.EtcdForfeitLeadershipResponse{Messages: []*machine.EtcdForfeitLeadership{reply}}, nil
}

func (a machineAPI) EtcdStatus(ctx context.Context, _ *emptypb.Empty) (*machine.EtcdStatusResponse, error) {
	client, err := a.localEtcd(ctx, "etcd status")
	if err != nil {
		return nil, err
	}
	s, err := maintenance(client).Status(ctx, client.Endpoints()[0])
	if err != nil {
		return nil, fmt.Errorf("failed to query etcd status: %w", err)
	}

	return &machine.EtcdStatusResponse{Messages: []*machine.EtcdStatus{{MemberStatus: &machine.EtcdMemberStatus{
		MemberId: s.Header.GetMemberId(), Leader: s.Leader, IsLearner: s.IsLearner, Errors: s.Errors,
		ProtocolVersion: s.Version, StorageVersion: s.StorageVersion, DbSize: s.DbSize, DbSizeInUse: s.DbSizeInUse,
		RaftIndex: s.RaftIndex, RaftTerm: s.RaftTerm, RaftAppliedIndex: s.RaftAppliedIndex,
	}}}}, nil
}

// maintenance uses the client's own connection, which ends with the member. The
// client's methods would dial a new one for each call.
func maintenance(client *clientv3.Client) clientv3.Maintenance {
	return clientv3.NewMaintenanceFromMaintenanceClient(etcdserverpb.NewMaintenanceClient(client.ActiveConnection()), client)
}

func (a machineAPI) EtcdDefragment(ctx context.Context, _ *emptypb.Empty) (*machine.EtcdDefragmentResponse, error) {
	client, err := a.localEtcd(ctx, "etcd defragment")
	if err != nil {
		return nil, err
	}
	defer a.beginDefragment()()
	if _, err := maintenance(client).Defragment(ctx, client.Endpoints()[0]); err != nil {
		return nil, fmt.Errorf("failed to defragment etcd: %w", err)
	}
	return &machine.EtcdDefragmentResponse{Messages: []*machine.EtcdDefragment{{}}}, nil
}

func (a machineAPI) EtcdAlarmList(ctx context.Context, _ *emptypb.Empty) (*machine.EtcdAlarmListResponse, error) {
	client, err := a.localEtcd(ctx, "etcd alarm list")
	if err != nil {
		return nil, err
	}
	raised, err := client.AlarmList(ctx)
	if err != nil {
		return nil, fmt.Errorf("failed to list etcd alarms: %w", err)
	}
	return &machine.EtcdAlarmListResponse{Messages: []*machine.EtcdAlarm{{MemberAlarms: alarms(raised)}}}, nil
}

func (a machineAPI) EtcdAlarmDisarm(ctx context.Context, _ *emptypb.Empty) (*machine.EtcdAlarmDisarmResponse, error) {
	client, err := a.localEtcd(ctx, "etcd alarm disarm")
	if err != nil {
		return nil, err
	}
	cleared, err := client.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	if err != nil {
		return nil, fmt.Errorf("failed to disarm etcd alarm: %w", err)
	}
	return &machine.EtcdAlarmDisarmResponse{Messages: []*machine.EtcdAlarmDisarm{{MemberAlarms: alarms(cleared)}}}, nil
}

func alarms(response *clientv3.AlarmResponse) []*machine.EtcdMemberAlarm {
	var converted []*machine.EtcdMemberAlarm
	for _, alarm := range response.Alarms {
		converted = append(converted, &machine.EtcdMemberAlarm{
			MemberId: alarm.GetMemberID(),
			Alarm:    machine.EtcdMemberAlarm_AlarmType(machine.EtcdMemberAlarm_AlarmType_value[alarm.GetAlarm().String()]),
		})
	}
	return converted
}
