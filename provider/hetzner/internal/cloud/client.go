// Package cloud is the provider's client of the Hetzner Cloud API.
//
// Each Ensure looks at what exists and makes the calls that are missing, so it
// can be cut off anywhere and run again. Each Delete reads the object's mark
// first, and touches nothing of anybody else's.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// Client talks to one Hetzner Cloud project. One serves a whole run, so that
// its callers share the polls of actions and what never changes.
type Client struct {
	// Token and Endpoint are as they were given. Either may be empty.
	Token, Endpoint string

	api     *hcloud.Client
	dial    dial.Func
	actions *actionWatcher

	serverTypes memo[[]*hcloud.ServerType]
	locations   memo[[]*hcloud.Location]
}

// New prepares a client. It opens no connection.
func New(dialer dial.Func, token, endpoint string) *Client {
	c := &Client{Token: strings.TrimSpace(token), Endpoint: endpoint, dial: dialer}
	c.api = hcloud.NewClient(
		hcloud.WithToken(c.Token),
		hcloud.WithEndpoint(cmp.Or(endpoint, hcloud.Endpoint)),
		hcloud.WithApplication(version.Product, version.Number),
		hcloud.WithHTTPClient(&http.Client{Transport: newTransport(dialer, c.Token != "")}),
		// Its own retries would send a create again after a timeout.
		hcloud.WithRetryOpts(hcloud.RetryOpts{BackoffFunc: hcloud.ConstantBackoff(0)}),
	)
	c.actions = newActionWatcher(c.api)
	return c
}

// Reporter is how long work reaches the user.
type Reporter interface {
	Show(status.Line)
	Warn(message string)
}

// converge runs a function that looks and then acts, and runs it again if the
// outcome of one of its calls is in doubt. The tries are few, since Hetzner
// has blocked accounts for looping on a name that is taken.
func converge(ctx context.Context, what string, step func() error) error {
	const tries = 3
	err := step()
	for try := 1; try < tries && inDoubt(err) && pause.For(ctx, backoff(try)) == nil; try++ {
		err = step()
	}
	return explain(what, err)
}

// until polls a condition, ever less often.
func until(ctx context.Context, patience time.Duration, holds func() (bool, error)) error {
	deadline := time.Now().Add(patience)
	for try := 0; ; try++ {
		if done, err := holds(); done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w after %s", errGaveUp, patience)
		}
		if err := pause.For(ctx, backoff(try)); err != nil {
			return err
		}
	}
}

var errGaveUp = errors.New("gave up")

// backoff doubles from a tenth of a second to about six.
func backoff(try int) time.Duration { return 100 * time.Millisecond << min(try, 6) }

// afterwards is a context for what must be done even after Ctrl-C.
func afterwards(ctx context.Context, patience time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), patience)
}

func labelled(selector string) hcloud.ListOpts {
	const largestPage = 50
	return hcloud.ListOpts{LabelSelector: selector, PerPage: largestPage}
}
