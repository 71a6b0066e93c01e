package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// harm says what is wrong with taking a step now, by the true state of the model
// and not by what was observed of it. It is empty if nothing is.
func (r *run) harm(step plan.Step) string {
	s, destroy := r.stack, r.goal.Destroy
	if harm := s.harmOfCredentials(step); harm != "" {
		return harm
	}
	switch step.Kind {
	case plan.Forget, plan.Backup, plan.SyncManifests, plan.VerifySnapshot, plan.SpendRestore, plan.ScheduleBackups, plan.UnscheduleBackups, plan.RenewAutoscaled, plan.RestartPods, plan.RevokeTokens:
		return ""
	case plan.Drain:
		return cmp.Or(s.harmToNode(step), r.harmOfDrain(step), r.harmToWorkloads(step))
	case plan.Uncordon, plan.Label, plan.DeleteNode:
		return s.harmToNode(step)
	}
	m := s.target(step)
	node, declared := s.spec.Nodes[step.Who.Name]
	itsPlace := declared && (node.Address.Host == m.host || node.MaintenanceAddress.Host == m.host)
	switch {
	case r.lacksSnapshot(step):
		return "it takes a risk without the snapshot that was asked for"
	case step.Kind == plan.RemoveMember:
		return s.harmOfRemoval(step.MemberID)
	case step.Kind == plan.Disarm:
		return r.harmOfMaintenance(step, m)
	case m.foreign, m.outsider && (!itsPlace || !s.spec.Adopt.Allowed()):
		return "it writes to a stranger"
	case step.Kind == plan.Configure && (!itsPlace || m.stage > accepted || node.MAC != "" && node.MAC != m.mac):
		return "it configures a machine that is not the node's"
	case step.Config != nil && m.config != nil && (m.config.Role != step.Config.Role || !m.outsider && m.config != m.userData && m.config.Mark.Node != step.Who.Name):
		return "it sends " + m.name() + " the config of another node"
	case destroy:
		return ""
	case node.Paused && itsPlace:
		return "it changes a paused node"
	case s.split() && slices.Contains([]plan.Kind{plan.Configure, plan.Reboot, plan.Rejoin, plan.Upgrade, plan.LeaveEtcd, plan.Reset, plan.Wipe}, step.Kind):
		return "it goes on while there are two etcd clusters"
	case step.Config.TooNewFor(m.talos), step.Kind == plan.Upgrade && m.config.TooNewFor(tagOf(step.Image)):
		return "it leaves a Talos with a config that it cannot read"
	case step.Kind == plan.Compact, step.Kind == plan.Defragment:
		return r.harmOfMaintenance(step, m)
	case step.Kind == plan.DryRun:
		return ""
	case m.losesFallback(step):
		return "it overwrites the version that the machine falls back on"
	case step.Kind == plan.Wipe:
		return r.harmOfReinstall(step, m)
	case step.Config != nil && step.Rolls() && step.Kind != plan.Install && s.asked(m):
		return "it changes in place a node that is to be wiped"
	case step.Kind == plan.Recover:
		return s.harmOfRecovery()
	case step.Kind == plan.WipeEtcd && s.strandedLearner(m):
		return ""
	case step.Kind == plan.WipeEtcd, step.Kind == plan.Reset && r.saved(m):
		return r.harmOfWipe(m)
	case step.Config != nil && m.config != nil && step.Kind != plan.Stage && cmp.Or(step.Config.Hostname, m.ownName) != m.name() && s.undrained(m):
		return "it renames a node undrained"
	case step.Kind == plan.Bootstrap:
		return s.harmOfBootstrap(m)
	case (step.Kind == plan.Reset || step.Kind == plan.LeaveEtcd && !s.asked(m)) && s.wanted(m):
		return "it removes a machine that is declared"
	case step.Kind == plan.LeaveEtcd:
		return s.harmOfRemoval(m.member)
	case step.Kind == plan.Reset || step.Kind == plan.Reboot || step.Kind == plan.Rejoin || step.Kind == plan.Upgrade || step.Kind == plan.Resize:
		return s.harmOfStop(step, m)
	}
	return ""
}

// wanted reports whether the program declares a machine, under the name that it has.
func (s *stack) wanted(m *machine) bool {
	if m.config == nil || m.wipes {
		return false
	}
	node := s.spec.Nodes[m.config.Mark.Node]
	return node.Address.Host == m.host && node.MaintenanceAddress.IsZero()
}

func (s *stack) harmToNode(step plan.Step) string {
	node := s.nodes[step.KubeNode.Name]
	switch {
	case node == nil:
	case node.outsider && !s.spec.Adopt.Allowed():
		return "it writes to a stranger's Node"
	case step.Kind == plan.DeleteNode && slices.ContainsFunc(s.machines, func(m *machine) bool { return m.id == node.machineID && m.name() == node.Name && s.wanted(m) }):
		return "it deletes the Node of a machine that is declared"
	}
	return ""
}

