package sim

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// component is a control plane program, as the config describes it.
type component struct {
	name, resourceType, image string
	args                      map[string][]string
	enabled                   bool
}

func components(cfg *machineConfig) []component {
	api, manager, scheduler := cfg.Cluster().APIServer(), cfg.Cluster().ControllerManager(), cfg.Cluster().Scheduler()
	local := cfg.Machine().Controlplane()

	return []component{
		{k8s.APIServerID, k8s.APIServerConfigType, api.Image(), api.ExtraArgs(), true},
		{k8s.ControllerManagerID, k8s.ControllerManagerConfigType, manager.Image(), manager.ExtraArgs(), !local.ControllerManager().Disabled()},
		{k8s.SchedulerID, k8s.SchedulerConfigType, scheduler.Image(), scheduler.ExtraArgs(), !local.Scheduler().Disabled()},
	}
}

// podSpec is a static pod that Talos has rendered.
type podSpec struct {
	pod       kube.StaticPod
	config    *machineConfig
	flagNames []string
	hosts     []string // for the API server's certificate
}

func (b *boot) staticPodID(component string) string {
	return "kube-system/" + component + "-" + b.nodeName()
}

// renderStaticPods follows the config only while etcd is healthy, and removes
// the pods when etcd stops. It reports whether anything changed.
func (b *boot) renderStaticPods() bool {
	before := b.podSpecs

	if service := b.services[serviceEtcd]; service == nil || service.state != stateRunning || b.m.sim.options.NoKubernetes {
		b.podSpecs = nil
	} else if b.healthy(serviceEtcd) {
		b.podSpecs = map[string]podSpec{}
		for _, c := range components(b.config) {
			if c.enabled {
				b.podSpecs[c.name] = b.renderStaticPod(c)
			}
		}
	}
	if !b.m.faults[StaticPodsNotFetched] {
		b.fetchedPods = b.podSpecs
	}
	return !maps.EqualFunc(before, b.podSpecs, func(a, b podSpec) bool { return a.pod.Hash == b.pod.Hash })
}

func (b *boot) renderStaticPod(c component) podSpec {
	spec := podSpec{
		pod:    kube.StaticPod{Component: c.name, Image: c.image, ConfigVersion: b.store.Version(c.resourceType, b.podConfigID(c))},
		config: b.config, flagNames: slices.Sorted(maps.Keys(c.args)),
	}
	for _, name := range spec.flagNames {
		for _, value := range c.args[name] {
			spec.pod.Flags = append(spec.pod.Flags, "--"+name+"="+value)
		}
	}

	secrets := b.config.kubernetesAccess
	if c.name == k8s.APIServerID {
		cluster := b.config.Cluster()
		spec.hosts = slices.Concat(
			[]string{cluster.Endpoint().Hostname(), b.m.hostname, b.fqdn(), "localhost", "127.0.0.1", "kubernetes", "kubernetes.default.svc"},
			addressTexts(b.network.own), cluster.CertSANs(),
		)
		if b.config.vip.IsValid() {
			spec.hosts = append(spec.hosts, b.config.vip.String())
		}
		secrets += fmt.Sprint(spec.hosts, apiServerSettings(b.config))

		// One version covers the files of the API server and the scheduler's whole config.
		files := fmt.Sprint(cluster.APIServer().AuditPolicy(), cluster.Scheduler().ExtraArgs(), cluster.Scheduler().Config())
		for _, plugin := range cluster.APIServer().AdmissionControl() {
			files += fmt.Sprint(plugin.Name(), plugin.Configuration())
		}
		spec.pod.ConfigFileVersion = digest(files)
	}
	spec.pod.SecretsVersion = digest(secrets)
	spec.pod.Hash = digest(fmt.Sprint(spec.pod))
	return spec
}

func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

