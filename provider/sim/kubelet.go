package sim

import (
	"context"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// kubeletKey is what makes the kubelet restart.
type kubeletKey struct {
	settings, nodeName string
	restarts           int
}

// superviseKubelet runs the service. Its health does not depend on the API server.
func (b *boot) superviseKubelet(ctx context.Context) {
	runs := 0

	supervise(ctx, b.m.await, func() (kubeletKey, bool) {
		key := kubeletKey{settings: b.config.kubelet, nodeName: b.nodeName(), restarts: b.kubeletRestarts}
		return key, b.stopped < podsStopped && !b.m.faults[KubeletStopped]
	}, func(ctx context.Context, _ kubeletKey) {
		defer b.update(func() {
			b.kubeletRun = 0
			b.service(serviceKubelet).enter(stateFinished, "Service finished successfully")
		})

		b.update(b.checkKubeletCertificate)
		if !b.awaitTime(ctx, serviceKubelet) {
			return
		}
		b.enter(serviceKubelet, statePreparing, "Running pre state")
		if !b.pullKubelet(ctx) || !sleep(ctx, b.delays.Kubelet) {
			return
		}
		b.update(func() {
			if lastLine := b.kubeletError(); lastLine != "" {
				b.crash(serviceKubelet, lastLine)
				return
			}
			b.log(serviceKubelet, `{"caller":"app/server.go:1","msg":"Started kubelet","v":0}`)
			runs++
			b.kubeletRun, b.kubeletConfig = runs, b.config
			b.service(serviceKubelet).up()
		})
		if read(b.m.sim, func() bool { return b.kubeletRun != 0 }) {
			b.bootstrapKubelet(ctx)
		}
		<-ctx.Done()
	})
}

// superviseNode keeps Kubernetes up to date on this machine while it can be reached.
func (b *boot) superviseNode(ctx context.Context) {
	agent := &kube.Agent{PodDelay: b.delays.Pod, LeaseRenew: b.delays.LeaseRenew, LeaseTime: b.delays.NodeGrace * 4 / 5}

	supervise(ctx, b.m.await, func() (*kube.Session, bool) {
		session := b.session()
		return session, session != nil && b.kubeletConfig != nil && b.stopped < podsStopped &&
			!b.m.faults[KubeletNeverRegisters] && !b.config.Machine().Kubelet().SkipNodeRegistration()
	}, func(ctx context.Context, session *kube.Session) {
		for ctx.Err() == nil {
			b.m.sim.mu.Lock()
			node, known, changed := b.node(), b.report, b.m.changed
			b.m.sim.mu.Unlock()

			report, pause := agent.Sync(ctx, session, node)
			if report != known && ctx.Err() == nil {
				b.update(func() {
					b.report = report
					b.m.disk.hasCNI = b.m.disk.hasCNI || report.CNIStarted
				})
			}

			select {
			case <-changed:
			case <-session.Changed(node.Name):
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
}

// node describes this machine to Kubernetes. The kubelet must have started once.
func (b *boot) node() kube.Node {
	kubelet, settings := b.kubeletConfig.Machine().Kubelet(), b.config.Machine()
	_, version := splitImage(kubelet.Image())

	node := kube.Node{
		Name: b.nodeName(), Addresses: b.nodeIPs(), ClockSkew: b.hardware.ClockSkew,
		Capacity: kube.Capacity(b.hardware.Cores, b.hardware.MemoryGiB),
		Info: corev1.NodeSystemInfo{
			KubeletVersion: version, OSImage: "Talos (" + b.image.version.tag + ")", BootID: b.id, SystemUUID: b.hardware.UUID,
			OperatingSystem: "linux", Architecture: b.hardware.Arch, ContainerRuntimeVersion: "simulated://0",
		},
		KubeletRun: b.kubeletRun, KubeletLabels: map[string]string{}, KubeletTaints: registrationTaints(b.kubeletConfig),
		ProviderID:   strings.Join(kubelet.ExtraArgs()["provider-id"], ""),
		ControlPlane: b.controlPlane, Labels: map[string]string{}, Annotations: settings.NodeAnnotations(),
		Cordon: b.cordon, HasCNI: b.m.disk.hasCNI, StaticPods: slices.Collect(maps.Values(b.pods)),
	}
	for _, label := range flagList(kubelet.ExtraArgs()["node-labels"]) {
		key, value, _ := strings.Cut(label, "=")
		node.KubeletLabels[key] = value
	}

	maps.Copy(node.Labels, settings.NodeLabels())
	for key, text := range settings.NodeTaints() {
		value, effect, hasValue := strings.Cut(text, ":")
		if !hasValue {
			value, effect = "", text
		}
		node.Taints = append(node.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	slices.SortFunc(node.Taints, func(a, b corev1.Taint) int { return strings.Compare(a.Key, b.Key) })

	if b.controlPlane {
		node.Labels[constants.LabelNodeRoleControlPlane] = ""
		if !b.config.Cluster().ScheduleOnControlPlanes() {
			node.Taints = append(node.Taints, corev1.Taint{Key: constants.LabelNodeRoleControlPlane, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	return node
}

// nodeIPs is the first address of each family in the valid subnets, which
// default to the families of the service subnets.
func (b *boot) nodeIPs() []netip.Addr {
	subnets := b.config.Machine().Kubelet().NodeIP().ValidSubnets()
	if len(subnets) == 0 {
		for _, cidr := range b.config.Cluster().Network().ServiceCIDRs() {
			subnets = append(subnets, map[bool]string{false: "0.0.0.0/0", true: "::/0"}[strings.Contains(cidr, ":")])
		}
	}

	var chosen []netip.Addr
	for _, address := range within(b.network.own, subnets) {
		if !slices.ContainsFunc(chosen, func(other netip.Addr) bool { return other.Is4() == address.Is4() }) {
			chosen = append(chosen, address)
		}
	}
	return chosen
}

func registrationTaints(cfg *machineConfig) []corev1.Taint {
	kubelet := cfg.Machine().Kubelet()

	var taints []corev1.Taint
	if listed, ok := kubelet.ExtraConfig()["registerWithTaints"]; ok {
		text, _ := json.Marshal(listed)
		_ = json.Unmarshal(text, &taints)
	}
	for _, text := range flagList(kubelet.ExtraArgs()["register-with-taints"]) {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}

	if cfg.Cluster().ExternalCloudProvider().Enabled() || slices.Contains(kubelet.ExtraArgs()["cloud-provider"], "external") {
		taints = append(taints, corev1.Taint{Key: uninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	return taints
}

func flagList(values []string) []string {
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' })
}
