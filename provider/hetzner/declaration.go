package hetzner

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// declaration is the component's inputs, read and checked before anything bills.
type declaration struct {
	in    inferx.Input
	spec  cluster.Spec
	home  string
	pools []pool
	// router is the next hop of servers with no public address, once the route is made.
	router property.Value

	// The rest depends on the patches, and is read from a rendered config.

	steerFlannel bool
	podSubnets   []string
	traits       map[string]traits
	// wait is set if `pulumi up` waits for Ready nodes, and so for the controllers.
	wait bool
}

// declare records every fault that shows offline, and prints the warnings.
func declare(ctx context.Context, in inferx.Input) declaration {
	job := resources.ReadSettings(ctx, in)
	d := declaration{in: in, spec: job.Spec, home: inferx.Parse(in.Get("location"), parseName)}
	d.pools = readPools(in, d.home)
	for i, p := range d.pools {
		d.pools[i].template.TalosVersion = resources.ReadOwnTalosVersion(p.in, d.spec)
		d.checkAutoscaledImage(d.pools[i])
	}
	readNetwork(in.Get("network"))
	readBalancer(in.Get("loadBalancer"))
	readManagerEnv(in.Get("cloudControllerManager"))
	checkCSI(in.Get("csi"))
	readFlags(in.Get("autoscaler"))
	readAutoscalerEnv(in.Get("autoscaler"))
	readID(in.Get("snapshotId"))
	if token, known := in.Get("clusterToken").Text(); known && strings.TrimSpace(token) == "" {
		in.Get("clusterToken").Failf("it is empty; give a token, or leave it out to use hcloudToken")
	}
	d.checkInstaller()
	d.checkTalos()
	d.checkNAT()
	d.checkPrivatePools()
	d.checkSharedIP()
	warnings := append(checkFirewall(in), d.checkAutoscaling()...)
	warnings = append(warnings, d.checkCapacity()...)
	warnings = append(warnings, d.tryConfigs(job)...)
	for _, warning := range warnings {
		inferx.Log(ctx).Warn(warning)
	}
	return d
}

func (d declaration) checkInstaller() {
	installer := d.spec.Installer
	if cmp.Or(installer.Platform, platform) != platform {
		d.in.Get("platform").Failf("servers at Hetzner run the platform %s; remove it", platform)
	}
	if installer.SecureBoot != nil && *installer.SecureBoot {
		d.in.Get("secureBoot").Failf("Hetzner Cloud offers no SecureBoot; remove it")
	}
}

// checkTalos refuses a release that lacks the documents which set up a server's links.
func (d declaration) checkTalos() {
	check := func(in inferx.Input, talos cluster.Version) {
		if links := (cluster.Requirement{Talos: cluster.Version{Major: 1, Minor: 12}}); !links.MetBy(talos) {
			in.Get("talosVersion").Failf("servers at Hetzner need Talos %s or later; to take over an older cluster, use talos-native:Cluster", links.Talos.Short())
		}
	}
	check(d.in, d.spec.TalosVersion)
	for _, p := range d.pools {
		check(p.in, p.template.TalosVersion)
	}
}

func (d declaration) checkAutoscaling() (warnings []string) {
	if !slices.ContainsFunc(d.pools, func(p pool) bool { return p.Autoscaled }) {
		return nil
	}
	settings, version := d.in.Get("autoscaler"), d.spec.KubernetesVersion
	if !version.IsZero() && !settings.Get("image").IsUnknown() && readAutoscalerImage(settings, version) == "" {
		settings.Get("image").Failf("this provider knows no autoscaler for Kubernetes %s; give registry.k8s.io/autoscaling/cluster-autoscaler with the newest v%[1]s tag", version.Short())
	}
	if !managerIsEnabled(d.in.Get("cloudControllerManager")) {
		warnings = append(warnings, "cloudControllerManager.enabled: the autoscaler deletes each server whose Node no cloud controller manager has tied to it; run one of your own, or enable this one")
	}
	// ClusterNodes warns of the other pools' patches, but never sees these.
	for _, p := range d.pools {
		if p.Autoscaled {
			warnings = append(warnings, render.Warnings(p.template.Patches)...)
		}
	}
	return warnings
}

