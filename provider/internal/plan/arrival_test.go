package plan_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestAJoiningControlPlaneThatShowsFirstAtItsPrivateAddressIsNotRetired(t *testing.T) {
	t.Run("the reply to its config arrives", func(t *testing.T) { joinWithALaggingLook(t, false) })
	t.Run("the reply is lost", func(t *testing.T) { joinWithALaggingLook(t, true) })
}

func joinWithALaggingLook(t *testing.T, replyIsLost bool) {
	s := newStack(realConfigs)
	s.declare("cp-1", home("cp-1"))
	require.Equal(t, converged, s.up(faults{}).end)
	s.declare("cp-2", home("cp-2"))
	public, private := s.spec.Nodes["cp-2"].Address, cluster.Address{Host: "192.0.2.112"}

	var blank *cluster.Machine
	looks := 0
	joined := s.up(faults{losesReply: func() bool { return replyIsLost }, betweenLooks: func(r *run) {
		seen := *r.snapshot.At(public)
		if seen.Presence == cluster.Blank {
			blank = &seen
		}
		if !seen.Up() {
			return
		}
		looks++
		lagging, record := r.snapshot, r.record.Clone()
		seen.Address, seen.Via = private, s.spec.Nodes["cp-1"].Address
		lagging.Machines = maps.Clone(lagging.Machines)
		lagging.Machines[public], lagging.Machines[private] = blank, &seen
		record.Nodes["cp-2"] = cluster.NodeRecord{Role: cluster.ControlPlane, Address: public}
		for _, step := range plan.Make(r.goal, record, lagging, r.progress).Steps {
			require.Zero(t, step.Who.Former, step.Text)
		}
	}})
	require.Equal(t, converged, joined.end)
	require.Positive(t, looks)
}

func TestANodeThatRegistersWhileItsMachineStillShowsBlankIsNotDeleted(t *testing.T) {
	s := newStack(realConfigs)
	s.declare("cp-1", home("cp-1"))
	require.Equal(t, converged, s.up(faults{}).end)
	s.declare("w-1", home("w-1"))
	address := s.spec.Nodes["w-1"].Address

	var joining *run
	require.Equal(t, converged, s.up(faults{betweenLooks: func(r *run) { joining = r }}).end)
	require.True(t, joining.snapshot.Kubernetes.Nodes["w-1"].LeaseFresh)

	// This is the first look after a kill: nothing says that the config was sent.
	lagging, record := joining.snapshot, joining.record.Clone()
	lagging.Machines[address] = &cluster.Machine{Address: address, Presence: cluster.Blank, Hardware: lagging.At(address).Hardware}
	delete(record.Nodes, "w-1")
	steps := plan.Make(joining.goal, record, lagging, plan.NewProgress()).Steps
	require.NotEmpty(t, steps)
	for _, step := range steps {
		require.False(t, step.Ready(), step.Text)
	}
}

func TestWhatARebuiltMachineAddsWhileItStillShowsBlankIsNotTakenForTheOldOnes(t *testing.T) {
	for name, removal := range map[string]plan.Kind{"cp-3": plan.RemoveMember, "w-1": plan.DeleteNode} {
		t.Run(name, func(t *testing.T) {
			s := newStack(realConfigs)
			for _, declared := range []string{"cp-1", "cp-2", "cp-3", "w-1"} {
				s.declare(declared, home(declared))
			}
			require.Equal(t, converged, s.up(faults{}).end)
			address := s.spec.Nodes[name].Address
			s.plug(address.Host, s.spec.TalosVersion)
			s.refresh()
			stored := s.record.Clone()
			rebuilt := s.up(faults{})
			require.Equal(t, converged, rebuilt.end)

			// That run was killed. The first look of the next read the machine just before it took its config.
			lagging := rebuilt.snapshot
			lagging.Machines = maps.Clone(lagging.Machines)
			lagging.Machines[address] = &cluster.Machine{Address: address, Presence: cluster.Blank, Hardware: lagging.At(address).Hardware}
			removesAfter := func(looks ...cluster.Snapshot) bool {
				record, progress, steps := stored, plan.NewProgress(), []plan.Step(nil)
				for i, look := range looks {
					look.Now = look.Now.Add(time.Duration(i) * time.Second)
					record = plan.Learn(rebuilt.goal, record, look, progress)
					steps = plan.Make(rebuilt.goal, record, look, progress).Steps
				}
				return slices.ContainsFunc(steps, func(step plan.Step) bool { return step.Kind == removal && step.Ready() })
			}
			require.False(t, removesAfter(lagging))
			require.False(t, removesAfter(lagging, rebuilt.snapshot))
			require.True(t, removesAfter(lagging, lagging), "a machine that is still blank has added nothing")
		})
	}
}
