package plan

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// declaredKinds reads every constant of type Kind from the package's source.
func declaredKinds(t *testing.T) (declared []Kind) {
	paths, err := filepath.Glob("*.go")
	require.NoError(t, err)
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) == 0 {
				continue
			}
			if name, ok := spec.Type.(*ast.Ident); ok && name.Name == "Kind" {
				text, err := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
				require.NoError(t, err)
				declared = append(declared, Kind(text))
			}
		}
	}
	return declared
}

func TestEveryKindSaysWhatItDisrupts(t *testing.T) {
	require.ElementsMatch(t, declaredKinds(t), slices.Collect(maps.Keys(kinds)), "each Kind needs a row in kinds")
	for kind, row := range kinds {
		require.NotZero(t, row.etcd, "%s must say what it does to etcd", kind)
		require.False(t, row.reboots && (row.etcd == keeps || row.etcd == prepares), "%s reboots, so it must pass the quorum gate", kind)
		require.True(t, row.waits || slices.Contains([]Timeout{ReachTimeout, BootTimeout, HealthTimeout}, row.retry), "%s needs a timeout for its retries", kind)
	}
}

// scheduled gives a step to the scheduler, as a builder that
// knows nothing of any rule would. Nothing of the cluster answers.
func scheduled(kind Kind, role cluster.Role) Step {
	spec := cluster.Spec{Nodes: map[string]cluster.Node{"node": {Role: role}}}
	s := newState(Goal{Spec: spec}, cluster.Record{Bootstrapped: true}, cluster.Snapshot{}, NewProgress())
	n := s.nodes[0]
	n.Machine.Services = map[string]cluster.Service{"etcd": {State: "Running"}}
	return newSchedule(s).add([]task{n.task(phaseClaim, n.step(kind, string(kind)))}).steps[0]
}

func TestNoKindThatCostsAVoteGetsPastTheQuorumGate(t *testing.T) {
	require.True(t, scheduled(Apply, cluster.ControlPlane).Ready())
	for kind, row := range kinds {
		if row.etcd != keeps && row.etcd != prepares {
			step := scheduled(kind, cluster.ControlPlane)
			require.False(t, step.Ready(), kind)
			require.Equal(t, "etcd cannot be seen: no control plane answers", step.Blocked.Reason, kind)
		}
	}
}

func TestAStepIsBlockedUnlessTheSchedulerKnowsBetter(t *testing.T) {
	require.False(t, Step{}.Ready())
	require.False(t, scheduled(Await, cluster.Worker).Ready())
	require.Equal(t, Fatal, scheduled("a kind with no row", cluster.Worker).Blocked.Timeout)
}
