package cloud

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
)

const (
	requestTimeout = time.Minute
	// busyPatience bounds the wait for the rate limit, or for a locked object.
	busyPatience = 10 * time.Minute
	faultTries   = 5
)

// transport repeats the requests that are safe to repeat: any that Hetzner
// turned away unread, and after a fault all but a POST.
type transport struct {
	base     http.RoundTripper
	hasToken bool
}

func newTransport(dialer dial.Func, hasToken bool) transport {
	return transport{hasToken: hasToken, base: &http.Transport{
		DialContext: dialer, TLSHandshakeTimeout: handshakeTimeout, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second,
	}}
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !t.hasToken {
		return nil, errNoToken
	}
	started, faults := time.Now(), 0
	for try := 0; ; try++ {
		if err := request.Context().Err(); err != nil {
			return nil, err
		}
		response, code, err := t.send(request)
		again := false
		switch {
		case code == hcloud.ErrorCodeRateLimitExceeded, code == hcloud.ErrorCodeLocked, code == hcloud.ErrorCodeConflict:
			again = time.Since(started) < busyPatience
		case err != nil || response.StatusCode >= http.StatusInternalServerError:
			faults++
			again = request.Method != http.MethodPost && faults < faultTries
		}
		if !again || pause.For(request.Context(), backoff(try)+rand.N(backoff(try))) != nil {
			return response, err
		}
	}
}

// send makes one attempt, and reads the whole reply.
func (t transport) send(request *http.Request) (*http.Response, hcloud.ErrorCode, error) {
	ctx := request.Context()
	if request.Method == http.MethodPost {
		// The reply says what was made, so Ctrl-C waits for it.
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	attempt := request.Clone(ctx)
	if request.GetBody != nil {
		var err error
		if attempt.Body, err = request.GetBody(); err != nil {
			return nil, "", err
		}
	}
	response, err := t.base.RoundTrip(attempt)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, "", err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	var refusal schema.ErrorResponse
	if response.StatusCode < http.StatusBadRequest || json.Unmarshal(body, &refusal) != nil {
		return response, "", nil
	}
	return response, hcloud.ErrorCode(refusal.Error.Code), nil
}
