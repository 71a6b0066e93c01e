package operation_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/operation"
)

var (
	home, other = operation.Component{Type: "Cluster", Name: "home"}, operation.Component{Type: "Cluster", Name: "other"}
	ours        = map[string]cluster.Node{"cp": {Address: cluster.Address{Host: "192.0.2.1"}}}
	theirs      = map[string]cluster.Node{"cp": {Address: cluster.Address{Host: "192.0.2.2"}}}
)

func targeting(targets ...operation.Target) func(*operation.Log) {
	return func(l *operation.Log) {
		for _, target := range targets {
			l.Target(home, target)
		}
	}
}

func TestOnlyADestroyMeetsNoObjection(t *testing.T) {
	for name, test := range map[string]struct {
		before    func(*operation.Log)
		objection string
	}{
		"a plain destroy":                    {func(*operation.Log) {}, ""},
		"a destroy that runs the program":    {func(l *operation.Log) { l.Declare(home, ours) }, ""},
		"removed beside another cluster":     {func(l *operation.Log) { l.Declare(other, theirs) }, ""},
		"a destroy that targets the secrets": {targeting(operation.Secrets, operation.Part), ""},
		"another cluster's VM is targeted":   {func(l *operation.Log) { l.Target(other, operation.Outside) }, ""},
		"its machines have another name":     {func(l *operation.Log) { l.Declare(other, ours) }, "declares its machines as those of other"},
		"another cluster was just made":      {func(l *operation.Log) { l.CreateNodes(other) }, "has also created other"},
		"a part is targeted":                 {targeting(operation.Part), "targets something"},
		"a VM is targeted":                   {targeting(operation.Outside, operation.Part, operation.Secrets), "targets something"},
	} {
		var log operation.Log
		test.before(&log)
		objection := log.Objection(home, ours)
		require.Equal(t, test.objection == "", objection == "", name)
		require.Contains(t, objection, test.objection, name)
	}
}

func TestAnIntentJudgesOnlyMachinesThatNothingElseHolds(t *testing.T) {
	for name, test := range map[string]struct {
		before func(*operation.Log)
		spent  bool
	}{
		"a destroy after a killed create": {func(*operation.Log) {}, false},
		"one that runs the program":       {func(l *operation.Log) { l.Declare(home, ours); l.KeepIntent(home, "token") }, false},
		"its ClusterNodes went first":     {func(l *operation.Log) { l.DeleteNodes(home) }, true},
		"it was replaced":                 {func(l *operation.Log) { l.KeepIntent(home, "successor") }, true},
		"the cluster was renamed":         {func(l *operation.Log) { l.Declare(other, ours) }, true},
	} {
		var log operation.Log
		test.before(&log)
		require.Equal(t, test.spent, log.IntentIsSpent(home, "token", ours), name)
	}
}
