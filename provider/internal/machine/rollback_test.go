//go:build slow

package machine_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// It waits out Talos's minute.
func TestATriedConfigThatCutsTheMachineOffUndoesItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, simtest.Machines(1))
	good := in(machine.Try, s.spec(0, "cp-1"))
	record := s.up(good, machine.Record{})
	s.At(0).CutOffWhen(func(config []byte) bool { return bytes.Contains(config, []byte("mtu: 70")) })
	s.changes()

	result, err := machine.Up(t.Context(), s.env, in(machine.Try, s.spec(0, "cp-1", "{apiVersion: v1alpha1, kind: LinkConfig, name: enp0s3, mtu: 70}")), record)
	require.ErrorContains(t, err, "Talos has rolled it back")
	require.Equal(t, []string{"ApplyConfiguration TRY"}, s.changes())
	require.Equal(t, machine.Applied, result.Record.Status(good.Config))
	s.up(good, result.Record)
}
