package controllers

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
)

// autoscalerFlags names the flags of releases 1.33 to 1.36. Any other is fatal.
//
//go:embed autoscaler_flags.txt
var autoscalerFlags string

// settings are the flags that the stand-in obeys. Times are on the real clock.
type settings struct {
	namespace, statusName                             string
	writeStatus, enforceMin, scaleDown, cordon        bool
	skipSystemPods, skipLocalStorage, skipCustomOwner bool
	ignoreDaemonSets                                  bool
	threshold, okUnready, maxUnreadyPercent           float64

	scan, unneeded, unready, afterAdd, afterDelete, afterFailure time.Duration
	provision, backoff, eviction, systemPodTimeout               time.Duration
}

func (p *process) readSettings(f *flags) (settings, error) {
	for name := range f.values {
		if !slices.Contains(strings.Fields(autoscalerFlags), name) {
			return settings{}, fmt.Errorf("unknown flag: --%s", name)
		}
	}
	if f.text("cloud-provider", "gce") != "hetzner" {
		return settings{}, errors.New("--cloud-provider must be hetzner")
	}

	scaled := func(name, fallback string) time.Duration { return p.scaled(f.duration(name, fallback)) }
	s := settings{
		namespace: f.text("namespace", "kube-system"), statusName: f.text("status-config-map-name", "cluster-autoscaler-status"),
		writeStatus: f.on("write-status-configmap", true), enforceMin: f.on("enforce-node-group-min-size", false),
		scaleDown: f.on("scale-down-enabled", true), cordon: f.on("cordon-node-before-terminating", true),
		skipSystemPods: f.on("skip-nodes-with-system-pods", true), skipLocalStorage: f.on("skip-nodes-with-local-storage", true),
		skipCustomOwner: f.on("skip-nodes-with-custom-controller-pods", true), ignoreDaemonSets: f.on("ignore-daemonsets-utilization", false),
		threshold: f.number("scale-down-utilization-threshold", "0.5"),
		okUnready: f.number("ok-total-unready-count", "3"), maxUnreadyPercent: f.number("max-total-unready-percentage", "45"),

		unneeded: scaled("scale-down-unneeded-time", "10m"), unready: scaled("scale-down-unready-time", "20m"),
		afterAdd: scaled("scale-down-delay-after-add", "10m"), afterDelete: scaled("scale-down-delay-after-delete", "0s"),
		afterFailure: scaled("scale-down-delay-after-failure", "3m"), backoff: scaled("initial-node-group-backoff-duration", "5m"),
		systemPodTimeout: scaled("blocking-system-pod-distruption-timeout", "1h"),

		// Machines and pods are no faster for Speed, so what waits for them has a floor.
		scan:      max(tick, scaled("scan-interval", "10s")),
		provision: max(time.Minute, scaled("max-node-provision-time", "15m")),
		eviction:  max(30*time.Second, scaled("max-pod-eviction-time", "2m")),
	}
	return s, f.err
}

func (w World) scaled(duration time.Duration) time.Duration {
	return time.Duration(float64(duration) / w.Speed)
}

type imageList struct{ Amd64, Arm64 string }

// clusterConfig is HCLOUD_CLUSTER_CONFIG. Unknown keys are ignored.
type clusterConfig struct {
	ImagesForArch        imageList
	DefaultSubnetIPRange string
	NodeConfigs          map[string]*nodeConfig
}

type nodeConfig struct {
	CloudInit, PlacementGroup, SubnetIPRange string
	Labels, ServerLabels                     map[string]string
	Taints                                   []corev1.Taint
	ImagesForArch                            *imageList
}

func (p *process) readClusterConfig() (config clusterConfig, err error) {
	var text []byte
	switch file := p.env["HCLOUD_CLUSTER_CONFIG_FILE"]; {
	case p.env["HCLOUD_CLUSTER_CONFIG"] != "":
		text, err = base64.StdEncoding.DecodeString(p.env["HCLOUD_CLUSTER_CONFIG"])
	case file == "":
		err = errors.New("neither HCLOUD_CLUSTER_CONFIG nor HCLOUD_CLUSTER_CONFIG_FILE is set")
	case p.files[file] == "":
		err = fmt.Errorf("open %s: no such file or directory", file)
	default:
		text = []byte(p.files[file])
	}
	if err := cmp.Or(err, json.Unmarshal(text, &config)); err != nil {
		return config, fmt.Errorf("failed to read the cluster config: %w", err)
	}
	return config, nil
}

