package kube_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// client-go would ignore the UserAgent of its config, since it is given an HTTP client.
func TestARequestNamesTheProvider(t *testing.T) {
	api, agent := kubetest.Start(t), make(chan string, 1)
	api.Mux.HandleFunc("GET 127.0.0.1/readyz", func(_ http.ResponseWriter, r *http.Request) { agent <- r.UserAgent() })
	require.NoError(t, api.Client.Ready(t.Context()))
	require.Len(t, agent, 1)
	require.Equal(t, version.UserAgent(), <-agent)
}
