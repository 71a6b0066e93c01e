package dial_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
)

// target is never dialled: the test's proxy answers in its place.
const target = "127.0.0.1:22"

func through(t *testing.T, userinfo string, proxy http.HandlerFunc) dial.Func {
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	dialer, err := dial.New(strings.Replace(server.URL, "//", "//"+userinfo, 1))
	require.NoError(t, err)
	return dialer
}

func TestATunnelKeepsWhatTheServerSaysFirst(t *testing.T) {
	dialer := through(t, "user:secret@", func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+r.Method+" "+r.Host+" "+r.Header.Get("Proxy-Authorization"))
	})
	conn, err := dialer(t.Context(), "tcp", target)
	require.NoError(t, err)
	defer conn.Close()
	greeting, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, "CONNECT "+target+" Basic dXNlcjpzZWNyZXQ=", string(greeting))
}

func TestAProxysRefusalIsReportedWithoutItsPassword(t *testing.T) {
	dialer := through(t, "user:secret@", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) })
	_, err := dialer(t.Context(), "tcp", target)
	require.ErrorContains(t, err, "it answered 407")
	require.NotContains(t, err.Error(), "secret")

	for text, remedy := range map[string]string{"user:secret@127.0.0.1": "write it as http://", "ftp://user:secret@127.0.0.1": "use http, https or socks5"} {
		_, err := dial.New(text)
		require.ErrorContains(t, err, remedy)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestASilentProxyIsLeftWhenTheCallerGivesUp(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	dialer := through(t, "", func(_ http.ResponseWriter, r *http.Request) {
		giveUp()
		<-r.Context().Done()
	})
	_, err := dialer(ctx, "tcp", target)
	require.ErrorIs(t, err, context.Canceled)
}
