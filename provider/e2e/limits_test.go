//go:build slow

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// manyNodes declares a control plane and workers at loopback addresses, for previews.
func manyNodes(count int) string {
	text := "nodes:\n  cp-1: {role: controlplane, address: 127.30.0.1}"
	for i := 1; i < count; i++ {
		text += fmt.Sprintf("\n  w-%d: {role: worker, address: 127.31.%d.%d}", i, i/250, i%250+1)
	}
	return text
}

func TestAPreviewTakesTwoThousandNodesAndRefusesPastTheLimit(t *testing.T) {
	t.Parallel()
	s := newStack(t, nil)
	s.declare(clusterOf(manyNodes(2000)))
	s.pulumi("preview").succeeds("configure cp-1", "more")
	s.declare(clusterOf(manyNodes(5001)))
	s.pulumi("preview").fails("5001 nodes are more than the limit of 5000")
}

func TestAlmostFourMebibytesOfPatchesReachTheNode(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(1))
	s := newStack(t, machines)
	const limit, head, line = 4 << 20, "cluster:\n  inlineManifests:\n  - name: big\n    contents: |\n", "      # a line that only takes up room\n"
	lines := (limit - len(head)) / len(line)
	s.declare(clusterOf(oneNode, untilEtcd, `patches: [{"fn::readFile": ./big.yaml}]`))

	s.write("big.yaml", head+strings.Repeat(line, lines+1))
	offline(t, machines, func() { s.up().fails("patches[0]", "the limit is 4 MiB") })
	s.write("big.yaml", head+strings.Repeat(line, lines))
	s.up().succeeds()
	require.Equal(t, lines, strings.Count(string(machines.At(0).ActiveConfig()), strings.TrimSpace(line)))
}
