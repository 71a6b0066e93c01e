package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// PlaceholderDisk is rendered while a node's disk is not known. No machine has
// it, so a config that bears it can never install over a disk by accident.
const PlaceholderDisk = "/dev/talos-native-placeholder"

const (
	issuerArg   = "service-account-issuer"
	audienceArg = "api-audiences"
)

// generator is everything that one config is made from, but the patches.
type generator struct {
	cluster.Rendering
	spec    cluster.Spec
	node    cluster.Node
	secrets *pki.Secrets
}

func withDefaults(r cluster.Rendering, spec cluster.Spec, node cluster.Node) cluster.Rendering {
	r.ClusterName = cmp.Or(r.ClusterName, spec.Name)
	r.Endpoint = cmp.Or(r.Endpoint, spec.KubernetesEndpoint)
	r.Issuer = cmp.Or(r.Issuer, r.Endpoint)
	if r.Contract = cmp.Or(r.Contract, spec.Contract); r.Contract.IsZero() {
		r.Contract = spec.OldestTalos()
	}
	if r.Contract = r.Contract.Series(); r.Contract.IsZero() || r.Contract.Compare(cluster.NewestContract) > 0 {
		r.Contract = cluster.NewestContract
	}
	for component, version := range r.Components {
		if version.IsZero() || node.Role == cluster.Worker && cluster.Component(component) != cluster.Kubelet {
			r.Components[component] = spec.KubernetesVersion
		}
	}
	return r
}

func (g generator) isControlPlane() bool { return g.node.Role == cluster.ControlPlane }

func (g generator) talos() cluster.Version { return g.spec.TalosOf(g.Node) }

func (g generator) input(field string) string { return nodePath(g.Node) + "." + field }

func (g generator) render(patches []*patch) (*cluster.Config, error) {
	result, err := g.assemble(patches)
	if err != nil {
		return nil, err
	}
	validator := validator{node: g.Node, path: nodePath(g.Node), talos: g.talos(), patches: patches, assemble: func(patches []*patch) (*draft, error) {
		result, err := g.assemble(patches)
		return result.draft, err
	}}
	config, err := validator.pass(result.draft)
	if err != nil {
		return nil, err
	}
	config.NeedsDisk, config.Extras = result.needsDisk, result.extras
	config.InstallerImage = result.installer
	if config.Interim != nil {
		config.Interim.NeedsDisk, config.Interim.Extras, config.Interim.InstallerImage = config.NeedsDisk, config.Extras, config.InstallerImage
	}
	return config, nil
}

type assembled struct {
	*draft
	needsDisk bool
	extras    cluster.Extras
	installer string
}

func (g generator) assemble(patches []*patch) (assembled, error) {
	d, err := g.generate(g.node.Role)
	if err != nil {
		return assembled{}, err
	}
	g.unlist(d)
	var claims []*claim
	if len(patches) > 0 {
		claims = g.claims(d)
	}
	names := naming{node: g.Node}
	errs := []error{g.checkNode()}
	for _, p := range patches {
		if err := d.apply(p); err != nil {
			return assembled{}, errors.Join(append(errs, nodeFault(p.Path, g.Node, redact(err.Error(), patches)))...)
		}
		for _, c := range claims {
			errs = append(errs, c.check(d, p, g.Node))
		}
		names.observe(d, p)
	}
	errs = append(errs, names.settle(d, g.node.Hostname, g.input("hostname"), g.defaultHostname()), g.advertise(d, patches), g.allowBackups(d))

	result := assembled{draft: d, needsDisk: g.settleDisk(d), extras: g.settleLabels(d, patches)}
	g.settleImages(d)
	g.settleCluster(d)
	errs = append(errs, g.settleCredentials(d))
	d.dropRepeatedExemptions()
	g.settleNames(d)
	result.installer = g.inherit(d, names)
	return result, errors.Join(errs...)
}

