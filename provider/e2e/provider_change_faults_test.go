//go:build slow && faults

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChangeOfProviderDeletesNoServer(t *testing.T) {
	t.Parallel()
	s := emptyHetznerSubject(t, true).create()
	held := s.cloud.Held()

	s.step("A rename with no alias keeps the first cluster in the update that changes the provider too.", func() {
		s.use(s.original.asAnSDK(t).named("other")).up(carryOn).fails("as a rename without an alias does")
		s.use(s.original).up().succeeds()
		require.Equal(t, held, s.cloud.Held())
	})
	s.step("The change alone moves the children.", func() {
		s.changeProvider()
		require.Equal(t, held, s.cloud.Held())
	})

	t.Log("The old provider deletes a server that the new one has retired.")
	s.use(s.original.shrunk()).up().succeeds()
	require.Equal(t, held["servers"][1:], s.cloud.Held()["servers"])
	require.Empty(t, s.cloud.Held()["floatingIps"])
	s.machines.RequireNoViolations()
	s.destroy().succeeds()
	s.requireGone()
}
