package render

import (
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/network"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func (g generator) contract() *config.VersionContract {
	return &config.VersionContract{Major: g.Contract.Major, Minor: g.Contract.Minor}
}

// defaultHostname is empty for an adopted machine that chooses its own.
func (g generator) defaultHostname() string {
	if g.Inherited.AutoHostname {
		return ""
	}
	return g.Node
}

// unlist leaves in certSANs what Talos's generator puts there, for the patches to add to.
func (g generator) unlist(d *draft) {
	if g.Inherited.Unlisted == "" {
		return
	}
	d.main.MachineConfig.MachineCertSANs = nil
	if api := d.main.ClusterConfig.APIServerConfig; api != nil {
		if api.CertSANs = nil; g.contract().PopulateClusterSANsFromEndpoint() {
			api.CertSANs = []string{cluster.EndpointHost(g.Endpoint)}
		}
	}
}

// settleNames lists each certificate name once. An adopted machine keeps its lists
// as the patches make them, and gains only the hosts that came after its adoption.
func (g generator) settleNames(d *draft) {
	m, api := d.main.MachineConfig, orZero(d.main.ClusterConfig.APIServerConfig)
	if g.Inherited.Unlisted == "" {
		m.MachineCertSANs, api.CertSANs = distinct(m.MachineCertSANs...), distinct(api.CertSANs...)
		return
	}
	endpoint := cluster.EndpointHost(g.Endpoint)
	later := []string{g.node.Address.Host, g.node.PrivateAddress.Host}
	if g.isControlPlane() {
		later = append(later, endpoint)
	}
	later = without(later, strings.Fields(g.Inherited.Unlisted))
	m.MachineCertSANs = append(m.MachineCertSANs, without(later, m.MachineCertSANs)...)
	if g.isControlPlane() {
		// Talos itself puts the present endpoint in the API server's certificate, and no other.
		others := without([]string{cluster.EndpointHost(g.Issuer), cluster.EndpointHost(g.spec.KubeconfigEndpoint)}, []string{endpoint})
		api.CertSANs = append(api.CertSANs, without(append(later, others...), api.CertSANs)...)
	}
}

func among(keys, key string) bool { return slices.Contains(strings.Fields(keys), key) }

func without(names, these []string) []string {
	return slices.DeleteFunc(distinct(names...), func(name string) bool { return slices.Contains(these, name) })
}

// inherit fills in the rest of what an adopted machine keeps. It returns the
// installer that the config would name otherwise, which is the one to upgrade with.
func (g generator) inherit(d *draft, names naming) (installer string) {
	unnamed := hostnameDocument(d) == nil && *oldHostname(d) == "" && names.automatic == nil
	if g.Inherited.AutoHostname && unnamed && g.contract().MultidocNetworkConfigSupported() {
		document := network.NewHostnameConfigV1Alpha1()
		document.ConfigAuto = new(nethelpers.AutoHostnameKindStable)
		d.documents = append(d.documents, document)
	}
	install := d.main.MachineConfig.MachineInstall
	if install.InstallDisk == "" && !d.selectsDiskByDocument() {
		install.InstallDisk = g.Inherited.UnusedDisk
	}
	if installer = install.InstallImage; cluster.Digest(installer) == g.Inherited.InstallerFor {
		install.InstallImage = g.Inherited.Installer
	}
	return installer
}