// tryConfigs renders one node of each pool, under the pool's name.
func (d *declaration) tryConfigs(job reconcile.Job) (warnings []string) {
	pools := slices.Clone(d.pools)
	job.Spec.Nodes = map[string]cluster.Node{}
	for i, p := range pools {
		for _, f := range d.fittings(p) {
			if f.text.IsString() {
				pools[i].template.Patches = append(pools[i].template.Patches, cluster.Patch{Path: f.cause, Text: f.text.AsString(), Secret: f.text.Secret()})
			}
		}
		job.Spec.Nodes[p.Name] = pools[i].template
	}
	spec, valid := resources.CheckConfigs(d.in, job)
	if !valid {
		return nil
	}
	warnings = d.autoscaledFirewallWarnings(spec, job.Secrets)
	job.Spec, job.Secrets = spec, cmp.Or(job.Secrets, pki.Placeholder())
	job.Record.Pins = cluster.Pins{ClusterName: cmp.Or(spec.Name, "cluster"), Endpoint: cmp.Or(spec.KubernetesEndpoint, cluster.Endpoint("192.0.2.1", cluster.KubernetesPort))}
	err := d.readSurroundings(job)
	if err == nil {
		var more []string
		more, err = d.readTraits(job)
		warnings = append(warnings, more...)
	}
	if err == nil {
		_, err = planAutoscaler(job, cluster.Credentials{}, pools, "cluster", "", nil)
	}
	if err == nil {
		var more []string
		more, err = d.checkUserData(job, pools)
		warnings = append(warnings, more...)
	}
	for _, fault := range render.Faults(err) {
		d.in.FailAt(fault.Path, fault.Message)
	}
	return warnings
}

// autoscaledFirewallWarnings covers what ClusterNodes never sees: the autoscaled
// pools, and what they need of the control planes if they are the only workers.
func (d declaration) autoscaledFirewallWarnings(spec cluster.Spec, secrets *pki.Secrets) []string {
	var unseen []string
	counted := false
	for _, p := range d.pools[1:] {
		if counted = counted || !p.Autoscaled && p.Most() > 0; p.Autoscaled {
			unseen = append(unseen, p.Name)
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	if !counted {
		unseen = append(unseen, d.pools[0].Name)
	}
	return resources.FirewallWarnings(d.in, spec, secrets, unseen)
}

func (d *declaration) readSurroundings(job reconcile.Job) error {
	renderer, err := render.New(job.Spec, job.Secrets)
	if err != nil {
		return err
	}
	config, err := renderer.Render(cluster.Rendering{Node: d.pools[0].Name, ClusterName: job.Record.Pins.ClusterName, Endpoint: job.Record.Pins.Endpoint})
	if err != nil {
		return err
	}
	found, err := render.CloudSettingsOf(config)
	d.steerFlannel = found.Flannel && !slices.ContainsFunc(found.FlannelArgs, func(arg string) bool { return strings.HasPrefix(arg, "--iface") })
	d.podSubnets = found.PodSubnets
	d.wait = d.spec.WaitFor == cluster.LevelReady || d.spec.WaitFor == cluster.LevelNone && config.HasCNI
	return err
}

// unknownLayout names an unknown input that decides which children there are.
func (d declaration) unknownLayout() string {
	deciding := []inferx.Input{d.in.Get("location"), d.in.Get("access"), d.in.Get("loadBalancer").Get("public")}
	for _, p := range d.pools {
		for _, field := range layoutFields {
			deciding = append(deciding, p.in.Get(field))
		}
	}
	deciding = append(deciding, d.in.Get("nat").Get("serverType"), d.in.Get("nat").Get("location"), d.in.Get("controlPlane").Get("sharedIp"))
	for _, whole := range []string{"workerPools", "network", "firewall"} {
		if d.in.Get(whole).IsUnknown() {
			return whole
		}
	}
	for _, in := range deciding {
		if in.HasUnknown() {
			return in.Path()
		}
	}
	return ""
}

func (d declaration) layoutIsSecret() bool {
	return d.in.Get("location").HasSecret() || slices.ContainsFunc(d.pools, func(p pool) bool { return p.layoutHas(inferx.Input.HasSecret) })
}

// offersOf lists each server type that the pools use with each of its locations.
func offersOf(pools []pool) []string {
	var offers []string
	for _, p := range pools {
		for _, location := range p.Locations {
			if p.Most() > 0 {
				offers = append(offers, p.ServerType+"@"+location)
			}
		}
	}
	slices.Sort(offers)
	return slices.Compact(offers)
}

func (d declaration) balancerIsPublic() bool {
	if public, known := d.in.Get("loadBalancer").Get("public").Bool(); known {
		return public
	}
	return !isPrivate(d.in.Get("access")) && !d.in.Get("firewall").Get("kubernetesApiSources").IsSet()
}

// publicBalancer is balancerIsPublic for a child, unknown if what decides it is.
func (d declaration) publicBalancer() property.Value {
	public := d.in.Get("loadBalancer").Get("public")
	if public.IsUnknown() || !public.IsSet() && (d.in.Get("access").IsUnknown() || d.in.Get("firewall").IsUnknown()) {
		return inferx.Unknown
	}
	return property.New(d.balancerIsPublic())
}
