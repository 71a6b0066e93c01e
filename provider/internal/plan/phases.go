package plan

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// phase is the part of an update that a task belongs to.
type phase int

// The phases, in the order in which they are listed.
const (
	phaseAwait phase = iota + 1
	phaseClaim
	phaseRemoveDead
	phaseRepairAPI
	phaseDryRun
	phasePull
	phaseJoin
	phaseBootstrap
	phaseDefragment
	phaseMoveEndpoint
	phaseReinstall
	phaseRemoveLive
	phaseChange
	phaseTrust
	phaseRenewFirst
	phaseIssue
	phaseRestartPods
	phaseIssueWorkers
	phaseRetireTalos
	phaseRetireWorkers
	phaseRenewLast
	phaseRetire
	phaseRevoke
	phaseRecover
	phaseLabel
	phaseManifests
	phaseBackupJob
	phaseHealth

	// phaseRestoreAtOnce is what a restore does beside its stages.
	phaseRestoreAtOnce
	phaseRestore
	phaseRestartKubelets

	phaseResetWorkers
	phaseResetRelayed
	phaseResetControlPlanes
)

// phaseTraits are all that the rules know of a phase.
type phaseTraits struct {
	// waitsFor picks the steps, listed earlier or running, that must be done
	// first. Phases are no barriers, since a silent worker must hold up no other.
	waitsFor func(*state, Step) bool
	// rollout is set if the tasks change working nodes.
	rollout bool
	// teardown is set for a restore and a destroy, which have no quorum to keep.
	teardown bool
}

var phases = map[phase]phaseTraits{
	phaseDefragment:   {waitsFor: precedesDefragment},
	phaseMoveEndpoint: {rollout: true, waitsFor: precedesRemovals},
	phaseReinstall:    {rollout: true, waitsFor: precedesRemovals},
	phaseRepairAPI:    {rollout: true, waitsFor: precedesChanges},
	phaseChange:       {rollout: true, waitsFor: precedesChanges},
	phaseManifests: {waitsFor: func(_ *state, step Step) bool {
		return step.Rolls() || step.Kind == RevokeTokens || step.Role == cluster.ControlPlane && step.Kind != Await
	}},
	// The control planes' config makes Talos grant the role, and its manifests bring the kind that asks for it.
	phaseBackupJob: {waitsFor: func(_ *state, step Step) bool {
		return step.Kind == SyncManifests || step.Role == cluster.ControlPlane && step.Kind != Await
	}},
	phaseHealth: {waitsFor: anyStep},

	// Those of a rotation are barriers: a node that is left behind is cut off.
	phaseTrust:         {rollout: true, waitsFor: anyStep},
	phaseRenewFirst:    {waitsFor: anyStep},
	phaseIssue:         {rollout: true, waitsFor: anyStep},
	phaseRestartPods:   {waitsFor: anyStep},
	phaseIssueWorkers:  {rollout: true, waitsFor: anyStep},
	phaseRetireTalos:   {rollout: true, waitsFor: anyStep},
	phaseRetireWorkers: {rollout: true, waitsFor: anyStep},
	phaseRenewLast:     {waitsFor: anyStep},
	phaseRetire:        {rollout: true, waitsFor: anyStep},
	phaseRevoke:        {waitsFor: anyStep},

	phaseRestoreAtOnce:   {teardown: true},
	phaseRestore:         {teardown: true, waitsFor: anyStep},
	phaseRestartKubelets: {teardown: true, waitsFor: func(_ *state, step Step) bool { return step.Kind != RestartKubelet }},

	// A worker that reboots answers again only while a control plane is up, and a
	// control plane that is reached through another must go before that one.
	phaseResetWorkers: {teardown: true},
	phaseResetRelayed: {teardown: true, waitsFor: func(s *state, step Step) bool {
		return !s.progress.failed(step.Who) && step.Role == cluster.Worker
	}},
	phaseResetControlPlanes: {teardown: true, waitsFor: func(s *state, step Step) bool {
		return !s.progress.failed(step.Who) && (step.Role == cluster.Worker || relayed(step.Machine))
	}},
}

func anyStep(*state, Step) bool { return true }

// precedesChanges picks what a rollout needs settled: whose the nodes are, who is
// in etcd, and the changes of earlier phases. A running change is the budget's.
func precedesChanges(s *state, step Step) bool {
	switch step.Kind {
	case Bootstrap, Claim:
		return true
	case Configure, LeaveEtcd, RemoveMember:
		return step.Role == cluster.ControlPlane
	}
	return step.Rolls() && !s.progress.busy(step.Who)
}

// precedesRemovals is precedesChanges for a phase ahead of the removal of working
// nodes. The successor of a healthy control plane can only join after that.
func precedesRemovals(s *state, step Step) bool {
	successor := func(n *node) bool { return n.who() == step.Who && s.waitsForLiveLeaver(n) }
	return precedesChanges(s, step) && (step.Kind != Configure || !slices.ContainsFunc(s.controlPlanes, successor))
}
