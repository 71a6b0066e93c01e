package factory

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

const (
	attempts       = 4
	attemptTimeout = 30 * time.Second
	maxReply       = 64 << 10
)

// Client talks to one Image Factory.
type Client struct {
	// URL may hold a user and password, so messages give only its host.
	URL  *url.URL
	Dial dial.Func
	// Pause is the wait before the second attempt. It doubles for each further one.
	Pause time.Duration
}

// Register makes the factory serve a schematic, and returns its ID. Sending a
// schematic twice does no harm, so a failure that may pass is tried again.
func (c Client) Register(ctx context.Context, schematic Schematic) (string, error) {
	body, err := schematic.YAML()
	if err != nil {
		return "", err
	}
	want, err := schematic.ID()
	if err != nil {
		return "", err
	}
	client := &http.Client{Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}, Timeout: attemptTimeout}

	got, err := c.post(ctx, client, body)
	for attempt := 1; attempt < attempts && errors.As(err, new(passingError)) && ctx.Err() == nil; attempt++ {
		select {
		case <-ctx.Done():
		case <-time.After(c.Pause << (attempt - 1)):
			got, err = c.post(ctx, client, body)
		}
	}
	switch {
	case errors.As(err, new(passingError)):
		return "", fmt.Errorf("cannot register the schematic with the Image Factory at %s: %w. Check imageFactoryUrl and proxy, then run `pulumi up` again", c.URL.Host, err)
	case err != nil:
		return "", fmt.Errorf("cannot register the schematic with the Image Factory at %s: %w", c.URL.Host, err)
	case got != want:
		return "", fmt.Errorf("the Image Factory at %s gave the schematic the ID %.64s, not %s; a factory that signs users in makes them part of the ID, "+
			"which a preview cannot know. Give that ID as `schematic` in place of this resource", c.URL.Host, got, want)
	}
	return got, nil
}

// passingError is a failure that another attempt may not meet.
type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }

func (c Client) post(ctx context.Context, client *http.Client, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL.JoinPath("schematics").String(), bytes.NewReader(body))
	if err != nil {
		return "", errors.New("imageFactoryUrl is not a URL")
	}
	request.Header.Set("Content-Type", "application/yaml")
	request.Header.Set("User-Agent", version.UserAgent())
	response, err := client.Do(request)
	if withURL := new(url.Error); errors.As(err, &withURL) {
		return "", passingError{withURL.Err}
	} else if err != nil {
		return "", passingError{err}
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return "", passingError{err}
	}

	var created struct{ ID string }
	switch code := response.StatusCode; {
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests:
		return "", passingError{fmt.Errorf("it answered %s", response.Status)}
	case code == http.StatusBadRequest:
		return "", &RefusedError{Reason: fmt.Sprintf("%.300s", strings.Join(strings.Fields(string(reply)), " "))}
	case code >= http.StatusMultipleChoices:
		return "", fmt.Errorf("it answered %s; check imageFactoryUrl, and any user and password in it", response.Status)
	case json.Unmarshal(reply, &created) != nil || created.ID == "":
		return "", errors.New("its answer holds no ID, so it may not be an Image Factory; check imageFactoryUrl")
	}
	return created.ID, nil
}

// RefusedError is the factory's objection to a schematic, which it may quote.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return "it refused the schematic: " + e.Reason }
