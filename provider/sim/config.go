package sim

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configdiff"
	"github.com/siderolabs/talos/pkg/machinery/config/container"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/documents"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/pki"
)

// machineConfig is a parsed config, with what is consulted at every change
// worked out once. It never changes.
type machineConfig struct {
	config.Provider

	submitted []byte
	modern    documents.Config

	// PEM: the issuing CAs, and all that are trusted.
	talosCA, talosRoots           string
	kubernetesCA, kubernetesRoots string
	etcdCA                        string

	// discovery is equal on machines that find each other, and empty if it is off.
	discovery string
	// kubernetesAccess is the CAs and the token, with which the kubelet and the static pods restart.
	kubernetesAccess string
	// kubelet changes when the kubelet has to restart.
	kubelet string
	vip     netip.Addr
}

func (v talosVersion) load(text []byte) (*machineConfig, error) {
	provider, modern, err := v.provider(text)
	if err != nil {
		return nil, err
	}
	c := &machineConfig{Provider: provider, submitted: slices.Clone(text), modern: modern}

	raw := provider.RawV1Alpha1()
	if raw == nil || raw.MachineConfig == nil || raw.ClusterConfig == nil || raw.ClusterConfig.ControlPlane == nil {
		return c, nil // validation has the words for this
	}

	security, cluster, kubelet := c.Machine().Security(), c.Cluster(), c.Machine().Kubelet()
	c.talosCA, c.talosRoots = pki.Bundle(security.IssuingCA(), nil), pki.Bundle(security.IssuingCA(), security.AcceptedCAs())
	c.kubernetesCA, c.kubernetesRoots = pki.Bundle(cluster.IssuingCA(), nil), pki.Bundle(cluster.IssuingCA(), cluster.AcceptedCAs())
	c.etcdCA = pki.Bundle(cluster.Etcd().CA(), nil)

	if cluster.Discovery().Enabled() && cluster.Discovery().Registries().Service().Enabled() {
		c.discovery = cluster.ID() + " " + cluster.Secret()
	}
	c.kubernetesAccess = fmt.Sprintln(c.kubernetesRoots, cluster.Token().ID(), cluster.Token().Secret())
	c.kubelet = fmt.Sprint(kubelet.Image(), kubelet.ExtraArgs(), kubelet.ExtraConfig(), kubelet.ExtraMounts(),
		kubelet.NodeIP().ValidSubnets(), c.kubernetesAccess)
	c.vip = configuredVIP(c)
	return c, nil
}

func (c *machineConfig) text() []byte {
	if c == nil {
		return nil
	}
	return slices.Clone(c.submitted)
}

// The fields of the v1alpha1 document that Talos changes without a reboot.
// Other documents never need one.
var (
	liveFields        = []string{"ConfigDebug", "ClusterConfig"}
	liveMachineFields = []string{
		"MachineCA", "MachineAcceptedCAs", "MachineTime", "MachineCertSANs", "MachineInstall", "MachineNetwork",
		"MachineSysfs", "MachineSysctls", "MachineLogging", "MachineControlPlane", "MachineKubelet", "MachineKernel",
		"MachineRegistries", "MachinePods", "MachineSeccompProfiles", "MachineNodeAnnotations", "MachineNodeLabels",
		"MachineNodeTaints",
	}
	liveFeatures = []string{
		"KubernetesTalosAPIAccessConfig", "KubePrismSupport", "HostDNSSupport", "ImageCacheSupport",
		"FeatureNodeAddressSortAlgorithm",
	}
)

// checkImmediate fails if getting from c to next takes a reboot. As on Talos,
// the diff in the error is not redacted.
func (c *machineConfig) checkImmediate(next *machineConfig) error {
	before, after := c.RawV1Alpha1(), next.RawV1Alpha1().DeepCopy()

	copyFields(after, before, liveFields)
	copyFields(after.MachineConfig, before.MachineConfig, liveMachineFields)
	copyFields(after.MachineConfig.MachineFeatures, before.MachineConfig.MachineFeatures, liveFeatures)
	if reflect.DeepEqual(before, after) {
		return nil
	}

	diff, err := diffV1Alpha1(before, after)
	return errors.Join(errors.New("this config change can't be applied in immediate mode\ndiff:\n"+diff), err)
}

func diffV1Alpha1(before, after *v1alpha1.Config) (string, error) {
	return configdiff.DiffConfigs(container.NewV1Alpha1(before), container.NewV1Alpha1(after))
}

func copyFields[T any](to, from *T, names []string) {
	if to == nil || from == nil {
		return
	}
	for _, name := range names {
		reflect.ValueOf(to).Elem().FieldByName(name).Set(reflect.ValueOf(from).Elem().FieldByName(name))
	}
}