func apiServerSettings(cfg *machineConfig) kube.Settings {
	cluster := cfg.Cluster()
	flagOrEndpoint := func(name string) string {
		return cmp.Or(strings.Join(cluster.APIServer().ExtraArgs()[name], ","), cluster.Endpoint().String())
	}

	settings := kube.Settings{
		Issuers: flagOrEndpoint("service-account-issuer"), Audiences: flagOrEndpoint("api-audiences"),
		Secretbox: cluster.SecretboxEncryptionSecret(), AESCBC: cluster.AESCBCEncryptionSecret(),
		ServiceCIDRs: strings.Join(cluster.Network().ServiceCIDRs(), ","),
	}
	if key := cluster.ServiceAccount(); key != nil {
		settings.ServiceAccountKey = string(key.Key)
	}
	if ca := cluster.AggregatorCA(); ca != nil {
		settings.AggregatorCA = string(ca.Crt)
	}
	return settings
}

// podKey is what makes a static pod restart.
type podKey struct {
	hash   string
	broken bool
}

func (b *boot) superviseStaticPod(ctx context.Context, name string) {
	supervise(ctx, b.m.await, func() (podKey, bool) {
		spec, rendered := b.fetchedPods[name]
		key := podKey{hash: spec.pod.Hash, broken: name == k8s.APIServerID && b.m.faults[APIServerDown]}
		return key, rendered && b.kubeletConfig != nil && b.stopped < podsStopped
	}, func(ctx context.Context, key podKey) {
		defer b.update(func() { delete(b.pods, name) })

		spec := read(b.m.sim, func() podSpec { return b.fetchedPods[name] })
		if spec.pod.Hash == key.hash {
			b.update(func() { b.reportPod(spec, kube.Creating, "") })
			if err := b.runStaticPod(ctx, spec, key.broken); err != nil {
				b.update(func() { b.reportPod(spec, kube.Crashing, err.Error()) })
			}
		}
		<-ctx.Done()
	})
}

func (b *boot) reportPod(spec podSpec, waiting, message string) {
	pod := spec.pod
	pod.Waiting, pod.Message, pod.Since = waiting, message, b.hardware.now()
	b.pods[pod.Component] = pod
}

// runStaticPod returns why the pod crashes, if it does.
func (b *boot) runStaticPod(ctx context.Context, spec podSpec, broken bool) error {
	options := b.m.sim.options
	if !b.pullForPod(ctx, spec) {
		return nil
	}
	if broken {
		return errors.New("the API server cannot run")
	}

	programs := map[string]string{k8s.APIServerID: options.KubeAPIServer, k8s.ControllerManagerID: options.KubeControllerManager}
	if program, ok := programs[spec.pod.Component]; ok {
		flag, err := kube.UnknownFlag(program, spec.flagNames)
		if err != nil {
			b.update(func() { b.m.sim.addProblem(err) })
		}
		if flag != "" {
			return fmt.Errorf("unknown flag: --%s", flag)
		}
	}

	if spec.pod.Component == k8s.APIServerID {
		return b.runAPIServer(ctx, spec)
	}
	if sleep(ctx, b.delays.Pod) {
		b.update(func() { b.reportPod(spec, "", "") })
	}
	return nil
}

func (b *boot) runAPIServer(ctx context.Context, spec podSpec) error {
	ca, err := pki.Load(spec.config.Cluster().IssuingCA())
	if err != nil {
		return err
	}
	leaf := b.leaf(k8s.APIServerID, spec.hosts)
	leaf.Lifetime = 365 * 24 * time.Hour
	certificate, err := ca.Issue(leaf)
	if err != nil {
		return err
	}

	var c *cluster
	b.update(func() {
		if c = b.cluster(); c != nil {
			b.judgeKeys(spec.config)
			c.demand(apiServerSettings(spec.config))
		}
	})
	if c == nil || !sleep(ctx, b.delays.APIServer) || !b.m.await(ctx, func() bool { return c.apiRun != 0 }) {
		return nil
	}

	port := &wire.Port{Number: uint16(spec.config.Cluster().LocalAPIServerPort()), Queue: wire.NewQueue()}
	b.update(func() {
		b.kubeAPI, b.serving = port, servingAPI{config: spec.config, since: time.Now()}
		b.reportPod(spec, "", "")
	})
	defer b.update(func() { b.kubeAPI = nil })

	c.server.Serve(ctx, port.Queue, kube.Front{
		Certificate: certificate, ClientCAs: pki.Pool(spec.config.kubernetesRoots), Now: b.hardware.now,
		Intercept: func(w http.ResponseWriter, r *http.Request, next http.Handler) { b.serveKubernetes(c, w, r, next) },
	})
	return nil
}
