package quorum_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/quorum"
)

// etcd has a member for each letter: h is healthy, d is down and l a learner.
// Their IDs count from 1.
func etcd(letters string) quorum.State {
	state := quorum.State{Declared: len(letters), Answering: len(letters)}
	for i, letter := range letters {
		state.Members = append(state.Members, quorum.Member{ID: uint64(i + 1), Name: fmt.Sprint("cp-", i+1), Healthy: letter == 'h', Learner: letter == 'l'})
	}
	return state
}

func TestWhatTheFirstMemberMayDo(t *testing.T) {
	for letters, want := range map[string]struct{ stop, warns, remove, add bool }{
		"h":     {stop: true, warns: true, add: true},
		"hh":    {stop: true, warns: true, remove: true, add: true},
		"hl":    {},
		"hd":    {},
		"hhl":   {remove: true},
		"hhh":   {stop: true, remove: true, add: true},
		"hhd":   {},
		"dhh":   {stop: true, remove: true},
		"hhhd":  {remove: true},
		"hhhhd": {stop: true, remove: true},
		"hhhdd": {},
	} {
		state := etcd(letters)
		stop := state.CanStop(quorum.Stop{ID: 1})
		_, remove := state.CanRemove(1)
		_, add := state.CanAdd()
		require.Equal(t, want, struct{ stop, warns, remove, add bool }{stop.Allowed, stop.Warning != "", remove.Allowed, add.Allowed}, letters)
		require.Equal(t, etcd(letters), state, "a question changes nothing")
	}
}

func TestASplitOrUnseenEtcdAnswersNo(t *testing.T) {
	split := etcd("hhh")
	split.Split, split.Problem = true, "the problem"
	for _, state := range []quorum.State{split, {Problem: "the problem"}} {
		_, remove := state.CanRemove(1)
		_, add := state.CanAdd()
		for _, verdict := range []quorum.Verdict{state.CanStop(quorum.Stop{ID: 1}), remove, add} {
			require.Equal(t, quorum.Verdict{Reason: "the problem"}, verdict)
		}
	}
	require.False(t, split.CanStop(quorum.Stop{Stopped: true, Repair: true}).Allowed)
}

func TestTheExceptionsToAStop(t *testing.T) {
	require.True(t, quorum.State{}.CanStop(quorum.Stop{Stopped: true}).Allowed, "a stopped member takes no vote with it")

	revert := quorum.Stop{ID: 1, Repair: true}
	require.True(t, quorum.State{Declared: 3, Answering: 3}.CanStop(revert).Allowed, "a revert needs no leader")
	require.False(t, quorum.State{Declared: 3, Answering: 2}.CanStop(revert).Allowed, "but every member in sight")
	require.Equal(t, quorum.Verdict{Reason: "taking it down would leave 1 of 3 etcd members healthy, and quorum needs 2. Not healthy: cp-3."}, etcd("hhd").CanStop(revert))

	growing := etcd("hh")
	growing.Declared = 3
	require.False(t, growing.CanStop(quorum.Stop{ID: 1}).Allowed, "two of three declared wait for the third")
}

func TestAForecastReplaysTheSameQuestions(t *testing.T) {
	state, verdict := etcd("hhd").CanRemove(3)
	require.True(t, verdict.Allowed)
	state, verdict = state.CanAdd()
	require.True(t, verdict.Allowed)
	state, verdict = state.CanRemove(1)
	require.True(t, verdict.Allowed)
	require.Len(t, state.Members, 2)
}
