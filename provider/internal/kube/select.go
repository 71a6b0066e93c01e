package kube

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// The ways in which a check can ask for what the cluster cannot have.
var (
	ErrUnknownAPI    = errors.New("the cluster does not serve that API version")
	ErrUnknownKind   = errors.New("the cluster cannot list that kind")
	ErrClusterScoped = errors.New("that kind has no namespace")
)

// Select lists the objects that a check is about.
func (c *Client) Select(ctx context.Context, check cluster.Check) ([]unstructured.Unstructured, error) {
	version, err := schema.ParseGroupVersion(check.APIVersion)
	if err != nil {
		return nil, ErrUnknownAPI
	}
	resource, err := c.resourceOf(ctx, version, check.Kind)
	if err != nil {
		return nil, err
	}
	if !resource.Namespaced && check.Namespace != "" {
		return nil, ErrClusterScoped
	}
	client, err := dynamic.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: check.LabelSelector}
	if check.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, check.Name).String()
	}
	return list[unstructured.Unstructured](ctx, client.Resource(version.WithResource(resource.Name)).Namespace(check.Namespace).List, options)
}

// resourceOf asks for one API version alone, so that another which is down, such as
// the metrics API in the middle of a rollout, fails nothing.
func (c *Client) resourceOf(ctx context.Context, version schema.GroupVersion, kind string) (metav1.APIResource, error) {
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	body, err := c.api.Discovery().RESTClient().Get().AbsPath(root, version.String()).SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return metav1.APIResource{}, ErrUnknownAPI
	}
	var served metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(body, &served)
	}
	if err != nil {
		return metav1.APIResource{}, err
	}
	for _, resource := range served.APIResources {
		if subresource := path.Dir(resource.Name) != "."; resource.Kind == kind && !subresource && slices.Contains(resource.Verbs, "list") {
			return resource, nil
		}
	}
	return metav1.APIResource{}, ErrUnknownKind
}

// ServerTime gives a moment of our clock by the API server's, which is the one that
// the cluster's own timestamps follow. The server tells whole seconds, so the result
// is rounded to the later side.
func (c *Client) ServerTime(moment time.Time) time.Time {
	return time.Unix(c.serverTime.Load()+1, 0).Add(-time.Since(moment))
}
