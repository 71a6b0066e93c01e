package hetznertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

// SpecVariable names the environment variable with the path of an OpenAPI
// description of Hetzner's API. Without it, shared/data/hcloud-openapi.json is
// looked for in each directory above the working one.
const SpecVariable = "HCLOUD_OPENAPI"

// CheckRequests fails the test for each request that breaks the description. It
// checks nothing if there is none, and skips what the fake itself refused as
// invalid, since the client has heard of that.
func CheckRequests(t testing.TB, requests []hetzner.Request) {
	t.Helper()
	if len(requests) == 0 {
		return
	}

	spec, err := loadSpec()
	if err != nil {
		t.Errorf("load the OpenAPI description: %v", err)
		return
	}
	if spec == nil {
		t.Logf("requests were not checked against an OpenAPI description: set %s", SpecVariable)
		return
	}

	var reported []string
	for _, request := range requests {
		if request.Code == hetzner.InvalidInput || request.Code == hetzner.JSONError || slices.Contains(reported, request.Route) {
			continue
		}
		if err := check(spec, request); err != nil {
			reported = append(reported, request.Route)
			t.Errorf("%s %s breaks the OpenAPI description: %v", request.Method, request.Path, err)
		}
	}
}

// HasSpec reports whether CheckRequests has a description to check against.
func HasSpec() bool { return specPath() != "" }

func specPath() string {
	if path := os.Getenv(SpecVariable); path != "" {
		return path
	}
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		path := filepath.Join(dir, "shared", "data", "hcloud-openapi.json")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

var loadSpec = sync.OnceValues(func() (*openapi3.T, error) {
	if !HasSpec() {
		return nil, nil
	}
	spec, err := openapi3.NewLoader().LoadFromFile(specPath())
	if err != nil {
		return nil, err
	}
	for _, item := range spec.Paths.Map() {
		if item.Post != nil && item.Post.RequestBody != nil {
			if body := item.Post.RequestBody.Value.Content.Get("application/json"); body != nil {
				allowOwnClient(body.Schema.Value)
			}
		}
	}
	return spec, nil
})

// allowOwnClient lets through what Hetzner's own client sends: an ID as a number
// where the description has a string, and null for an image's missing description.
func allowOwnClient(body *openapi3.Schema) {
	either := openapi3.NewOneOfSchema(openapi3.NewStringSchema(), openapi3.NewIntegerSchema())

	for name := range body.Properties {
		switch name {
		case "server_type", "image", "load_balancer_type", "location":
			body.Properties[name] = either.NewRef()
		case "description":
			body.Properties[name].Value.Nullable = true
		case "ssh_keys":
			body.Properties[name] = openapi3.NewArraySchema().WithItems(either).NewRef()
		}
	}
}

func check(spec *openapi3.T, request hetzner.Request) error {
	_, pattern, _ := strings.Cut(request.Route, " ")
	item := spec.Paths.Find(pattern)
	if item == nil || item.GetOperation(request.Method) == nil {
		return errors.New("there is no such operation")
	}
	operation := item.GetOperation(request.Method)

	implied := []string{"page", "per_page"}
	if pattern == "/actions" {
		implied = append(implied, "sort", "status") // Hetzner's own client sends them while it waits
	}
	for name := range request.Query {
		if operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, name) == nil && !slices.Contains(implied, name) {
			return fmt.Errorf("there is no query parameter %q", name)
		}
	}

	ctx := context.Background()
	replay, err := http.NewRequestWithContext(ctx, request.Method, request.Path+"?"+request.Query.Encode(), bytes.NewReader(request.Body))
	if err != nil {
		return err
	}
	replay.Header.Set("Content-Type", "application/json")

	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true}
	options.WithCustomSchemaErrorFunc(func(err *openapi3.SchemaError) string { // the default quotes the body, secrets and all
		return strings.Join(err.JSONPointer(), ".") + ": " + err.Reason
	})
	return openapi3filter.ValidateRequest(ctx, &openapi3filter.RequestValidationInput{
		Request: replay, PathParams: map[string]string{"id": strconv.FormatInt(request.ID, 10)}, Options: options,
		Route: &routers.Route{Spec: spec, Path: pattern, PathItem: item, Method: request.Method, Operation: operation},
	})
}
