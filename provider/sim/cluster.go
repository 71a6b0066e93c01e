package sim

import (
	"context"
	"net/netip"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// cluster is what one bootstrap began: an etcd, and the Kubernetes on it. It
// lasts for as long as some machine's disk holds its data.
type cluster struct {
	sim    *Simulator
	etcdCA string
	ctx    context.Context
	cancel context.CancelFunc

	// The freshest member list seen, which outlasts the members that held it.
	list       []etcd.Info
	applied    uint64
	removed    map[uint64]bool
	advertised map[string][]netip.Addr // by real peer URL
	clients    map[string][]netip.Addr // what was advertised when each member last started

	server      *kube.Server // nil until an API server pod first starts
	settings    kube.Settings
	secretbox   string // the first key with which Secrets were stored
	apiRun      int    // zero unless the process is up with these settings
	session     *kube.Session
	lastSession *kube.Session
}

func (s *Simulator) newCluster(etcdCA string) *cluster {
	c := &cluster{sim: s, etcdCA: etcdCA, removed: map[uint64]bool{}, advertised: map[string][]netip.Addr{}, clients: map[string][]netip.Addr{}}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	s.clusters = append(s.clusters, c)
	return c
}

func (s *Simulator) retireClusters() {
	s.clusters = slices.DeleteFunc(s.clusters, func(c *cluster) bool {
		gone := !slices.ContainsFunc(s.machines, c.heldBy)
		if gone {
			c.cancel()
		}
		return gone
	})
}

func (c *cluster) heldBy(m *Machine) bool { return m.disk.etcd != nil && m.disk.etcd.cluster == c }

// members needs no quorum. The caller must not change the result.
func (c *cluster) members() []etcd.Info {
	for _, b := range c.sim.controlPlanes {
		if b.member != nil && b.member.Serving() && b.cluster() == c && b.member.Applied() >= c.applied {
			c.applied, c.list = b.member.Applied(), b.member.Members()
		}
	}
	if slices.ContainsFunc(c.list, c.wasRemoved) {
		c.list = slices.DeleteFunc(slices.Clone(c.list), c.wasRemoved)
	}
	return c.list
}

func (c *cluster) wasRemoved(member etcd.Info) bool { return c.removed[member.ID] }

// voters are the machines whose members are up and vote, longest up first.
func (c *cluster) voters() []*boot {
	return slices.DeleteFunc(slices.Clone(c.sim.controlPlanes), func(b *boot) bool { return b.cluster() != c || !b.votes() })
}

func (c *cluster) voter(id uint64) *boot {
	return find(c.voters(), func(b *boot) bool { return b.member.ID() == id })
}

// size counts the voting members, up or not.
func (c *cluster) size() int {
	return len(slices.DeleteFunc(slices.Clone(c.members()), func(member etcd.Info) bool { return member.Learner }))
}

func (c *cluster) hasQuorum() bool { return len(c.voters()) > c.size()/2 }

// staying counts the voters that are up, and neither on their way down nor being defragmented.
func (c *cluster) staying() int {
	return len(slices.DeleteFunc(c.voters(), func(b *boot) bool { return b.stopped > 0 || b.defragmenting > 0 }))
}

func (c *cluster) keepsQuorum() bool { return c.staying() > c.size()/2 }
