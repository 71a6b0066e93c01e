package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestTheElectionAfterARemovalIsNoReasonToRestore(t *testing.T) {
	s := declared("cp-1 cp-2")
	require.Equal(t, converged, s.up(faults{}).end)
	delete(s.spec.Nodes, "cp-2")

	var began time.Time
	var said []string
	r := s.up(faults{betweenLooks: func(r *run) {
		if began.IsZero() && slices.ContainsFunc(r.flights, func(f flight) bool { return f.step.Kind == plan.LeaveEtcd }) {
			began = r.now
		}
		for _, m := range s.machines {
			if m.trouble = none; !began.IsZero() && r.now.Sub(began) < 3*plan.SecondLook {
				m.trouble = etcdElects
			}
		}
		if r.plan.Refusal != nil {
			said = append(said, r.plan.Refusal.Reasons...)
		}
	}})
	require.Equal(t, converged, r.end, r)
	require.Equal(t, "the removal of cp-2 waits for etcd, which has yet to answer after the change of its members.", strings.Join(slices.Compact(said), "\n"))
}

func TestALossThatComesAndGoesIsNoReasonToRestore(t *testing.T) {
	s := declared("cp-1 cp-2 cp-3")
	require.Equal(t, converged, s.up(faults{}).end)
	s.at(home("cp-3")).trouble = off
	delete(s.spec.Nodes, "cp-3")

	looks := 0
	flap := func(*run) {
		for _, name := range []string{"cp-1", "cp-2"} {
			s.at(home(name)).trouble = []trouble{etcdElects, etcdIsSlow}[looks%2]
		}
		looks++
	}
	flap(nil)
	r := s.up(faults{betweenLooks: flap})
	require.Equal(t, wasRefused, r.end)
	require.NotContains(t, r.String(), "restore")
}
