package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

type violation struct {
	text string
	// excused is asked after each wipe. It is nil if nothing can excuse the act.
	excused func() bool
}

// A disruption is a client's reason for a machine going down. The zero value is
// the machine's own doing, such as the reboot after an install.
type disruption struct {
	verb         string // completes "it was …"
	talosDrained bool
	wipes        bool
}

// Violations describes the dangerous things that clients did, oldest first: a
// second etcd cluster, a step that cost a quorum which could have been kept, an install over the
// version to fall back on, a swapped etcd CA or secretbox key, or a worker taken down undrained. Resets are struck off
// once they have left their whole cluster blank, since that was a destroy or a restore.
func (s *Simulator) Violations() []string {
	return read(s, func() []string {
		texts := []string{}
		for _, v := range s.violations {
			texts = append(texts, v.text)
		}
		return append(texts, s.doomed()...)
	})
}

func (s *Simulator) violate(excused func() bool, format string, args ...any) {
	s.violations = append(s.violations, violation{text: fmt.Sprintf(format, args...), excused: excused})
}

func (s *Simulator) excuseViolations() {
	s.violations = slices.DeleteFunc(s.violations, func(v violation) bool { return v.excused != nil && v.excused() })
}

// noneLeft makes an excuse. It overlooks dead machines, which nobody can reset.
func (s *Simulator) noneLeft(belongs func(*Machine) bool) func() bool {
	return func() bool {
		return !slices.ContainsFunc(s.machines, func(m *Machine) bool { return m.powered && belongs(m) })
	}
}

func (m *Machine) label() string { return fmt.Sprintf("%s (%s)", m.hostname, m.address) }

// judgeBootstrap counts data on a machine that is off: it may come back.
func (b *boot) judgeBootstrap() {
	rival := find(b.m.sim.machines, func(m *Machine) bool {
		if data := m.disk.etcd; data != nil {
			return data.cluster.etcdCA == b.config.etcdCA && !data.cluster.removed[data.id]
		}
		other := m.boot
		return other != nil && other != b && other.bootstrap != nil && other.config.etcdCA == b.config.etcdCA &&
			other.service(serviceEtcd).state != stateFailed
	})
	if rival != nil {
		b.m.sim.violate(nil, "%s was bootstrapped into a second etcd cluster: the first is on %s", b.m.label(), rival.label())
	}
}

// judgeKeys runs when a member's machine is given a config, and when its API server
// starts. Talos takes either without a word, and keeps no list of former ones.
func (b *boot) judgeKeys(cfg *machineConfig) {
	c := b.cluster()
	if c == nil || !cfg.Machine().Type().IsControlPlane() {
		return
	}
	judge := func(swapped bool, what string) {
		text := b.m.label() + " was given another " + what
		if swapped && !slices.ContainsFunc(b.m.sim.violations, func(v violation) bool { return v.text == text }) {
			b.m.sim.violate(nil, "%s", text)
		}
	}
	judge(cfg.etcdCA != c.etcdCA, "etcd CA than its cluster's, so its member and the others cannot trust each other")
	judge(c.secretbox != "" && cfg.Cluster().SecretboxEncryptionSecret() != c.secretbox,
		"secretbox key than its cluster's, so it cannot read the stored Secrets")
}

// judgeQuorum runs just before the member stops. One or two members cannot keep
// a quorum through a reboot, but one of two could have left before its reset.
func (b *boot) judgeQuorum(cause disruption) {
	c := b.cluster()
	if cause.verb == "" || b.stopped > 0 || !b.votes() || !c.keepsQuorum() {
		return
	}
	size, left := c.size(), c.staying()
	if b.defragmenting == 0 {
		left--
	}
	if left > size/2 || size == 1 || (size == 2 && !cause.wipes) {
		return
	}

	var excused func() bool
	if cause.wipes {
		excused = b.m.sim.noneLeft(c.heldBy)
	}
	b.m.sim.violate(excused, "%s was %s, which cost etcd its quorum: %d of %d members stayed up", b.m.label(), cause.verb, left, size)
}

func (b *boot) judgeDrain(ctx context.Context, cause disruption) {
	var (
		s        = b.m.sim
		session  *kube.Session
		name, id string
	)
	s.mu.Lock()
	if cause.verb != "" && !b.controlPlane && b.stopped == 0 && b.report.Registered {
		session, name, id = b.session(), b.nodeName(), b.config.Cluster().ID()
	}
	s.mu.Unlock()
	if session == nil {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	why := session.Undrained(ctx, name, cause.talosDrained)
	if why == "" {
		return
	}

	var excused func() bool
	if cause.wipes {
		excused = s.noneLeft(func(m *Machine) bool { return m.disk.config != nil && m.disk.config.Cluster().ID() == id })
	}
	b.update(func() { s.violate(excused, "worker %s was %s undrained: %s", b.m.label(), cause.verb, why) })
}