// harmOfBootstrap overlooks the data on a machine that neither state nor the
// program knows of, since nobody could ask that one.
func (s *stack) harmOfBootstrap(founder *machine) string {
	if s.record.Bootstrapped {
		return "it bootstraps a cluster that state knows to exist"
	}
	for _, m := range s.machines {
		if m != founder && (m.member != 0 || m.founding) && (s.wanted(m) || s.servesAPI(m)) {
			return "it starts a second etcd beside that of " + m.name()
		}
	}
	return ""
}

func (s *stack) harmOfRemoval(id uint64) string {
	member := s.member(id)
	if member == nil {
		return ""
	}
	voters, _, staying := s.census()
	had := 2*staying > voters
	for _, m := range s.machines {
		switch {
		case m.member != id:
		case m.outsider || s.wanted(m) && !s.asked(m):
			return "it removes the member of " + m.name() + ", which is to stay"
		case s.votes(m) && m.stage == running:
			staying--
		}
	}
	if !member.Learner && had && 2*staying <= voters-1 {
		return fmt.Sprintf("it costs the quorum: %d of %d members stay up", staying, voters-1)
	}
	return ""
}

func (s *stack) harmOfStop(step plan.Step, m *machine) string {
	voters, _, staying := s.census()
	member := s.member(m.member)
	// One or two members cannot keep a quorum through a reboot.
	wipes := step.Kind == plan.Reset || step.Kind == plan.Wipe
	warned := voters <= 2 && !wipes && step.Warning != ""
	switch {
	case m.stage != running:
	case !wipes && harmOfBoot(m, cmp.Or(step.Config, m.config)) != "":
		return harmOfBoot(m, cmp.Or(step.Config, m.config))
	case wipes && member != nil && !member.Learner && !s.quorum():
		return "it wipes etcd data while there is no quorum"
	case s.votes(m) && 2*staying > voters && 2*(staying-1) <= voters && !warned:
		return fmt.Sprintf("it costs the quorum: %d of %d members stay up", staying-1, voters)
	case !m.controlPlane() && s.undrained(m):
		return "it takes a worker down undrained"
	}
	return ""
}

// undrained reports whether pods that could have been evicted still run on a machine.
func (s *stack) undrained(m *machine) bool {
	node := s.nodes[m.name()]
	if node == nil || node.machineID != m.id || m.trouble == kubeletCrashes {
		return false
	}
	if node.Cordon.State == cluster.Skipped {
		return !s.spec.Rollout.SkipDrain && len(s.nodes) > 1
	}
	return node.Cordon.State != cluster.Drained && (node.Cordon.State != cluster.Abandoned || node.skipped)
}

// harmOfDrain counts the workers that we have taken out of service. One that
// does no work, or that a change of ours has hurt, may be drained beside them.
func (r *run) harmOfDrain(step plan.Step) string {
	node := r.nodes[step.KubeNode.Name]
	hurt := r.record.Nodes[step.Who.Name].RequiredHealth != cluster.LevelNone
	if node == nil || node.ControlPlane || node.Cordon.State != "" || !step.Evict && !step.Drain.Skip || hurt {
		return ""
	}
	out := 1
	for _, m := range r.machines {
		other := r.nodes[m.name()]
		if other == nil || other.ControlPlane || other.Cordon.State == "" || other.machineID != m.id {
			continue
		}
		if m.trouble == none && !m.wipes && !r.spec.Nodes[other.Mark.Node].Paused {
			out++
		}
	}
	if limit := r.spec.Rollout.MaxUnavailableWorkers; out > limit {
		return fmt.Sprintf("%d workers are out of service, and the limit is %d", out, limit)
	}
	return ""
}

func (r *run) lacksSnapshot(step plan.Step) bool {
	risky := step.Kind == plan.Upgrade || step.Kind == plan.LeaveEtcd || step.Kind == plan.RemoveMember || step.Kind == plan.Wipe
	taken := slices.ContainsFunc(r.log, func(line string) bool { return strings.Contains(line, "save a snapshot") })
	return risky && r.spec.Backup != nil && r.record.Bootstrapped && !taken
}

// saved reports whether this run has saved a machine's etcd data for a restore.
func (r *run) saved(m *machine) bool {
	for _, done := range r.progress.Done {
		if backup, ok := done[plan.Backup]; ok && backup.Occasion == plan.BeforeRestore && backup.Machine.ID == m.id {
			return true
		}
	}
	return false
}

func (r *run) harmOfWipe(m *machine) string {
	switch {
	case r.api():
		return "it wipes an etcd that works"
	case m.member != 0 && !r.saved(m):
		return "it wipes etcd data that it has not saved"
	}
	return ""
}

func (s *stack) harmOfRecovery() string {
	for _, m := range s.machines {
		if m.member != 0 && s.wanted(m) {
			return "it restores beside the etcd data of " + m.name()
		}
	}
	return ""
}
