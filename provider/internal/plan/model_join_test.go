package plan_test

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// joiner is what keeps a control plane out of etcd.
type joiner struct {
	// pulling holds its etcd back before it looks at its data, even once bootstrapped.
	pulling bool
	// unpromoted keeps it a learner.
	unpromoted bool
	// gaveUp is a failed etcd service. It holds until the next boot or bootstrap.
	gaveUp bool
}

// joinEvents are the stories' words for those.
var joinEvents = map[string]func(*model, *machine){
	"cannot pull etcd":   func(_ *model, m *machine) { m.pulling = true },
	"pulls etcd at last": func(_ *model, m *machine) { m.pulling = false },
	"is not promoted":    func(_ *model, m *machine) { m.unpromoted = true },
	"gives up on etcd":   func(_ *model, m *machine) { m.joiner = joiner{gaveUp: true}; m.founding = false },
	"reboots":            func(c *model, m *machine) { m.joiner = joiner{}; c.enter(m, dark) },
	// It was added to etcd, and went down before its own etcd had started.
	"reboots as it joins": func(c *model, m *machine) {
		c.serial++
		c.members = append(slices.Clone(c.members), cluster.Member{ID: c.serial, PeerHosts: []string{m.host}, Learner: true})
		m.joiner = joiner{}
		c.enter(m, dark)
	},
}

// strandedLearner reports whether a machine is a learner that nothing will promote.
func (c *model) strandedLearner(m *machine) bool {
	member := c.member(m.member)
	return member != nil && member.Learner && (!m.promotable || m.unpromoted)
}
