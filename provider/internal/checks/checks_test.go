package checks_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/talos-native/pulumi-talos-native/provider/internal/checks"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

var since = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// objects are named a, b and so on. Their whole numbers are int64, as a client's are.
func objects(t *testing.T, texts ...string) (list []unstructured.Unstructured) {
	for i, text := range texts {
		var object unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
		object.SetNamespace("data")
		object.SetName(string(rune('a' + i)))
		list = append(list, object)
	}
	return list
}

func TestACheckNamesTheObjectAndTheExpression(t *testing.T) {
	const ready, notReady = `{status: {ready: true}}`, `{status: {ready: false}}`
	numbers := `{items: [` + strings.Repeat("1,", 200) + `1]}`
	for _, c := range []struct {
		expr    string
		objects []string
		want    cluster.CheckResult
	}{
		{"object.status.ready", []string{ready, ready}, cluster.CheckResult{}},
		{"object.status.ready", nil, cluster.CheckResult{Problem: "checks[0]: there is no Pool with the labels tier=ssd"}},
		{"object.status.ready", []string{ready, notReady}, cluster.CheckResult{Problem: "checks[0]: Pool data/b does not meet `object.status.ready`"}},
		{"object.status.ready", []string{notReady, ready, `{}`}, cluster.CheckResult{Problem: "checks[0]: Pool data/a does not meet `object.status.ready`, and 2 of 3 fail in all"}},
		{"object.status.ready", []string{`{}`}, cluster.CheckResult{Problem: "checks[0]: Pool data/a does not meet `object.status.ready` (it has no field status)"}},
		{"object.status", []string{ready}, cluster.CheckResult{Faulty: true,
			Problem: "checks[0].expr: on Pool data/a it gives a value of type map, not a boolean; compare it with something, as in object.status.phase == 'Ready'"}},
		{"object.items.all(a, object.items.all(b, object.items.all(c, a == c)))", []string{numbers}, cluster.CheckResult{Faulty: true,
			Problem: "checks[0].expr: on Pool data/a it exceeds the cost limit of 1000000; use fewer nested loops"}},
	} {
		check := cluster.Check{Path: "checks[0]", Kind: "Pool", LabelSelector: "tier=ssd", Expr: c.expr}
		require.Equal(t, c.want, checks.Judge(check, objects(t, c.objects...), since))
	}
}

func TestACheckShowsNoValueOfAnObjectAndNothingOfASecretInput(t *testing.T) {
	secret := objects(t, `{data: {password: "hunter2("}}`)
	for _, expr := range []string{
		"object.data.password == ''", "object.data.password", "timestamp(object.data.password) > since", "duration(object.data.password) > duration('1s')",
		"object.data[object.data.password] == ''", "'a'.matches(object.data.password)", "int(object.data.password) > 0",
	} {
		result := checks.Judge(cluster.Check{Kind: "Secret", Expr: expr}, secret, since)
		require.Contains(t, result.Problem, "Secret data/a", expr)
		require.NotContains(t, result.Problem, "hunter2", expr)
	}
	result := checks.Judge(cluster.Check{Path: "checks[0]", Kind: "Secret", Expr: "object.data.password == 'swordfish'", Secret: true}, secret, since)
	require.Equal(t, "checks[0]: it does not hold; it is secret, so no more is shown", result.Problem)
}

func TestTheDocumentedChecksJudgeRightly(t *testing.T) {
	samples := map[string]map[string]bool{
		"ceph.rook.io/v1 CephCluster": {
			`{status: {ceph: {health: HEALTH_OK, lastChecked: "2026-01-01T12:00:40Z"}}}`:   true,
			`{status: {ceph: {health: HEALTH_OK, lastChecked: "2026-01-01T11:59:40Z"}}}`:   false,
			`{status: {ceph: {health: HEALTH_WARN, lastChecked: "2026-01-01T12:00:40Z"}}}`: false,
			`{status: {phase: Progressing}}`:                                               false,
		},
		"longhorn.io/v1beta2 Volume": {
			`{status: {state: attached, robustness: healthy}}`:  true,
			`{status: {state: detached, robustness: unknown}}`:  true,
			`{status: {state: attached, robustness: degraded}}`: false,
			`{status: {state: attaching, robustness: unknown}}`: false,
			`{status: {state: detached, robustness: faulted}}`:  false,
		},
		"postgresql.cnpg.io/v1 Cluster": {
			`{spec: {instances: 3}, status: {phase: Cluster in healthy state, readyInstances: 3}}`: true,
			`{spec: {instances: 3}, status: {phase: Cluster in healthy state, readyInstances: 2}}`: false,
			`{spec: {instances: 3}, status: {phase: Switchover in progress, readyInstances: 3}}`:   false,
			`{spec: {instances: 3}, status: {phase: Cluster in healthy state}}`:                    false,
		},
	}
	page, err := os.ReadFile("../../../docs/rollouts.md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		var program struct {
			Rollout struct{ Checks []map[string]string }
		}
		require.NoError(t, yaml.Unmarshal(block[1], &program))
		for _, check := range program.Rollout.Checks {
			kind := check["apiVersion"] + " " + check["kind"]
			require.Contains(t, samples, kind)
			for object, holds := range samples[kind] {
				result := checks.Judge(cluster.Check{Expr: check["expr"]}, objects(t, object), since)
				require.False(t, result.Faulty, result.Problem)
				require.Equal(t, holds, result.Holds(), "%s: %s", kind, object)
			}
			delete(samples, kind)
		}
	}
	require.Empty(t, samples, "the page has no check for these")
}
