package hetzner

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/internal/controllers"
)

const (
	apiPrefix      = "/v1"
	hourlyRequests = 3600
)

// A Request is one call of the API.
type Request struct {
	Time time.Time
	// Route is the method and the path's pattern, such as "DELETE /servers/{id}".
	Route        string
	Method, Path string
	// ID is the path's, or zero.
	ID    int64
	Query url.Values
	Body  []byte
	Token string
	// Controller names the stand-in that sent it, and is empty for any other client.
	Controller string

	// Status and Code are what the project answered, even if the reply was then
	// lost. They are zero until it has.
	Status int
	Code   Code
}

type (
	reply   map[string]any
	handler func(*call) (reply, error)
)

// call is a request on its way through a handler.
type call struct{ Request }

func decode[T any](r *call) (T, error) {
	var body T
	if len(r.Body) == 0 {
		return body, nil
	}
	err := json.Unmarshal(r.Body, &body)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return body, invalid(wrongType.Field, "has the wrong type")
	}
	if err != nil {
		return body, failure(JSONError, "invalid JSON: %v", err)
	}
	return body, nil
}

// withBody makes a handler of a function that takes the decoded body.
func withBody[B any](serve func(B) (reply, error)) handler {
	return func(r *call) (reply, error) {
		body, err := decode[B](r)
		if err != nil {
			return nil, err
		}
		return serve(body)
	}
}

func (c *Cloud) handle(route string, serve handler) {
	c.routes.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		request := Request{
			Time: time.Now(), Route: route, Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(),
			Token: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
		}
		request.ID, _ = strconv.ParseInt(r.PathValue("id"), 10, 64)
		request.Body, _ = io.ReadAll(io.LimitReader(r.Body, 8<<20))
		if name, ok := strings.CutPrefix(r.UserAgent(), controllers.AgentPrefix); ok {
			request.Controller, _, _ = strings.Cut(name, " ")
		}

		entry, verdict := c.arrive(r.Context(), request)
		status, body := c.answer(w.Header(), entry, request, verdict.Fail, serve)
		if verdict.AfterWork != nil {
			verdict.AfterWork()
		}

		switch verdict.LoseReply {
		case ByReset:
			panic(http.ErrAbortHandler)
		case ByGatewayTimeout:
			w.WriteHeader(http.StatusGatewayTimeout)
		default:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_, _ = w.Write(body)
		}
	})
}

// answer does a request's work, and fills in its entry in the record.
func (c *Cloud) answer(header http.Header, entry int, request Request, injected Code, serve handler) (status int, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()

	var result reply
	err := c.authorize(header, request)
	if err == nil && injected != "" {
		err = failure(injected, "simulated %s", strings.ReplaceAll(string(injected), "_", " "))
	}
	if err == nil {
		result, err = serve(&call{request})
	}
	if err == nil && request.Method != http.MethodGet {
		c.settle()
	}

	var code Code
	switch {
	case err != nil:
		refusal, ok := errors.AsType[*apiError](err)
		if !ok {
			c.note(err)
			refusal = &apiError{Code: ServerError, Message: err.Error()}
		}
		status, code, result = refusal.status(), refusal.Code, reply{"error": refusal}
	case result == nil:
		status = http.StatusNoContent
	case request.Method == http.MethodPost:
		status = http.StatusCreated
	default:
		status = http.StatusOK
	}
	if entry >= 0 {
		c.requests[entry].Status, c.requests[entry].Code = status, code
	}
	if result != nil {
		body, err = json.Marshal(result)
		c.note(err)
	}
	return status, body
}

func (c *Cloud) authorize(header http.Header, request Request) error {
	switch {
	case request.Token == OwnerToken:
		return nil
	case !slices.Contains([]string{Token, SecondToken, ReadOnlyToken}, request.Token):
		return failure(Unauthorized, "unable to authenticate")
	case !c.budget.spend(header):
		return failure(RateLimitExceeded, "limit of %d requests per hour reached", hourlyRequests)
	case request.Token == ReadOnlyToken && request.Method != http.MethodGet:
		return failure(Forbidden, "permission denied: the token is read-only")
	}
	return nil
}

// budget is the project's rate limit: a bucket that gains a request per refill.
type budget struct {
	left   float64
	refill time.Duration
	at     time.Time
}

func (b *budget) spend(header http.Header) bool {
	now := time.Now()
	b.left, b.at = min(hourlyRequests, b.left+float64(now.Sub(b.at))/float64(b.refill)), now

	allowed := b.left >= 1
	if allowed {
		b.left--
	}
	full := now.Add(time.Duration((hourlyRequests - b.left) * float64(b.refill)))
	header.Set("RateLimit-Limit", strconv.Itoa(hourlyRequests))
	header.Set("RateLimit-Remaining", strconv.Itoa(int(b.left)))
	header.Set("RateLimit-Reset", strconv.FormatInt(full.Unix(), 10))
	return allowed
}

// page answers a list request with its share of the items.
func page[T any](r *call, key string, items []T, view func(T) any) (reply, error) {
	number, err := strconv.Atoi(cmp.Or(r.Query.Get("page"), "1"))
	if err != nil || number < 1 || number > 1<<20 {
		return nil, invalid("page", "must be a positive number")
	}
	size, err := strconv.Atoi(cmp.Or(r.Query.Get("per_page"), "25"))
	if err != nil || size < 1 {
		return nil, invalid("per_page", "must be a positive number")
	}
	size = min(size, 50)
	last := max(1, (len(items)+size-1)/size)

	pagination := reply{"page": number, "per_page": size, "previous_page": nil, "next_page": nil, "last_page": last, "total_entries": len(items)}
	if number > 1 {
		pagination["previous_page"] = number - 1
	}
	if number < last {
		pagination["next_page"] = number + 1
	}
	share := items[min(len(items), (number-1)*size):min(len(items), number*size)]
	return reply{key: each(share, view), "meta": reply{"pagination": pagination}}, nil
}

// asksFor reports whether a filter of the query is absent or lists the value.
func (r *call) asksFor(filter, value string) bool {
	return !r.Query.Has(filter) || slices.Contains(r.Query[filter], value)
}
