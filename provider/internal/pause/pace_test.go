package pause

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const shortest = 400 * time.Millisecond

// looks plays a wait, and gives the time of each look.
func looks(length time.Duration, state func(look int) string) (times []time.Duration) {
	var pace Pace
	for at := time.Duration(0); at < length; {
		times = append(times, at)
		at += pace.Next(time.Unix(0, 0).Add(at), shortest, state(len(times)))
	}
	return times
}

func TestOnlyALongWaitSlowsDown(t *testing.T) {
	times := looks(10*time.Minute, func(look int) string { return []string{"running", "crashed"}[look%2] })
	for i, at := range times[:len(times)-1] {
		switch pause := times[i+1] - at; {
		case at <= 13*time.Second:
			require.Equal(t, shortest, pause, "at %s", at)
		case at >= 3*time.Minute:
			require.Equal(t, longestPause, pause, "at %s", at)
		default:
			require.LessOrEqual(t, pause, at/8, "at %s", at)
		}
	}
}

func TestNewsQuickensTheLooksAgain(t *testing.T) {
	var pace Pace
	began := time.Unix(0, 0)
	pace.Next(began, shortest, "booting")
	require.Equal(t, longestPause, pace.Next(began.Add(time.Hour), shortest, "booting"))
	require.Equal(t, shortest, pace.Next(began.Add(time.Hour), shortest, "running"))
	pace.Reset()
	require.Equal(t, shortest, pace.Next(began.Add(2*time.Hour), shortest, "booting"))
}
