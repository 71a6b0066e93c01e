package resources

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/talos-native/pulumi-talos-native/provider/internal/checks"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// Check is a condition on Kubernetes objects.
type Check struct {
	APIVersion    string  `pulumi:"apiVersion"`
	Kind          string  `pulumi:"kind"`
	Name          *string `pulumi:"name,optional"`
	Namespace     *string `pulumi:"namespace,optional"`
	LabelSelector *string `pulumi:"labelSelector,optional"`
	Expr          string  `pulumi:"expr"`
	Timeout       *string `pulumi:"timeout,optional"`
}

// Annotate describes a check.
func (c *Check) Annotate(a infer.Annotator) {
	const change = " Changing it changes no machine."
	a.Describe(&c, "A condition on Kubernetes objects. It must hold for every object that matches, and one must match.")
	a.Describe(&c.APIVersion, "The objects' API group and version, such as `ceph.rook.io/v1`. Required."+change)
	a.Describe(&c.Kind, "The objects' kind, such as `CephCluster`. Required."+change)
	a.Describe(&c.Name, "The name of the object. Defaults to any."+change)
	a.Describe(&c.Namespace, "The objects' namespace. Defaults to all."+change)
	a.Describe(&c.LabelSelector, "A selector of the objects, as `kubectl --selector` takes it. Defaults to none."+change)
	a.Describe(&c.Expr, "A CEL expression over `object` that gives a boolean, such as `object.status.phase == 'Ready'`. "+
		"The timestamp `since` is when the last node came back, or else when the wait began. Required."+change)
	a.Describe(&c.Timeout, "How long to wait for the check to hold, such as `30m`. Defaults to `timeouts.health`, or to a `ClusterHealth`'s `timeout`."+change)
}

func readChecks(in inferx.Input) (list []cluster.Check) {
	for _, item := range in.Items() {
		check := cluster.Check{
			Path: item.Path(), Secret: item.HasSecret(),
			APIVersion:    inferx.Parse(item.Get("apiVersion"), parseAPIVersion),
			Name:          strings.TrimSpace(item.Get("name").TextOr("")),
			Namespace:     inferx.Parse(item.Get("namespace"), parseNamespace),
			LabelSelector: inferx.Parse(item.Get("labelSelector"), parseSelector),
			Expr:          readExpr(item.Get("expr")),
			Timeout:       inferx.Parse(item.Get("timeout"), parseDuration),
		}
		check.Kind = inferx.Parse(item.Get("kind"), func(text string) (string, error) { return parseKind(text, check.APIVersion) })
		list = append(list, check)
	}
	return list
}

func readExpr(in inferx.Input) string {
	return inferx.Parse(in, func(text string) (string, error) {
		_, err := checks.Compile(text)
		if err != nil && in.HasSecret() {
			return "", errors.New("it does not compile to a boolean; it is secret, so give it as plain text to see why")
		}
		return strings.TrimSpace(text), err
	})
}

func parseAPIVersion(text string) (string, error) {
	version, err := schema.ParseGroupVersion(strings.TrimSpace(text))
	badGroup := version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0
	if err != nil || badGroup || len(validation.IsDNS1035Label(version.Version)) > 0 {
		return "", fmt.Errorf("%q is not an API version; give one such as v1 or ceph.rook.io/v1", text)
	}
	return version.String(), nil
}

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// parseKind knows Kubernetes's own kinds. Only the cluster can tell the others.
func parseKind(text, apiVersion string) (string, error) {
	kind := strings.TrimSpace(text)
	if !kindName.MatchString(kind) {
		return "", fmt.Errorf("%q is not a kind; give it as an object's manifest does, such as CephCluster", text)
	}
	if version, _ := schema.ParseGroupVersion(apiVersion); scheme.Scheme.IsVersionRegistered(version) && !scheme.Scheme.Recognizes(version.WithKind(kind)) {
		return "", fmt.Errorf("%q is not a kind of that apiVersion; take both from `kubectl api-resources`", text)
	}
	return kind, nil
}

func parseNamespace(text string) (string, error) {
	name := strings.TrimSpace(text)
	if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf("%q is not a namespace; give the name of one, or leave it out for all", text)
	}
	return name, nil
}

func parseSelector(text string) (string, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a label selector; give one such as app=db,tier!=cache", text)
	}
	return selector.String(), nil
}
