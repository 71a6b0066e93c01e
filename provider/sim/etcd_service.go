package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
)

// etcdData is a data directory that is not empty. A member listens on private
// addresses, which stay with its data; clients are shown the machine's own.
type etcdData struct {
	cluster      *cluster
	peer, client string
	joined       bool   // or else it founded the cluster
	id           uint64 // zero until a founder has started
}

// etcdRun is what makes the etcd service start over.
type etcdRun struct {
	bootstrap        *machine.BootstrapRequest
	crashing, online bool
}

func (b *boot) cluster() *cluster {
	if b.m.disk.etcd == nil {
		return nil
	}
	return b.m.disk.etcd.cluster
}

func (m *Machine) runningMember() *etcd.Member {
	if m.boot == nil {
		return nil
	}
	return m.boot.member
}

// votes reports whether this machine runs a full member that serves.
func (b *boot) votes() bool {
	return b.member != nil && b.member.Serving() && b.online() && b.cluster() != nil &&
		slices.ContainsFunc(b.cluster().members(), func(member etcd.Info) bool { return member.ID == b.member.ID() && !member.Learner })
}

func (b *boot) superviseEtcd(ctx context.Context) {
	supervise(ctx, b.m.await, func() (etcdRun, bool) {
		// A member that was removed keeps its data, and fails for ever.
		data := b.m.disk.etcd
		crashing := b.m.faults[EtcdCrashLoop] || (data != nil && data.cluster.removed[data.id])
		return etcdRun{bootstrap: b.bootstrap, crashing: crashing, online: b.online()}, b.stopped < servicesStopped && !b.etcdLeft
	}, func(ctx context.Context, run etcdRun) {
		if err := b.runEtcd(ctx, run); err != nil && ctx.Err() == nil {
			b.enter(serviceEtcd, stateFailed, "Failed to run pre stage: "+err.Error())
		}
		<-ctx.Done()
		b.enter(serviceEtcd, stateFinished, "Service finished successfully")
	})
}

func (b *boot) runEtcd(ctx context.Context, run etcdRun) error {
	s := b.m.sim

	if run.crashing {
		b.reportEtcdCrash()
		return nil
	}
	if !b.awaitTime(ctx, serviceEtcd, EtcdWaitsForTimeSync) {
		return nil
	}
	b.update(func() {
		b.makeEtcdDirectory()
		b.service(serviceEtcd).enter(statePreparing, "Running pre state")
	})
	if !run.online || !sleep(ctx, b.delays.Etcd) {
		return nil
	}

	var err error
	switch {
	case read(s, func() bool { return b.m.faults[EtcdPullFails] }):
		err = fmt.Errorf("failed to pull image %q: not found", read(s, func() string { return b.config.Cluster().Etcd().Image() }))
	case read(s, b.cluster) != nil:
	case run.bootstrap != nil:
		err = b.foundEtcd(run.bootstrap)
	case read(s, func() bool { return b.config.Machine().Type() == machinetype.TypeInit }):
		b.update(b.judgeBootstrap)
		err = b.foundEtcd(&machine.BootstrapRequest{})
	case read(s, func() bool { return b.m.faults[EtcdGivesUpJoining] }):
		err = errors.New("failed to build initial etcd cluster: failed to build cluster arguments: timeout")
	default:
		err = b.joinEtcd(ctx)
	}
	if err != nil {
		return err
	}

	for ctx.Err() == nil {
		if err := b.runMember(ctx); ctx.Err() == nil {
			b.reportEtcdCrash()
			if err == nil {
				return nil // its peers told it that it was removed
			}
			sleep(ctx, b.delays.Retry)
		}
	}
	return nil
}

func (b *boot) reportEtcdCrash() {
	b.update(func() {
		b.crash(serviceEtcd, `{"level":"fatal","caller":"etcdmain/etcd.go:1","msg":"failed to start etcd","error":"the member cannot run"}`)
		b.service(serviceEtcd).health = &machine.ServiceHealth{LastMessage: context.DeadlineExceeded.Error()}
	})
}

func (b *boot) makeEtcdDirectory() {
	if err := os.MkdirAll(b.m.path(constants.EtcdDataPath), 0o700); err != nil {
		b.m.sim.addProblem(err)
	}
}

// runMember runs the real member until ctx ends or it stops by itself.
func (b *boot) runMember(ctx context.Context) error {
	s := b.m.sim

	member, err := etcd.Start(read(s, b.memberConfig))
	if err != nil {
		return err
	}
	b.update(func() {
		b.member, b.m.disk.etcd.id = member, member.ID()
		b.bindEtcd()
		b.service(serviceEtcd).enter(stateRunning, "Started task etcd")
	})

	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	b.tasks.Go(func() {
		for _, news := range []<-chan struct{}{member.Ready(), member.Stopping()} {
			select {
			case <-news:
				b.update(func() {})
			case <-watching.Done():
			}
		}
		cancel()
	})
	b.tasks.Go(func() {
		if err := b.serveEtcdClients(watching, member); err != nil {
			b.update(func() { s.addProblem(err) })
		}
	})
	b.watchMember(watching, member)

	if successor := read(s, b.etcdSuccessor); successor != 0 {
		member.HandOver(successor)
	}
	member.Stop()
	b.update(func() { b.member = nil })
	return nil
}

func (b *boot) memberConfig() etcd.Config {
	data := b.m.disk.etcd
	config := etcd.Config{
		Name: b.m.hostname, Dir: b.m.path(constants.EtcdDataPath), Quota: b.etcdQuota(),
		PeerAddress: data.peer, ClientAddress: data.client,
	}
	if data.joined {
		config.Peers = slices.DeleteFunc(slices.Clone(data.cluster.members()), func(other etcd.Info) bool { return other.ID == data.id })
	}
	return config
}

// etcdSuccessor names who takes over from a member that stops in good order.
func (b *boot) etcdSuccessor() uint64 {
	if b.m.boot != b || b.stopped == 0 || !b.votes() {
		return 0
	}
	for _, other := range b.cluster().voters() {
		if other.stopped == 0 {
			return other.member.ID()
		}
	}
	return 0
}

// watchMember is the service's health check, and a learner's wait for promotion.
func (b *boot) watchMember(ctx context.Context, member *etcd.Member) {
	for verdict := errors.New("not checked yet"); ; {
		b.promote(ctx, member.ID())

		err := member.CheckQuorum(ctx)
		if ctx.Err() != nil {
			return
		}
		if (err == nil) != (verdict == nil) || read(b.m.sim, func() bool { return b.service(serviceEtcd).health.GetUnknown() }) {
			b.update(func() { b.service(serviceEtcd).checked(err) })
		}
		verdict = err

		pause := b.delays.EtcdHealth
		if err != nil {
			pause = b.delays.Retry
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// etcdAddresses are those in the member's URLs: the first, unless the config
// names subnets.
func (b *boot) etcdAddresses() []netip.Addr {
	if subnets := b.config.Cluster().Etcd().AdvertisedSubnets(); len(subnets) > 0 {
		return within(b.network.own, subnets)
	}
	return b.network.own[:min(1, len(b.network.own))]
}

func (b *boot) advertiseEtcd() {
	if data := b.m.disk.etcd; b.member != nil && data != nil && len(b.etcdAddresses()) > 0 {
		before := data.cluster.advertised[etcd.PeerURL(data.peer)]
		if data.cluster.advertised[etcd.PeerURL(data.peer)] = b.etcdAddresses(); !slices.Equal(before, b.etcdAddresses()) {
			b.judgePeers()
		}
	}
}
