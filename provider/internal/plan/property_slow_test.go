//go:build slow

package plan_test

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestNoneOfTenThousandHistoriesDoesHarmOrFailsToEnd(t *testing.T) {
	checks := flag.Lookup("rapid.checks").Value
	defer checks.Set(checks.String()) //nolint:errcheck // It has accepted that value before.
	require.NoError(t, checks.Set("10000"))
	rapid.Check(t, liveAHistory)
}
