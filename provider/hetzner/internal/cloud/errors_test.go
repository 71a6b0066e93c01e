package cloud

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// refusing is a client of an API that refuses every request.
func refusing(t *testing.T, token string, status int, code string) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Contains(t, r.UserAgent(), version.UserAgent())
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error": {"code": %q, "message": "no"}}`, code)
	}))
	t.Cleanup(server.Close)
	return New(new(net.Dialer).DialContext, token, server.URL)
}

// A refresh drops a resource from state on ErrGone, and its object would bill on.
func TestAnObjectThatCannotBeReadIsNotGone(t *testing.T) {
	for want, client := range map[string]*Client{
		"read placement group a: no (unauthorized). Hetzner does not know the token; check hcloudToken or HCLOUD_TOKEN": refusing(t, "token", http.StatusUnauthorized, "unauthorized"),
		errNoToken.Error(): refusing(t, " \n", http.StatusNotFound, "not_found"),
	} {
		err := client.ReadPlacementGroup(t.Context(), Ref{ID: 1, Name: "a"})
		require.EqualError(t, err, want)
		require.NotErrorIs(t, err, ErrGone)
	}
}
