package factory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// buildPatience allows for a factory that builds an image when it is first asked for.
const buildPatience = 5 * time.Minute

// Download opens a file that Locate has placed at this factory. It tries once, and only
// the context bounds the reading. The password does not follow a redirect to another domain.
func (c Client) Download(ctx context.Context, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("imageFactoryUrl is not a URL")
	}
	request.Header.Set("User-Agent", version.UserAgent())
	if login := c.URL.User; login != nil {
		password, _ := login.Password()
		request.SetBasicAuth(login.Username(), password)
	}
	transport := &http.Transport{DialContext: c.Dial, DisableKeepAlives: true, TLSHandshakeTimeout: attemptTimeout, ResponseHeaderTimeout: buildPatience}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if withURL := new(url.Error); errors.As(err, &withURL) {
		// After a redirect the URL may hold a signature.
		err = withURL.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the Image Factory at %s: %w; check imageFactoryUrl and proxy", c.URL.Host, err)
	}
	remedy := "run `pulumi up` again later"
	switch code := response.StatusCode; {
	case code == http.StatusOK:
		return response.Body, nil
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		remedy = "check the user and password in imageFactoryUrl"
	case code < http.StatusInternalServerError && code != http.StatusTooManyRequests:
		remedy = "check that it has this talosVersion and schematic"
	}
	response.Body.Close()
	return nil, fmt.Errorf("the Image Factory at %s answered %s; %s", c.URL.Host, response.Status, remedy)
}
