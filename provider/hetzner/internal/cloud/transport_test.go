package cloud

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func reply(status int, code string) *http.Response {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(fmt.Sprintf(`{"error": {"code": %q}}`, code)))}
}

func send(ctx context.Context, t *testing.T, method string, base roundTrip) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://127.0.0.1/servers", strings.NewReader("body"))
	require.NoError(t, err)
	return transport{base: base, hasToken: true}.RoundTrip(request)
}

func TestARequestIsRepeatedOnlyIfThatCannotMakeAnythingTwice(t *testing.T) {
	// The first reply is as given, or lost if it has no status. The second is a success.
	for name, c := range map[string]struct {
		method string
		status int
		code   string
		sent   int
	}{
		"a create over the rate limit": {http.MethodPost, 429, "rate_limit_exceeded", 2},
		"a create on a locked object":  {http.MethodPost, 423, "locked", 2},
		"a create that timed out":      {http.MethodPost, 504, "timeout", 1},
		"a create whose reply is lost": {http.MethodPost, 0, "", 1},
		"a delete whose reply is lost": {http.MethodDelete, 0, "", 2},
		"a read that failed":           {http.MethodGet, 503, "unavailable", 2},
		"a read that is refused":       {http.MethodGet, 401, "unauthorized", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			sent := 0
			_, _ = send(t.Context(), t, c.method, func(request *http.Request) (*http.Response, error) {
				body, err := io.ReadAll(request.Body)
				require.NoError(t, err)
				require.Equal(t, "body", string(body), name)
				switch sent++; {
				case sent > 1:
					return reply(http.StatusOK, ""), nil
				case c.status == 0:
					return nil, io.ErrUnexpectedEOF
				}
				return reply(c.status, c.code), nil
			})
			require.Equal(t, c.sent, sent, name)
		})
	}
}

func TestARateLimitThatNeverLiftsIsReportedAfterTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, sent := time.Now(), 0
		response, err := send(t.Context(), t, http.MethodGet, func(*http.Request) (*http.Response, error) {
			sent++
			return reply(http.StatusTooManyRequests, "rate_limit_exceeded"), nil
		})
		require.NoError(t, err)
		require.Equal(t, http.StatusTooManyRequests, response.StatusCode)
		require.InDelta(t, 10*time.Minute, time.Since(began), float64(15*time.Second))
		require.Less(t, sent, 110, "the limit refills by 600 in that time")
	})
}

func TestCtrlCWaitsForTheReplyToACreate(t *testing.T) {
	for method, want := range map[string]error{http.MethodPost: nil, http.MethodGet: context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := send(ctx, t, method, func(request *http.Request) (*http.Response, error) {
			cancel()
			return reply(http.StatusCreated, ""), request.Context().Err()
		})
		require.Equal(t, want, err, method)
	}
}
