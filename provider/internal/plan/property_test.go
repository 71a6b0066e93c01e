package plan_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// TestMain fixes the seed, so that a run fails only for a change in the code.
// -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestNoHistoryDoesHarmOrFailsToEnd(t *testing.T) {
	t.Parallel()
	rapid.Check(t, liveAHistory)
}

var shapes = []string{"cp-1 w-1", "cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3 w-1 w-2", "cp-1 cp-2", "cp-1 cp-2 cp-3 cp-4 cp-5"}

func declared(shape string) *stack {
	s := newStack(sketchedConfigs)
	for name := range strings.FieldsSeq(shape) {
		s.declare(name, home(name))
		s.edit(name, func(n *cluster.Node) { n.InstanceID = "first" })
	}
	return s
}

var created = sync.OnceValue(func() map[string]*stack {
	stacks := map[string]*stack{}
	for _, shape := range shapes {
		stacks[shape] = declared(shape)
		if r := stacks[shape].up(faults{}); r.end != converged {
			panic(r.String())
		}
	}
	return stacks
})

// liveAHistory takes a cluster through edits, mishaps and updates that may be
// killed, and then revives every machine and runs one more update, or a destroy.
func liveAHistory(t *rapid.T) {
	h := &history{t: t}
	if shape := pick(h, shapes...); h.sometimes(5) {
		h.stack = declared(shape)
		h.tell("declare %s", shape)
	} else {
		h.stack = created()[shape].clone()
		h.tell("given %s", shape)
	}
	if h.unevenLag(); h.sometimes(4) {
		h.tell("set kubernetesEndpoint %s", balancer)
		h.spec.KubernetesEndpoint = balancer
	}
	if h.sometimes(4) {
		h.tell("set backup.to file:///backups")
		h.spec.Backup = &cluster.Backup{To: "file:///backups"}
	}
	for range rapid.IntRange(1, 3).Draw(t, "updates") {
		for range rapid.IntRange(0, 3).Draw(t, "events") {
			pick(h, h.edit, h.edit, h.edit, h.edit, func() { h.mishap()() }, func() { h.mishap()() }, h.refreshState, h.intrude)()
		}
		h.require("up", h.up(h.faults()))
	}
	for _, m := range h.machines {
		h.revive(m)
	}
	h.rest()
	h.tell("every machine is back")
	if h.sometimes(5) {
		h.requireDestroyed()
		return
	}
	h.requireRecovery()
	if h.sometimes(5) {
		pick(h, h.splitEtcd, h.loseQuorum, h.fillEtcd)()
	}
}

// voters lists the declared machines that vote.
func (h *history) voters() []*machine {
	return slices.DeleteFunc(slices.Clone(h.machines), func(m *machine) bool { return !h.votes(m) || !h.wanted(m) })
}

// splitEtcd starts a second etcd on a control plane, and then runs an update.
func (h *history) splitEtcd() {
	if len(h.voters()) < 3 || len(h.voters()) < len(h.members) {
		return
	}
	m := pick(h, h.voters()...)
	h.tell("machine %s is bootstrapped by hand", m.host)
	h.bootstrapByHand(m)
	h.edit()
	if h.wanted(m) && !slices.ContainsFunc(h.machines, func(other *machine) bool { return h.votes(other) && !h.wanted(other) }) {
		h.require("up", h.up(faults{}))
	}
}

// loseQuorum replaces a majority of a settled cluster with blank machines. A
// restore must then bring it back, even if a first attempt is cut short.
func (h *history) loseQuorum() {
	voters := h.voters()
	if len(voters) == 0 || len(h.byHand) > 0 || h.beyondRepair() != "" || h.unsettled() != "" {
		return
	}
	for _, m := range voters[:rapid.IntRange(len(voters)-len(voters)/2, len(voters)).Draw(h.t, "machines lost")] {
		h.tell("machine %s is blank", m.host)
		h.plug(m.host, h.spec.TalosVersion)
	}
	h.tell("set backup.to file:///backups")
	h.tell("set restore.id first")
	h.spec.Backup, h.spec.Restore = &cluster.Backup{To: "file:///backups"}, &cluster.Restore{ID: "first"}
	w := h.faults()
	w.betweenLooks = nil
	h.require("up", h.up(w))
	r := h.up(faults{})
	if h.require("up", r); r.end != converged {
		h.fail("the restore did not bring the cluster back")
	}
}

func (h *history) refreshState() {
	h.tell("refresh")
	h.refresh()
}

// require holds a run to what is true of every one.
func (h *history) require(command string, r *run) {
	h.tell("%s\n    %s", command, strings.Join(r.log, "\n    "))
	switch {
	case r.end == harmed || r.end == deadlocked || r.end == endless:
		h.fail("the run %s", r.end)
	case r.end == converged && !r.goal.Destroy && !h.model.clone().pass(tick) && !h.leaseRunsOut():
		if amiss := h.unsettled(); amiss != "" {
			h.fail("%s", amiss)
		}
	}
}

// leaseRunsOut reports whether some Node still looks alive, though its kubelet has stopped.
func (h *history) leaseRunsOut() bool {
	for _, node := range h.nodes {
		if age := h.now.Sub(node.Renewed); age > 0 && age < leaseLife {
			return true
		}
	}
	return false
}

func (h *history) requireDestroyed() {
	r := h.destroy(faults{})
	if h.require("destroy", r); r.steps == 0 {
		h.record = cluster.Record{Owner: h.record.Owner, IntentToken: h.record.IntentToken}
		h.require("destroy, for the Intent", h.destroy(faults{}))
	}
	h.rest()
	for name, node := range h.spec.Nodes {
		if m := h.at(node.Address.Host); m.config != nil && !m.outsider {
			h.fail("the machine of %s was not reset", name)
		}
	}
}

// requireRecovery lets the last update fail only for a cause that no update can remove.
func (h *history) requireRecovery() {
	if len(h.spec.Patches) > 0 && h.spec.Patches[0].Text == badFlag {
		h.tell("set patches none")
		h.spec.Patches = nil
	}
	r := h.up(faults{})
	h.require("up", r)
	if r.end == gaveUp && h.beyondRepair() == "" {
		h.fail("the update gave up on a cluster that it could have repaired")
	}
}

// beyondRepair names what needs a decision of the operator, or is empty.
func (h *history) beyondRepair() string {
	_, up, _ := h.census()
	learners := len(slices.DeleteFunc(slices.Clone(h.machines), func(m *machine) bool { return !h.strandedLearner(m) || !h.wanted(m) }))
	switch {
	case len(h.members) > 0 && !h.quorum():
		return "the quorum is lost"
	case learners > 0 && !h.spec.Rollout.AllowReboot:
		return "a learner was rebooted, and may not be again"
	case up+learners < len(h.members):
		return "a member's machine is gone"
	}
	for name, node := range h.spec.Nodes {
		switch m := h.at(node.Address.Host); {
		case node.Paused:
			return name + " is paused"
		case m.member != 0 && h.member(m.member) == nil:
			return fmt.Sprintf("%s holds the data of a member that was removed", name)
		}
	}
	return ""
}
