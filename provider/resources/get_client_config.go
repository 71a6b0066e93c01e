package resources

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// GetClientConfig is the function that issues client credentials.
func GetClientConfig() infer.InferredFunction {
	return inferx.Function[ClientConfigArgs](inferx.Meta{
		Token: "index:getClientConfig",
		Description: "Issues a talosconfig and a kubeconfig from a cluster's secrets, offline. " +
			"The same arguments give the same text on every run until a third of the lifetime is left, so what uses them shows no diff in between.",
	}, getClientConfig)
}

// ClientConfigArgs are the arguments of getClientConfig.
type ClientConfigArgs struct {
	SecretsYAML        string   `pulumi:"secretsYaml" provider:"secret"`
	ClusterName        string   `pulumi:"clusterName"`
	TalosAddresses     []string `pulumi:"talosAddresses,optional"`
	KubernetesEndpoint *string  `pulumi:"kubernetesEndpoint,optional"`
	Role               *string  `pulumi:"role,optional"`
	User               *string  `pulumi:"user,optional"`
	Groups             []string `pulumi:"groups,optional"`
	Lifetime           *string  `pulumi:"lifetime,optional"`
}

// Annotate describes the arguments.
func (c *ClientConfigArgs) Annotate(a infer.Annotator) {
	a.Describe(&c.SecretsYAML, "The cluster's secrets. Required.")
	a.Describe(&c.ClusterName, "The name of the context in both files. Required.")
	a.Describe(&c.TalosAddresses, "The control planes' own addresses, never a VIP. They become the talosconfig's endpoints and nodes. Defaults to none, which leaves them to `talosctl`'s flags.")
	a.Describe(&c.KubernetesEndpoint, "Where the kubeconfig reaches the API: a URL, or a bare host for port 6443. Defaults to port 6443 of the first of `talosAddresses`; with neither, the kubeconfig is empty.")
	a.Describe(&c.Role, "The Talos role: `os:admin`, `os:operator`, `os:reader` or `os:etcd:backup`. Defaults to `os:admin`, whose kubeconfig is an administrator's. "+
		"With any other, the kubeconfig's user and group default to the role's name, and may do only what you bind to them.")
	a.SetDefault(&c.Role, adminRole)
	a.Describe(&c.User, "Whom both certificates name, such as `alice`. Kubernetes shows it in its audit log, and RBAC can bind to it. It takes no right away: `groups` and `role` do. "+
		"Defaults to `admin` in Kubernetes, or to the name of a lesser `role`.")
	a.Describe(&c.Groups, "The kubeconfig's groups in Kubernetes. They do not limit the talosconfig, with which `os:admin` can fetch an administrator's kubeconfig. "+
		"Defaults to `system:masters`, which may do everything, or to the name of a lesser `role`.")
	a.Describe(&c.Lifetime, "How long the certificates last at most, such as `720h`. They cannot be revoked. Defaults to `8760h`, a year.")
	a.SetDefault(&c.Lifetime, "8760h")
}

// ClientConfig is the result of getClientConfig.
type ClientConfig struct {
	Talosconfig string `pulumi:"talosconfig" provider:"secret"`
	Kubeconfig  string `pulumi:"kubeconfig" provider:"secret"`
}

// Annotate describes the result.
func (c *ClientConfig) Annotate(a infer.Annotator) {
	a.Describe(&c.Talosconfig, "The talosconfig, for `talosctl` and for this provider's resources.")
	a.Describe(&c.Kubeconfig, "The kubeconfig. It is empty if no address of the Kubernetes API was given.")
}

const adminRole = "os:admin"

func getClientConfig(_ context.Context, in inferx.Input) (config ClientConfig, err error) {
	secrets := inferx.Parse(in.Get("secretsYaml"), parseSecrets)
	talos := pki.TalosconfigOptions{
		ClusterName: inferx.Parse(in.Get("clusterName"), parseClusterName),
		Role:        cmp.Or(inferx.Parse(in.Get("role"), pki.ParseRole), adminRole),
		User:        inferx.Parse(in.Get("user"), parseLine),
		Lifetime:    inferx.Parse(in.Get("lifetime"), parseDuration),
	}
	kube := pki.KubeconfigOptions{
		ClusterName: talos.ClusterName,
		Endpoint:    inferx.Parse(in.Get("kubernetesEndpoint"), cluster.ParseEndpoint),
		Lifetime:    talos.Lifetime,
	}
	for _, item := range in.Get("talosAddresses").Items() {
		address := inferx.Parse(item, cluster.ParseAddress)
		talos.Endpoints, talos.Nodes = append(talos.Endpoints, address.String()), append(talos.Nodes, address.Host)
		kube.Endpoint = cmp.Or(kube.Endpoint, cluster.Endpoint(address.Host, cluster.KubernetesPort))
	}
	kube.User, kube.Groups = kubernetesSubject(talos, in.Get("groups"))
	if err := in.Faults().Err(); err != nil {
		return config, err
	}

	now := time.Now()
	if config.Talosconfig, err = secrets.StableTalosconfig(talos, now); err != nil {
		return config, fmt.Errorf("issue the talosconfig: %w", err)
	}
	if kube.Endpoint != "" {
		if config.Kubeconfig, err = secrets.StableKubeconfig(kube, now); err != nil {
			return config, fmt.Errorf("issue the kubeconfig: %w", err)
		}
	}
	return config, nil
}

// kubernetesSubject always names a user, since with no user and no groups the
// certificate would be the administrator's.
func kubernetesSubject(talos pki.TalosconfigOptions, given inferx.Input) (user string, groups []string) {
	user, groups = pki.AdminUser, []string{pki.AdminGroup}
	if talos.Role != adminRole {
		// Whoever is trusted with less of Talos must not get all of Kubernetes.
		user, groups = talos.Role, []string{talos.Role}
	}
	if given.IsSet() {
		groups = nil
	}
	for _, item := range given.Items() {
		groups = append(groups, inferx.Parse(item, parseLine))
	}
	return cmp.Or(talos.User, user), groups
}
