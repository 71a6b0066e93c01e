package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/operation"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// Config is the provider's configuration.
type Config struct {
	Proxy           *string `pulumi:"proxy,optional" provider:"secret"`
	ImageFactoryURL *string `pulumi:"imageFactoryUrl,optional"`
	HcloudToken     *string `pulumi:"hcloudToken,optional" provider:"secret"`
	HcloudEndpoint  *string `pulumi:"hcloudEndpoint,optional"`

	dial    dial.Func
	factory *url.URL
	hcloud  *HcloudProject
	// operation is what this process has seen of the Pulumi operation that it serves.
	operation *operation.Log
	handovers *handovers
}

// Annotate describes the configuration.
func (c *Config) Annotate(a infer.Annotator) {
	a.Describe(&c, "Turns machines into a Talos Linux Kubernetes cluster. No change of this configuration replaces a resource.")
	a.Describe(&c.Proxy, "An HTTP CONNECT or SOCKS5 proxy for every connection that the provider opens, such as `socks5://192.0.2.1:1080`. "+
		"Defaults to `TALOS_NATIVE_PROXY`; without that, `HTTPS_PROXY` and `NO_PROXY` apply. Changing it changes no machine.")
	a.Describe(&c.ImageFactoryURL, "The Image Factory that holds schematics and installer images. "+
		"Defaults to `TALOS_IMAGE_FACTORY_URL`, or else `https://factory.talos.dev`. Changing it changes the installer image in the config of each node that uses the factory.")
	a.Describe(&c.HcloudToken, "A Hetzner Cloud API token with Read & Write permission, for `hetzner:Cluster`. "+
		"Defaults to `HCLOUD_TOKEN`. Changing it restarts the cluster's controllers with the new token, unless they have a `clusterToken`; it must be of the same project.")
	a.Describe(&c.HcloudEndpoint, "The URL of the Hetzner Cloud API, for the provider and the cluster's controllers. "+
		"Defaults to `HCLOUD_ENDPOINT`, or else `https://api.hetzner.cloud/v1`. Changing it restarts the controllers.")
}

// Configure reads the environment on each run. As defaults in the schema, the
// variables would be saved in state, and a later destroy would use a stale proxy.
func (c *Config) Configure(context.Context) (err error) {
	c.operation, c.handovers = new(operation.Log), new(handovers)
	if c.dial, err = dial.New(setting(c.Proxy, "TALOS_NATIVE_PROXY")); err != nil {
		return fmt.Errorf("proxy: %w", err)
	}
	factory := cmp.Or(setting(c.ImageFactoryURL, "TALOS_IMAGE_FACTORY_URL"), "https://"+cluster.DefaultFactoryHost)
	c.factory, err = url.Parse(strings.TrimRight(strings.TrimSpace(factory), "/"))
	if err != nil || c.factory.Host == "" || (c.factory.Scheme != "https" && c.factory.Scheme != "http") {
		return errors.New("imageFactoryUrl: it is not an HTTP or HTTPS URL; give one such as https://factory.talos.dev")
	}
	c.hcloud = &HcloudProject{Token: setting(c.HcloudToken, "HCLOUD_TOKEN"), Endpoint: strings.TrimSpace(setting(c.HcloudEndpoint, "HCLOUD_ENDPOINT"))}
	return nil
}

func setting(configured *string, variable string) string {
	if configured != nil && *configured != "" {
		return *configured
	}
	return os.Getenv(variable)
}

func configOf(ctx context.Context) Config { return infer.GetConfig[Config](ctx) }

// envOf is how the reconciler reaches machines and the user during a call.
func envOf(ctx context.Context) reconcile.Env {
	return reconcile.Env{Dial: configOf(ctx).dial, Report: inferx.Log(ctx)}
}

func warn(ctx context.Context, warnings []string) {
	for _, warning := range warnings {
		inferx.Log(ctx).Warn(warning)
	}
}