// group is one --nodes flag.
type group struct {
	nodeConfig

	name, location string
	min, max       int
	serverType     *hcloud.ServerType
	placement      *hcloud.PlacementGroup
	subnet         *net.IPNet

	failure      error
	backoffUntil time.Time
}

func (p *process) readGroups(ctx context.Context, specs []string) (groups []*group, err error) {
	config, err := p.readClusterConfig()
	if err != nil {
		return nil, err
	}

	placed := map[int64]int{}
	for _, spec := range specs {
		g, err := p.readGroup(ctx, spec, config)
		if err != nil {
			return nil, fmt.Errorf("node pool %s: %w", spec, err)
		}
		if groups = append(groups, g); g.placement == nil {
			continue
		}
		if placed[g.placement.ID] += g.max; placed[g.placement.ID] > 10 {
			return nil, fmt.Errorf("placement group %s could get more than 10 servers", g.PlacementGroup)
		}
	}
	return groups, nil
}

func (p *process) readGroup(ctx context.Context, spec string, config clusterConfig) (g *group, err error) {
	parts := strings.SplitN(spec, ":", 5)
	if len(parts) != 5 {
		return nil, errors.New("expected <min>:<max>:<type>:<location>:<name>")
	}
	g = &group{name: parts[4], location: strings.ToLower(parts[3])}
	if config.NodeConfigs[g.name] == nil {
		return nil, errors.New("it has no entry in nodeConfigs")
	}
	g.nodeConfig = *config.NodeConfigs[g.name]

	var minErr, maxErr error
	g.min, minErr = strconv.Atoi(parts[0])
	g.max, maxErr = strconv.Atoi(parts[1])
	if err := cmp.Or(minErr, maxErr); err != nil {
		return nil, err
	}

	// An older release does not know these keys.
	if g.ImagesForArch == nil || !p.atLeast("1.34") {
		g.ImagesForArch = &config.ImagesForArch
	}
	if subnet := cmp.Or(g.SubnetIPRange, config.DefaultSubnetIPRange); subnet != "" && p.atLeast("1.35") {
		if _, g.subnet, err = net.ParseCIDR(subnet); err != nil {
			return nil, err
		}
	}
	if !p.atLeast("1.36") {
		g.ServerLabels = nil
	}

	if g.serverType, _, err = p.cloud.ServerType.GetByName(ctx, strings.ToLower(parts[2])); err != nil || g.serverType == nil {
		return nil, cmp.Or(err, errors.New("server type not found"))
	}
	if g.PlacementGroup != "" {
		if g.placement, _, err = p.cloud.PlacementGroup.Get(ctx, g.PlacementGroup); err != nil || g.placement == nil {
			return nil, cmp.Or(err, errors.New("placement group not found"))
		}
	}
	return g, nil
}

// readEquipment returns what every new server gets. A name that matches nothing
// is dropped without a word.
func (p *process) readEquipment(ctx context.Context) (hcloud.ServerCreateOpts, error) {
	public := &hcloud.ServerCreatePublicNet{}
	options := hcloud.ServerCreateOpts{PublicNet: public}

	var errs [5]error
	public.EnableIPv4, errs[0] = p.envBool("HCLOUD_PUBLIC_IPV4", true)
	public.EnableIPv6, errs[1] = p.envBool("HCLOUD_PUBLIC_IPV6", true)
	options.SSHKeys, errs[2] = lookUp(ctx, p.env["HCLOUD_SSH_KEY"], p.cloud.SSHKey.Get)
	options.Networks, errs[3] = lookUp(ctx, p.env["HCLOUD_NETWORK"], p.cloud.Network.Get)

	var firewalls []*hcloud.Firewall
	firewalls, errs[4] = lookUp(ctx, p.env["HCLOUD_FIREWALL"], p.cloud.Firewall.Get)
	for _, firewall := range firewalls {
		options.Firewalls = append(options.Firewalls, &hcloud.ServerCreateFirewall{Firewall: *firewall})
	}
	return options, cmp.Or(errs[:]...)
}

func lookUp[T any](ctx context.Context, idOrName string, get func(context.Context, string) (*T, *hcloud.Response, error)) ([]*T, error) {
	if idOrName == "" {
		return nil, nil
	}
	found, _, err := get(ctx, idOrName)
	if found == nil {
		return nil, err
	}
	return []*T{found}, nil
}
