package resources

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

// GetMachineConfig is the function that renders one node's config.
func GetMachineConfig() infer.InferredFunction {
	return inferx.Function[MachineConfigArgs](inferx.Meta{
		Token: "index:getMachineConfig",
		Description: "Renders and validates one node's machine config, offline, as `Cluster` would. The same arguments always give the same text. " +
			"It sees no machine, so the installer defaults to plain Talos for `metal`, and a machine that has yet to install needs `installDisk`.",
	}, getMachineConfig)
}

// MachineConfigArgs are the arguments of getMachineConfig. A function has no
// state in which to pin a default, so it requires four of the settings.
type MachineConfigArgs struct {
	ConfigSettings
	SecretsYAML        string `pulumi:"secretsYaml" provider:"secret"`
	ClusterName        string `pulumi:"clusterName"`
	KubernetesEndpoint string `pulumi:"kubernetesEndpoint"`
	ConfigContract     string `pulumi:"configContract"`
	Name               string `pulumi:"name"`
	Node               Node   `pulumi:"node"`
}

// Annotate describes the arguments.
func (m *MachineConfigArgs) Annotate(a infer.Annotator) {
	a.Describe(&m.SecretsYAML, "The cluster's secrets. Required.")
	a.Describe(&m.ClusterName, "The cluster's name, the same for all its nodes. Required.")
	a.Describe(&m.KubernetesEndpoint, "Where nodes reach the Kubernetes API: a URL, or a bare host for port 6443. Required. "+
		"It is also the issuer of service account tokens, so changing it on a running cluster voids those already issued.")
	a.Describe(&m.ConfigContract, "The Talos minor version whose config defaults are generated, such as `v1.13`. Required. Keep it when you raise `talosVersion`, so that an upgrade switches nothing on.")
	a.Describe(&m.Name, "The node's name, which is its hostname unless it has another. Required.")
	a.Describe(&m.Node, "The node, as in a `Cluster`'s `nodes`. Required.")
}

// MachineConfig is the result of getMachineConfig.
type MachineConfig struct {
	MachineConfig string `pulumi:"machineConfig" provider:"secret"`
}

// Annotate describes the result.
func (m *MachineConfig) Annotate(a infer.Annotator) {
	a.Describe(&m.MachineConfig, "The config as YAML, for `MachineConfigApply`, `talosctl` or a machine's user data.")
}

func getMachineConfig(ctx context.Context, in inferx.Input) (MachineConfig, error) {
	secrets := inferx.Parse(in.Get("secretsYaml"), parseSecrets)
	spec := readSettings(in, configOf(ctx).factory.Host)
	name, named := in.Get("name").Text()
	if named {
		checkNodeName(in.Get("name"), name, in.Get("node").Get("hostname"))
	}
	spec.Nodes = map[string]cluster.Node{name: readNode(in.Get("node"))}
	if err := in.Faults().Err(); err != nil {
		return MachineConfig{}, err
	}

	warn(ctx, patchWarnings(spec))

	var config *cluster.Config
	renderer, err := render.New(spec, secrets)
	if err == nil {
		config, err = renderer.Render(cluster.Rendering{Node: name})
	}
	if err != nil {
		failRendering(in, err)
		return MachineConfig{}, err
	}
	warn(ctx, render.FirewallWarnings(map[string]*cluster.Config{name: config}, render.Peers{}))
	// With no state to tell an old fault from a new one, a function can only warn.
	verdict := settings.Judge(settings.Case{Want: config, Machine: &cluster.Machine{}, Host: spec.Nodes[name].PeerHost()})
	for _, text := range append(verdict.Refusals, verdict.Standing...) {
		inferx.Log(ctx).Warn("getMachineConfig: " + name + ": " + text)
	}
	if config.Extras.Fingerprint() != "" {
		inferx.Log(ctx).Warn("getMachineConfig: Kubernetes does not let a worker give itself taints or restricted labels, so " + name +
			" may not get them all from its config; set them on its Node, or use Cluster, which does")
	}
	if len(config.Newer) > 0 {
		inferx.Log(ctx).Warn("getMachineConfig: only Talos 1.14 reads and validates " + health.List(config.Newer) +
			"; a machine that boots an older one with this config as its user data opens no API")
	}
	return MachineConfig{MachineConfig: string(config.Data)}, nil
}
