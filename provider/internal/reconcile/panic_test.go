package reconcile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// brittle panics at a status that holds a text.
type brittle struct {
	reconcile.Reporter
	at string
}

func (b brittle) Show(line status.Line) {
	if strings.Contains(line.Text, b.at) {
		panic("boom")
	}
}

func TestAPanicIsAnErrorThatKeepsTheStateReached(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.record.NodesToken = "token"
	result, err := reconcile.Up(w.Context(), reconcile.Env{Dial: loopback, Report: brittle{w.said, "bootstrap etcd"}}, w.job())
	require.ErrorContains(t, err, "the provider has a bug; please report it: boom")
	require.True(t, result.Changed)
	require.True(t, result.Record.Unfinished)
	require.Equal(t, w.At(0).Status().MachineID, result.Record.Nodes["cp-1"].MachineID)
	w.record = result.Record
	w.mustUp()

	// A machine is read by several goroutines, which no caller's recover covers.
	credentials, err := w.secrets.TalosClient("", time.Now(), time.Hour)
	require.NoError(t, err)
	connector, err := talos.NewConnector(loopback, credentials)
	require.NoError(t, err)
	client, err := connector.Connect(w.Context(), w.spec.Nodes["cp-1"].Address)
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Read(w.Context(), nil, func([]byte) (*cluster.Config, error) { panic("boom") })
	require.ErrorContains(t, err, "the provider has a bug; please report it: boom")
}
