package reconcile

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// On a slow link the look that follows ends before the machine has answered, and so has no news of its own.
func TestLooksAreBriskAgainOnceASilentMachinesPortOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const brisk = time.Second
		booted := time.Now().Add(2*time.Minute + 2*brisk)
		dialer := func(context.Context, string, string) (net.Conn, error) {
			if time.Now().Before(booted) {
				return nil, errors.New("connection refused")
			}
			ours, theirs := net.Pipe()
			return ours, theirs.Close()
		}
		credentials, err := pki.Placeholder().TalosClient("os:admin", time.Now(), time.Hour)
		require.NoError(t, err)
		connector, err := talos.NewConnector(dialer, credentials)
		require.NoError(t, err)
		r := &run{view: view{observer: observe.New(t.Context(), observe.Options{Dial: dialer, Connector: connector})}}
		defer r.observer.Close()
		r.observer.Look(observe.Request{Targets: []cluster.Target{{Address: cluster.Address{Host: "127.0.0.1"}}}})

		pause := func() time.Duration { return r.pace.Next(time.Now(), brisk, "silent") }
		pause()
		time.Sleep(2 * time.Minute)
		require.Greater(t, pause(), 10*brisk)
		r.await(t.Context(), pause(), brisk)
		require.WithinRange(t, time.Now(), booted, booted.Add(brisk))
		require.Equal(t, brisk, pause())
	})
}
