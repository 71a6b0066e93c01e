package kube

import (
	"bufio"
	"context"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

// DeprecatedRequest is a deprecated API that some client has asked for.
type DeprecatedRequest struct {
	schema.GroupVersionResource
	// RemovedIn is a minor version such as 1.32, or empty.
	RemovedIn string
}

var metricLabel = regexp.MustCompile(`(\w+)="([^"]*)"`)

// DeprecatedRequests lists those that this API server has seen since it started.
func (c *Client) DeprecatedRequests(ctx context.Context) (requests []DeprecatedRequest, err error) {
	metrics, err := c.api.Discovery().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer metrics.Close()
	// The page has megabytes, of which this needs a few lines.
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		if !strings.HasPrefix(lines.Text(), "apiserver_requested_deprecated_apis{") {
			continue
		}
		labels := map[string]string{}
		for _, match := range metricLabel.FindAllStringSubmatch(lines.Text(), -1) {
			labels[match[1]] = match[2]
		}
		requests = append(requests, DeprecatedRequest{
			schema.GroupVersionResource{Group: labels["group"], Version: labels["version"], Resource: labels["resource"]}, labels["removed_release"],
		})
	}
	return requests, lines.Err()
}

// ServedVersions lists the versions in which the objects of a resource can be listed.
func (c *Client) ServedVersions(ctx context.Context, resource schema.GroupResource) (versions []string, err error) {
	get := func(into runtime.Object, path ...string) error {
		return UnlessGone(c.api.Discovery().RESTClient().Get().AbsPath(path...).Do(ctx).Into(into))
	}
	var group metav1.APIGroup
	if err := get(&group, "/apis", resource.Group); err != nil {
		return nil, err
	}
	for _, version := range group.Versions {
		var served metav1.APIResourceList
		if err := get(&served, "/apis", version.GroupVersion); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Name == resource.Resource && slices.Contains(r.Verbs, "list")
		}) {
			versions = append(versions, version.Version)
		}
	}
	return versions, nil
}

// Some names up to limit objects of a resource, in all namespaces.
func (c *Client) Some(ctx context.Context, resource schema.GroupVersionResource, limit int64) (ids []manifest.ID, err error) {
	resources, err := dynamic.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, err
	}
	page, err := resources.Resource(resource).List(ctx, metav1.ListOptions{Limit: limit})
	if err != nil {
		return nil, err
	}
	for i := range page.Items {
		ids = append(ids, manifest.IDOf(&page.Items[i]))
	}
	return ids, nil
}
