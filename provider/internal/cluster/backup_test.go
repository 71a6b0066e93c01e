package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestAJobIsOverdueAfterTwoPeriodsButNotForAWeekend(t *testing.T) {
	// The first of January 2026 is a Thursday.
	at := func(day, hour, minute int) time.Time { return time.Date(2026, 1, day, hour, minute, 0, 0, time.UTC) }
	for _, test := range []struct {
		job           cluster.BackupJob
		fine, overdue time.Time
	}{
		{cluster.BackupJob{Schedule: "0 3 * * *", LastSuccess: at(1, 3, 5)}, at(3, 3, 4), at(3, 3, 6)},
		{cluster.BackupJob{Schedule: "0 3 * * *", LastSuccess: at(1, 3, 5).In(time.FixedZone("east", 5*3600))}, at(3, 3, 4), at(3, 3, 6)},
		{cluster.BackupJob{Schedule: "0 3 * * 1-5", LastSuccess: at(2, 3, 5)}, at(6, 2, 59), at(6, 3, 1)},
		{cluster.BackupJob{Schedule: "0 3 * * 1-5", LastSuccess: at(1, 3, 5)}, at(5, 2, 59), at(5, 3, 1)},
		{cluster.BackupJob{Schedule: "@hourly", Created: at(1, 0, 30)}, at(1, 2, 29), at(1, 2, 31)},
	} {
		require.False(t, test.job.Overdue(test.fine), test)
		require.True(t, test.job.Overdue(test.overdue), test)
	}
}
