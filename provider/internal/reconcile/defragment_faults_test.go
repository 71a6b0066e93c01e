//go:build faults

package reconcile_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAFullEtcdIsBroughtBackByOneUpdate(t *testing.T) {
	t.Parallel()
	const quota, piece = 16 << 20, 256 << 10
	w := newWorld(t, 3, 0, sim.Options{})
	w.spec.ControlPlanePatches = patches(fmt.Sprintf(`cluster: {etcd: {extraArgs: {quota-backend-bytes: "%d"}}}`, quota))
	w.spec.Defragment = "first"
	w.mustUp()
	require.NotContains(t, w.said.String(), "of its quota")
	require.Empty(t, w.Calls(sim.Method("EtcdDefragment")))
	requireKept := w.Sentinel()

	t.Log("Kubernetes is written to until etcd refuses.")
	configMaps := w.Kubernetes().CoreV1().ConfigMaps("default")
	write := func() (err error) {
		_, err = configMaps.Create(w.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "ballast-", Labels: map[string]string{"ballast": "true"}},
			BinaryData: map[string][]byte{"zeros": make([]byte, piece)},
		}, metav1.CreateOptions{})
		return err
	}
	var refusal error
	for i := 0; refusal == nil && i < 2*quota/piece; i++ {
		refusal = write()
	}
	require.ErrorContains(t, refusal, "database space exceeded")
	full := w.refresh().Health
	require.Contains(t, w.said.String(), "etcd has raised the alarm NOSPACE")
	require.Contains(t, w.said.String(), "etcd has reached 80% of its quota")

	t.Log("It is emptied, which makes its files no smaller.")
	require.NoError(t, configMaps.DeleteCollection(w.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "ballast"}))
	require.ErrorContains(t, write(), "database space exceeded")

	w.spec.Defragment = "second"
	require.Regexp(t, `(?s)defragment etcd on cp-1.*cp-2.*cp-3.*clear etcd's NOSPACE alarm`, w.preview().Text)

	w.ForgetCalls()
	w.mustUp()
	require.NotContains(t, w.said.String(), "of its quota")
	require.NotContains(t, w.said.String(), "could not be compacted")
	defragmented := w.callers(sim.Method("EtcdDefragment"))
	require.ElementsMatch(t, names("cp-1 cp-2 cp-3"), defragmented)
	require.Len(t, w.Calls(sim.Method("EtcdAlarmDisarm")), 1)
	require.NoError(t, write())
	requireKept()
	after := w.refresh().Health
	require.Equal(t, health.True, after.Status)
	require.Equal(t, after.Etcd.Leader, w.record.Nodes[defragmented[2]].Seen.MemberID, "the leader goes last")
	for name, node := range after.Nodes {
		require.Less(t, node.Database.Size, int64(quota/2), name)
	}
	t.Logf("before: %s\nafter: %s", full.Databases(), after.Databases())
}

func TestACorruptionThatIsFoundAfterTheLastLookIsNotDisarmed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	require.NoError(t, w.At(0).RaiseEtcdAlarm(w.Context(), sim.AlarmNoSpace))
	// The first look after the defragmentation has read the alarms by the time CORRUPT is raised.
	w.AddHook(sim.Hook{Match: sim.Method("EtcdDefragment"), Times: 1, After: func(context.Context, sim.Call) {
		w.AddHook(sim.Hook{Match: sim.Method("EtcdAlarmList"), Times: 1, After: func(ctx context.Context, _ sim.Call) {
			assert.NoError(t, w.At(0).RaiseEtcdAlarm(ctx, sim.AlarmCorrupt))
		}})
	}})
	w.spec.Defragment = "now"
	w.upFails("has raised the alarm CORRUPT")
	require.Empty(t, w.Calls(sim.Method("EtcdAlarmDisarm")))
}
