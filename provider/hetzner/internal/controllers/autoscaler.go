package controllers

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
)

// autoscalerReleases has the release for each minor version of Kubernetes. It
// simulates that version's scheduler, so no other will do.
var autoscalerReleases = map[int]string{33: "v1.33.6", 34: "v1.34.5", 35: "v1.35.2", 36: "v1.36.1"}

// AutoscalerImage is the image for a Kubernetes version, or empty if none is known.
func AutoscalerImage(kubernetes cluster.Version) string {
	if release, ok := autoscalerReleases[kubernetes.Minor]; ok {
		return "registry.k8s.io/autoscaling/cluster-autoscaler:" + release
	}
	return ""
}

// IgnoresPoolImages reports whether an image's tag is of a release before 1.34,
// which passes over a Template's Images in silence.
func IgnoresPoolImages(image string) bool {
	release, err := cluster.ParseVersion(cluster.ParseImage(image).Tag)
	return err == nil && release.Compare(cluster.Version{Major: 1, Minor: 34}) < 0
}

// imagesForArch gives both the same, since the autoscaler narrows a selector to the architecture.
func imagesForArch(snapshot string) map[string]string {
	return map[string]string{"amd64": snapshot, "arm64": snapshot}
}

// CreationTimeout names the minutes after which the autoscaler deletes a server that has not
// started. Its own default is 5, and a server can take longer to be filled from a snapshot.
const CreationTimeout = "HCLOUD_SERVER_CREATION_TIMEOUT"

// Autoscaler is Kubernetes's cluster autoscaler.
type Autoscaler struct {
	Access
	Goal  autoscale.Goal
	Image string
	// Snapshot is the ID or label selector of what new servers boot.
	Snapshot         string
	Firewall, SSHKey string
	// Private gives new servers no public address.
	Private bool
	// Templates are by the name of the group.
	Templates map[string]Template
	// Env goes over the defaults.
	Env map[string]string
}

func (Autoscaler) deployment() string { return "cluster-autoscaler" }

// Objects are what it consists of.
func (a Autoscaler) Objects() ([]map[string]any, error) {
	config, err := json.Marshal(map[string]any{
		"imagesForArch": imagesForArch(a.Snapshot),
		"nodeConfigs":   a.Templates,
	})
	if err != nil {
		return nil, err
	}
	args := []string{"--cloud-provider=hetzner"}
	if _, set := a.Goal.Flags.Value("enforce-node-group-min-size"); !set {
		args = append(args, "--enforce-node-group-min-size=true")
	}
	for _, group := range a.Goal.Groups {
		args = append(args, fmt.Sprintf("--nodes=%d:%d:%s:%s:%s", group.Min, group.Max, group.ServerType, group.Location, group.Name))
	}
	env := a.environment(map[string]string{"HCLOUD_NETWORK": a.Network, "HCLOUD_FIREWALL": a.Firewall, "HCLOUD_SSH_KEY": a.SSHKey})
	if a.Private {
		// Hetzner refuses a firewall to a server with no public address.
		delete(env, "HCLOUD_FIREWALL")
		env["HCLOUD_PUBLIC_IPV4"], env["HCLOUD_PUBLIC_IPV6"] = "false", "false"
	}
	env[CreationTimeout] = "15"
	maps.Copy(env, a.Env)
	return manifest{
		Access: a.Access, Image: a.Image, Config: string(config), Args: slices.Concat(args, []string(a.Goal.Flags)),
		Env: env,
	}.objects("cluster-autoscaler.yaml")
}

// scalerStatus is the part of the autoscaler's report that matters here.
type scalerStatus struct {
	AutoscalerStatus string
	NodeGroups       []groupStatus
}

type groupStatus struct {
	Name    string
	Health  struct{ MinSize, MaxSize int }
	ScaleUp struct {
		BackoffInfo struct{ ErrorCode, ErrorMessage string }
	}
}

func readStatus(ctx context.Context, client *kube.Client) (scalerStatus, error) {
	var report scalerStatus
	text, err := client.SystemConfig(ctx, "cluster-autoscaler-status", "status")
	if err == nil && yaml.Unmarshal([]byte(text), &report) != nil {
		report = scalerStatus{}
	}
	return report, err
}

// problem holds out for a report with the declared bounds, which only an
// autoscaler that has this config and has reached Hetzner can write.
func (a Autoscaler) problem(ctx context.Context, client *kube.Client) (string, error) {
	report, err := readStatus(ctx, client)
	if err != nil || report.AutoscalerStatus != "Running" {
		return "it does not report Running in the ConfigMap kube-system/cluster-autoscaler-status; check its log", err
	}
	for _, group := range a.Goal.Groups {
		if !slices.ContainsFunc(report.NodeGroups, func(seen groupStatus) bool {
			return seen.Name == group.Name && seen.Health.MinSize == group.Min && seen.Health.MaxSize == group.Max
		}) {
			return "it does not yet report the declared bounds of pool " + group.Pool, nil
		}
	}
	return "", nil
}

// backoff is why the autoscaler could not grow a group, or empty.
func (s scalerStatus) backoff(group string) string {
	for _, seen := range s.NodeGroups {
		if info := seen.ScaleUp.BackoffInfo; seen.Name == group {
			return strings.TrimSpace(info.ErrorCode + " " + info.ErrorMessage)
		}
	}
	return ""
}
