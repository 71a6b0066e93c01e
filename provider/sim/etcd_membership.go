package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
)

const (
	memberWaitTimeout = 3 * time.Minute
	leaveTimeout      = 5 * time.Minute
)

// attemptTimeout ends a try to join or be promoted. Raft silently drops a change
// of membership while another is pending, so parallel joins do run into it.
// Talos gives a try ten times its pause between tries.
func (b *boot) attemptTimeout() time.Duration { return 10 * b.delays.Retry }

// newEtcdData takes no lock.
func (b *boot) newEtcdData() (*etcdData, error) {
	peer, peerErr := b.m.sim.network.ReservePrivate()
	client, clientErr := b.m.sim.network.ReservePrivate()
	return &etcdData{peer: peer, client: client}, errors.Join(peerErr, clientErr)
}

// keepEtcdData makes the directory non-empty. It holds even if the boot is just
// ending, since the cluster already counts on this machine.
func (b *boot) keepEtcdData(data *etcdData) {
	b.m.disk.etcd = data
	if err := os.MkdirAll(b.m.path(constants.EtcdDataPath+"/member"), 0o700); err != nil {
		b.m.sim.addProblem(err)
	}
}

// foundEtcd starts a new cluster of one, empty or from the uploaded snapshot.
// It takes the lock.
func (b *boot) foundEtcd(request *machine.BootstrapRequest) error {
	data, err := b.newEtcdData()
	if err != nil {
		return err
	}
	if request.GetRecoverEtcd() {
		snapshot := b.m.path(constants.EtcdRecoverySnapshotPath)
		member := etcd.Config{Name: b.m.Status().Hostname, Dir: b.m.path(constants.EtcdDataPath), PeerAddress: data.peer}
		if _, err := os.Stat(snapshot); err != nil {
			return fmt.Errorf("error verifying snapshot: stat %s: no such file or directory", constants.EtcdRecoverySnapshotPath)
		}
		if err := etcd.Restore(snapshot, member, request.GetRecoverSkipHashCheck()); err != nil {
			return fmt.Errorf("error recovering from the snapshot: %w", err)
		}
	}

	b.m.sim.update(func() {
		data.cluster = b.m.sim.newCluster(b.config.etcdCA)
		b.keepEtcdData(data)
	})
	return nil
}

func (b *boot) joinEtcd(ctx context.Context) error {
	data, err := b.newEtcdData()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, constants.EtcdJoinTimeout)
	defer cancel()

	for b.m.await(ctx, func() bool { return !b.m.faults[EtcdNeverJoins] && b.etcdPeer(0) != nil && len(b.etcdAddresses()) > 0 }) {
		if err = b.addLearner(ctx, data); err == nil {
			b.m.sim.update(func() {
				b.keepEtcdData(data)
				b.wantsPromote = true
			})
			return nil
		}
		sleep(ctx, b.delays.Retry)
	}
	return fmt.Errorf("failed to build initial etcd cluster: %w", errors.Join(ctx.Err(), err))
}

// addLearner first evicts any member of the same name, live or not. etcd itself
// admits only one learner at a time.
func (b *boot) addLearner(ctx context.Context, data *etcdData) error {
	s, peerURL := b.m.sim, etcd.PeerURL(data.peer)

	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), b.attemptTimeout())
	defer cancel()

	client, c, err := b.anyEtcd(ctx, 0)
	if err != nil {
		return err
	}
	list, err := client.MemberList(ctx)
	if err != nil {
		return err
	}
	name, addresses := b.m.Status().Hostname, read(s, b.etcdAddresses)
	data.cluster, data.joined = c, true

	for _, member := range list.Members {
		theirs := read(s, func() []netip.Addr { return c.advertised[member.GetPeerURLs()[0]] })

		switch {
		case member.GetPeerURLs()[0] == peerURL: // an earlier attempt got through after all
			data.id = member.GetID()
			return nil
		case member.GetName() == name:
			if err := b.removeMember(ctx, member.GetID()); err != nil {
				return err
			}
		case slices.ContainsFunc(theirs, func(address netip.Addr) bool { return slices.Contains(addresses, address) }):
			return rpctypes.ErrPeerURLExist
		}
	}

	s.mu.Lock()
	c.advertised[peerURL] = addresses
	s.mu.Unlock()

	added, err := client.MemberAddAsLearner(ctx, []string{peerURL})
	if err == nil {
		data.id = added.Member.GetID()
	}
	return err
}

// promote is tried only in the boot that joined. A learner that reboots stays one.
func (b *boot) promote(ctx context.Context, id uint64) {
	if !read(b.m.sim, func() bool { return b.wantsPromote && !b.m.faults[EtcdStaysLearner] }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, b.attemptTimeout())
	defer cancel()

	// A voter that cannot serve yet would cost a cluster of one its quorum.
	if !b.m.await(ctx, func() bool { return b.member != nil && b.member.Serving() }) {
		return
	}
	client, _, err := b.anyEtcd(ctx, id)
	if err == nil {
		_, err = client.MemberPromote(ctx, id)
	}
	if err == nil || errors.Is(err, rpctypes.ErrMemberNotLearner) {
		b.update(func() { b.wantsPromote = false })
	}
}

func (b *boot) removeMember(ctx context.Context, id uint64) error {
	client, c, err := b.anyEtcd(ctx, id)
	if err != nil {
		return err
	}
	hadQuorum := read(b.m.sim, c.keepsQuorum)

	if _, err := client.MemberRemove(clientv3.WithRequireLeader(ctx), id); err != nil {
		return fmt.Errorf("failed to remove member %d: %w", id, err)
	}
	b.m.sim.update(func() {
		c.removed[id] = true
		if hadQuorum && !c.keepsQuorum() {
			b.m.sim.violate(nil, "removing etcd member %016x cost etcd its quorum", id)
		}
	})
	return nil
}

// healthyMember waits as Talos does for the resource that holds the member's ID.
func (b *boot) healthyMember(ctx context.Context) (*etcd.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, memberWaitTimeout)
	defer cancel()

	var member *etcd.Member
	if !b.m.await(ctx, func() bool { member = b.member; return member != nil && b.healthy(serviceEtcd) }) {
		return nil, fmt.Errorf("failed to get local etcd member ID: %w", ctx.Err())
	}
	return member, nil
}

// leaveEtcd removes the member and its data. The machine joins again at its
// next boot, unless it is reset.
func (b *boot) leaveEtcd(ctx context.Context) error {
	member, err := b.healthyMember(ctx)
	if err != nil {
		return err
	}
	retrying, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()

	for {
		err := b.removeMember(retrying, member.ID())
		if err == nil || errors.Is(err, rpctypes.ErrMemberNotFound) {
			break
		}
		passing := errors.Is(err, rpctypes.ErrUnhealthy) || errors.Is(err, rpctypes.ErrStopped)
		if !passing || !sleep(retrying, b.delays.Retry) {
			return err
		}
	}

	b.update(func() { b.etcdLeft = true })
	if !b.m.await(b.ctx, func() bool { return b.service(serviceEtcd).state == stateFinished }) {
		return errStopping
	}
	b.update(func() {
		err = os.RemoveAll(b.m.path(constants.EtcdDataPath))
		b.m.disk.etcd, b.bootstrap = nil, nil
		b.m.sim.afterWipe()
	})
	return err
}
