//go:build faults

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestEachNewValueOfDefragmentActsOnce(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(1))
	s, defragmentations := newStack(t, machines), sim.Method("EtcdDefragment")

	s.declare(clusterOf(oneNode, untilEtcd, "defragment: first"))
	s.up().succeeds()
	require.Empty(t, machines.Calls(defragmentations))

	s.declare(clusterOf(oneNode, untilEtcd, "defragment: second"))
	offline(t, machines, func() { s.preview().succeeds("defragment etcd on cp-1") })
	s.up().succeeds("defragment etcd on cp-1")
	require.Len(t, machines.Calls(defragmentations), 1)

	s.declare(clusterOf(oneNode, untilEtcd, impatience, "defragment: second"))
	s.up().succeeds()
	require.Len(t, machines.Calls(defragmentations), 1, "state holds that the value is spent")
}
