package observe_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

var (
	first, second = cluster.Address{Host: "127.0.0.1"}, cluster.Address{Host: "127.0.0.2"}
	both          = observe.Request{Targets: []cluster.Target{{Address: first, ControlPlane: true}, {Address: second}}}
)

func newObserver(t *testing.T, dialer dial.Func) *observe.Observer {
	credentials, err := pki.Placeholder().TalosClient("os:admin", time.Now(), time.Hour)
	require.NoError(t, err)
	connector, err := talos.NewConnector(dialer, credentials)
	require.NoError(t, err)
	observer := observe.New(t.Context(), observe.Options{Dial: dialer, Connector: connector, Kubernetes: &pki.Client{}})
	t.Cleanup(observer.Close)
	return observer
}

func TestHungMachinesCostOneDeadlineTogetherAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observer := newObserver(t, func(ctx context.Context, _, _ string) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() })
		began := time.Now()
		many := both
		for i := range 200 {
			many.Targets = append(many.Targets, cluster.Target{Address: cluster.Address{Host: "127.0.1." + strconv.Itoa(i)}})
		}
		require.Len(t, observer.Look(many).Machines, 202)
		require.Equal(t, observe.ProbeDeadline, time.Since(began))

		observer.Look(both)
		require.Less(t, time.Since(began), observe.ProbeDeadline+time.Second)

		time.Sleep(time.Minute)
		seen := observer.Look(both).Machines[second]
		require.Equal(t, &cluster.Machine{Address: second, Presence: cluster.Silent, Problem: "no answer in time", SilentSince: began}, seen)
	})
}

func TestAPanicInOneProbeSpoilsNoOther(t *testing.T) {
	observer := newObserver(t, func(_ context.Context, _, address string) (net.Conn, error) {
		if address == first.HostPort() {
			panic("a bug")
		}
		return nil, errors.New("connection refused")
	})
	seen := observer.Look(both).Machines
	require.Equal(t, "the probe failed: a bug", seen[first].Problem)
	require.Equal(t, "connection refused", seen[second].Problem)
}

func TestOnlyAPortThatWasShutIsNewsWhenItOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		booted := time.Now().Add(time.Minute)
		observer := newObserver(t, func(_ context.Context, _, address string) (net.Conn, error) {
			if address == first.HostPort() && time.Now().Before(booted) {
				return nil, errors.New("connection refused")
			}
			ours, theirs := net.Pipe()
			return ours, theirs.Close()
		})
		require.Equal(t, cluster.Silent, observer.Look(both).Machines[second].Presence)

		<-observer.WatchPorts(t.Context(), time.Second)
		require.WithinRange(t, time.Now(), booted, booted.Add(time.Second))
	})
}

func TestAnAddressIsRememberedUntilItIsDropped(t *testing.T) {
	observer := newObserver(t, func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("connection refused") })
	observer.Look(both)
	require.Len(t, observer.Look(observe.Request{}).Machines, 2)

	observer.Retain(map[cluster.Address]bool{second: true})
	seen := observer.Look(observe.Request{}).Machines
	require.Len(t, seen, 1)
	require.Contains(t, seen, second)
}

func TestAKubeletCountsAsHeardOnlyOnceItsLeaseIsSeenToChange(t *testing.T) {
	api, name := kubetest.Start(t), metav1.ObjectMeta{Name: "w-1"}
	api.Nodes = []corev1.Node{{ObjectMeta: name}}
	api.Leases = []coordinationv1.Lease{{ObjectMeta: name, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}}}
	observer := newObserver(t, new(net.Dialer).DialContext)
	lastBeat := func() time.Time {
		nodes := observer.Look(observe.Request{Kubernetes: true, Endpoint: api.URL}).Kubernetes.Nodes
		require.Contains(t, nodes, "w-1")
		return nodes["w-1"].LastBeat
	}
	require.Zero(t, lastBeat())
	require.Zero(t, lastBeat())

	api.Leases[0].Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-time.Hour)))
	heard := lastBeat()
	require.WithinDuration(t, time.Now(), heard, time.Minute, "by our clock, not the node's")
	require.Equal(t, heard, lastBeat())
}

func TestAnAPIThatCannotBeListedIsNotTakenForAnEmptyOne(t *testing.T) {
	api := kubetest.Start(t)
	api.Mux.HandleFunc("GET /api/v1/namespaces/kube-system/pods", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "etcdserver: leader changed", http.StatusInternalServerError)
	})
	observer := newObserver(t, new(net.Dialer).DialContext)
	seen := observer.Look(observe.Request{Kubernetes: true, Endpoint: api.URL}).Kubernetes
	require.True(t, seen.Answered)
	require.False(t, seen.Listed)
	_, err := observer.Kube()
	require.ErrorContains(t, err, "etcdserver: leader changed")
}
