package resources

import (
	"context"
	"net/url"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// What a cloud's component shares with Cluster, so that each input is read in one way.

// Env is how a call reaches machines and the user.
func Env(ctx context.Context) reconcile.Env { return envOf(ctx) }

// HasProxy reports whether the provider was given a proxy of its own.
func HasProxy(ctx context.Context) bool {
	return setting(configOf(ctx).Proxy, "TALOS_NATIVE_PROXY") != ""
}

// Factory is the configured Image Factory.
func Factory(ctx context.Context) *url.URL { return configOf(ctx).factory }

// HcloudProject is the way to a Hetzner Cloud project. Either field may be empty.
type HcloudProject struct{ Token, Endpoint string }

// Hcloud is the configured project. The pointer is the same for every call of
// one configured provider.
func Hcloud(ctx context.Context) *HcloudProject { return configOf(ctx).hcloud }

// ReadSettings reads Settings, or a part of them, into a Job that has no nodes.
func ReadSettings(ctx context.Context, in inferx.Input) reconcile.Job { return readJob(ctx, in) }

// ReadTemplate reads the labels, taints, patches and schematic that several nodes share.
func ReadTemplate(in inferx.Input) cluster.Node {
	return cluster.Node{
		Labels: readLabels(in.Get("labels")), Taints: readTaints(in.Get("taints")), Patches: readPatches(in.Get("patches")),
		Installer: cluster.Installer{Schematic: inferx.Parse(in.Get("schematic"), parseSchematicID)},
	}
}

// DefaultContract is the contract of a cluster that is created on a Talos version.
func DefaultContract(talos cluster.Version) cluster.Version { return defaultContract(talos) }

// AllowsAdoption reads the input adopt.
func AllowsAdoption(in inferx.Input) bool { return readTeardown(in).Adopt.Allowed() }

// ReadChoice reads one of some words, whatever its case and however it is joined.
func ReadChoice(in inferx.Input, choices ...string) string {
	return inferx.Parse(in, oneOf(choices...))
}

// ParseDuration reads a duration above zero.
func ParseDuration(text string) (time.Duration, error) { return parseDuration(text) }

// NewToken draws the random part of a mark.
func NewToken() string { return newToken() }

// DigestOf hashes a value that is made of plain data.
func DigestOf(value any) string { return digestOf(value) }