// generate makes the config that the inputs alone give.
func (g generator) generate(role cluster.Role) (*draft, error) {
	if g.Endpoint == "" {
		return nil, &Fault{Path: "kubernetesEndpoint", Message: "a machine config needs the endpoint of the Kubernetes API"}
	}
	input, err := generate.NewInput(g.ClusterName, g.Endpoint, constants.DefaultKubernetesVersion,
		generate.WithSecretsBundle(g.secrets.Bundle()),
		generate.WithVersionContract(g.contract()),
		generate.WithInstallDisk(cmp.Or(g.node.InstallDisk, PlaceholderDisk)),
		generate.WithInstallImage(g.installer().At(g.talos()).String()),
	)
	if err != nil {
		return nil, fmt.Errorf("generate the config of %s: %w", g.Node, err)
	}
	machineType := machine.TypeWorker
	if role == cluster.ControlPlane {
		machineType = machine.TypeControlPlane
	}
	generated, err := input.Config(machineType)
	if err != nil {
		return nil, fmt.Errorf("generate the config of %s: %w", g.Node, err)
	}
	// The generator hands out the bundle's own keys, and a global audit policy.
	d := &draft{main: generated.RawV1Alpha1().DeepCopy()}
	for _, document := range generated.Documents() {
		if kind := document.Kind(); kind != d.main.Kind() && kind != hostnameKind {
			d.documents = append(d.documents, document)
		}
	}
	m, c := d.main.MachineConfig, d.main.ClusterConfig
	m.MachineCertSANs = distinct(g.node.Address.Host, g.node.PrivateAddress.Host)
	if g.spec.CNI == cluster.NoCNI {
		c.ClusterNetwork.CNI = &v1alpha1.CNIConfig{CNIName: constants.NoneCNI}
	}
	if role == cluster.ControlPlane {
		g.generateControlPlane(m, c)
	}
	g.generateImages(d)
	g.generateLabels(m)
	return d, nil
}

func (g generator) generateControlPlane(m *v1alpha1.MachineConfig, c *v1alpha1.ClusterConfig) {
	// The first endpoint stays in the certificate, for nodes that have yet to
	// learn of a new one.
	endpoints := []string{cluster.EndpointHost(g.Endpoint), cluster.EndpointHost(g.Issuer), cluster.EndpointHost(g.spec.KubeconfigEndpoint)}
	c.APIServerConfig.CertSANs = distinct(append(endpoints, m.MachineCertSANs...)...)
	m.MachineCertSANs = distinct(append(m.MachineCertSANs, endpoints...)...)

	// Talos makes the endpoint the issuer and audience, so a new endpoint would
	// void every token. Both are single strings: Talos 1.12 takes no list.
	if g.Issuer != g.Endpoint {
		issuer := v1alpha1.NewArgValue(g.Issuer, nil)
		c.APIServerConfig.ExtraArgsConfig = v1alpha1.Args{issuerArg: issuer, audienceArg: issuer}
	}
	// An older cluster's Secrets may still be encrypted with AES-CBC. The fields
	// decide the keys' names in etcd, so they never change with the contract.
	keys := g.secrets.Bundle().Secrets
	c.ClusterSecretboxEncryptionSecret, c.ClusterAESCBCEncryptionSecret = keys.SecretboxEncryptionSecret, keys.AESCBCEncryptionSecret
}

// settleDisk reports whether the disk is still to be chosen.
func (g generator) settleDisk(d *draft) bool {
	install := ensure(&d.main.MachineConfig.MachineInstall)
	if install.InstallDisk == PlaceholderDisk {
		install.InstallDisk = ""
	}
	if install.InstallDisk != "" || install.InstallDiskSelector != nil {
		return false
	}
	disk := cmp.Or(g.InstallDisk, PlaceholderDisk)
	if d.selectsDiskByDocument() {
		d.interimDisk = disk
		return false
	}
	install.InstallDisk = disk
	return true
}

// settleCluster puts the Rendering's name and endpoint back over a patch that
// repeats the Spec's.
func (g generator) settleCluster(d *draft) {
	c := d.main.ClusterConfig
	if c.ClusterName != "" {
		c.ClusterName = g.ClusterName
	}
	if endpoint := (&v1alpha1.Endpoint{}); decodes(stringNode(g.Endpoint), endpoint) {
		ensure(&c.ControlPlane).Endpoint = endpoint
	}
}

// distinct keeps the first of each name, and none that is empty.
func distinct(names ...string) []string {
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}
