package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config"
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

// recipe is everything that one config is made from, but the patches.
type recipe struct {
	cluster.Rendering
	spec    cluster.Spec
	node    cluster.Node
	secrets *pki.Secrets
}

func withDefaults(r cluster.Rendering, spec cluster.Spec, node cluster.Node) cluster.Rendering {
	r.ClusterName = cmp.Or(r.ClusterName, spec.Name)
	r.Endpoint = cmp.Or(r.Endpoint, spec.KubernetesEndpoint)
	r.Issuer = cmp.Or(r.Issuer, r.Endpoint)
	if r.Contract = cmp.Or(r.Contract, spec.Contract, spec.TalosVersion).Series(); r.Contract.IsZero() || r.Contract.Compare(cluster.NewestContract) > 0 {
		r.Contract = cluster.NewestContract
	}
	for component, version := range r.Components {
		if version.IsZero() || node.Role == cluster.Worker && cluster.Component(component) != cluster.Kubelet {
			r.Components[component] = spec.KubernetesVersion
		}
	}
	return r
}

func (r recipe) isControlPlane() bool { return r.node.Role == cluster.ControlPlane }

func (r recipe) input(field string) string { return nodePath(r.Node) + "." + field }

func (r recipe) render(patches []*patch) (*cluster.Config, error) {
	result, err := r.assemble(patches)
	if err != nil {
		return nil, err
	}
	judge := judge{node: r.Node, path: nodePath(r.Node), talos: r.spec.TalosVersion, patches: patches, assemble: func(patches []*patch) (*draft, error) {
		result, err := r.assemble(patches)
		return result.draft, err
	}}
	config, err := judge.pass(result.draft)
	if err != nil {
		return nil, err
	}
	config.NeedsDisk, config.Extras = result.needsDisk, result.extras
	return config, nil
}

type assembled struct {
	*draft
	needsDisk bool
	extras    cluster.Extras
}

func (r recipe) assemble(patches []*patch) (assembled, error) {
	d, err := r.generate(r.node.Role)
	if err != nil {
		return assembled{}, err
	}
	claims, err := r.claims(d)
	if err != nil {
		return assembled{}, err
	}
	names := naming{node: r.Node}
	errs := []error{r.checkNode()}
	for _, p := range patches {
		if err := d.apply(p); err != nil {
			return assembled{}, errors.Join(append(errs, nodeFault(p.Path, r.Node, scrub(err.Error(), patches)))...)
		}
		for _, c := range claims {
			errs = append(errs, c.check(d, p, r.Node))
		}
		names.observe(d, p)
	}
	errs = append(errs, names.settle(d, r.node.Hostname, r.input("hostname"), r.Node), r.advertise(d, patches))

	result := assembled{draft: d, needsDisk: r.settleDisk(d), extras: r.settleLabels(d, patches)}
	r.settleImages(d)
	r.settleCluster(d)
	return result, errors.Join(errs...)
}

// generate makes the config that the inputs alone give.
func (r recipe) generate(role cluster.Role) (*draft, error) {
	if r.Endpoint == "" {
		return nil, &Fault{Path: "kubernetesEndpoint", Message: "a machine config needs the endpoint of the Kubernetes API"}
	}
	input, err := generate.NewInput(r.ClusterName, r.Endpoint, constants.DefaultKubernetesVersion,
		generate.WithSecretsBundle(r.secrets.Bundle()),
		generate.WithVersionContract(&config.VersionContract{Major: r.Contract.Major, Minor: r.Contract.Minor}),
		generate.WithInstallDisk(cmp.Or(r.node.InstallDisk, PlaceholderDisk)),
		generate.WithInstallImage(r.installer().At(r.spec.TalosVersion).String()),
	)
	if err != nil {
		return nil, fmt.Errorf("generate the config of %s: %w", r.Node, err)
	}
	machineType := machine.TypeWorker
	if role == cluster.ControlPlane {
		machineType = machine.TypeControlPlane
	}
	generated, err := input.Config(machineType)
	if err != nil {
		return nil, fmt.Errorf("generate the config of %s: %w", r.Node, err)
	}
	// The generator hands out the bundle's own keys, and a global audit policy.
	d := &draft{main: generated.RawV1Alpha1().DeepCopy()}
	for _, document := range generated.Documents() {
		if kind := document.Kind(); kind != d.main.Kind() && kind != hostnameKind {
			d.documents = append(d.documents, document)
		}
	}
	m, c := d.main.MachineConfig, d.main.ClusterConfig
	m.MachineCertSANs = distinct(r.node.Address.Host, r.node.PrivateAddress.Host)
	if r.spec.CNI == cluster.NoCNI {
		c.ClusterNetwork.CNI = &v1alpha1.CNIConfig{CNIName: constants.NoneCNI}
	}
	if role == cluster.ControlPlane {
		r.generateControlPlane(m, c)
	}
	r.generateImages(d)
	r.generateLabels(m)
	return d, nil
}

func (r recipe) generateControlPlane(m *v1alpha1.MachineConfig, c *v1alpha1.ClusterConfig) {
	// The first endpoint stays in the certificate, for nodes that have yet to
	// learn of a new one.
	endpoints := []string{cluster.EndpointHost(r.Endpoint), cluster.EndpointHost(r.Issuer), cluster.EndpointHost(r.spec.KubeconfigEndpoint)}
	c.APIServerConfig.CertSANs = distinct(append(endpoints, m.MachineCertSANs...)...)
	m.MachineCertSANs = distinct(append(m.MachineCertSANs, endpoints...)...)

	// Talos makes the endpoint the issuer and audience, so a new endpoint would
	// void every token. Both are single strings: Talos 1.12 takes no list.
	if r.Issuer != r.Endpoint {
		issuer := v1alpha1.NewArgValue(r.Issuer, nil)
		c.APIServerConfig.ExtraArgsConfig = v1alpha1.Args{issuerArg: issuer, audienceArg: issuer}
	}
	// An older cluster's Secrets may still be encrypted with AES-CBC. The fields
	// decide the keys' names in etcd, so they never change with the contract.
	keys := r.secrets.Bundle().Secrets
	c.ClusterSecretboxEncryptionSecret, c.ClusterAESCBCEncryptionSecret = keys.SecretboxEncryptionSecret, keys.AESCBCEncryptionSecret
}

// settleDisk reports whether the disk is still to be chosen.
func (r recipe) settleDisk(d *draft) bool {
	install := ensure(&d.main.MachineConfig.MachineInstall)
	if install.InstallDisk == PlaceholderDisk {
		install.InstallDisk = ""
	}
	if install.InstallDisk != "" || install.InstallDiskSelector != nil {
		return false
	}
	install.InstallDisk = cmp.Or(r.InstallDisk, PlaceholderDisk)
	return true
}

// settleCluster puts the Rendering's name and endpoint back over a patch that
// repeats the Spec's, and lists each certificate name once.
func (r recipe) settleCluster(d *draft) {
	m, c := d.main.MachineConfig, d.main.ClusterConfig
	if c.ClusterName != "" {
		c.ClusterName = r.ClusterName
	}
	if endpoint := (&v1alpha1.Endpoint{}); decodes(stringNode(r.Endpoint), endpoint) {
		ensure(&c.ControlPlane).Endpoint = endpoint
	}
	m.MachineCertSANs = distinct(m.MachineCertSANs...)
	if api := c.APIServerConfig; api != nil {
		api.CertSANs = distinct(api.CertSANs...)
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
