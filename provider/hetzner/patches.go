package hetzner

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// The patches that make a config fit Hetzner. They follow a pool's own, so that
// a fault in one of those is reported under the index that the user wrote.
const (
	// Talos stops running DHCP by default once a config has any link document.
	// The platform configures the public link, but not the private one.
	privateLinkPatch = "{apiVersion: v1alpha1, kind: LinkConfig, name: eth1, up: true}\n---\n{apiVersion: v1alpha1, kind: DHCPv4Config, name: eth1}"
	// Flannel would take the link of the default route, where the firewall stops it.
	// It takes the first of these that exists: a server with no public address has only eth0.
	flannelPatch       = "{cluster: {network: {cni: {name: flannel, flannel: {extraArgs: [--iface=eth1, --iface=eth0]}}}}}"
	cloudProviderPatch = "{cluster: {externalCloudProvider: {enabled: true}}}"
	// The platform's hostname, which is the server's name, goes over an automatic
	// one. Only control planes apply manifests, and user data has little room.
	autoscaledPatch = "{cluster: {inlineManifests: {$patch: delete}}}\n---\n{apiVersion: v1alpha1, kind: HostnameConfig, auto: stable}"
)

// fitting is one such patch, with the input that asks for it.
type fitting struct {
	cause string
	text  property.Value
}

// fittings lists those that every node of a pool gets.
func (d declaration) fittings(p pool) []fitting {
	list := d.linkFittings(p)
	if managerIsEnabled(d.in.Get("cloudControllerManager")) || d.traits[p.Name].awaitsOwnManager {
		list = append(list, fitting{"cloudControllerManager", property.New(cloudProviderPatch)})
	}
	if t := d.traits[p.Name]; t.schedulable && t.excluded {
		list = append(list, fitting{"controlPlane", property.New(balancedPatch)})
	}
	if servers := d.in.Get("dnsServers"); servers.HasUnknown() || len(servers.Items()) > 0 {
		list = append(list, fitting{"dnsServers", resolverPatch(servers)})
	}
	if d.steerFlannel && p.Role() == cluster.ControlPlane {
		list = append(list, fitting{"cni", property.New(flannelPatch)})
	}
	if p.Autoscaled {
		list = append(list, fitting{p.in.Get("autoscale").Path(), property.New(autoscaledPatch)})
	}
	return list
}

// patches gives a pool's own patches, then its fittings, then any others.
func (d declaration) patches(p pool, others ...property.Value) property.Value {
	own := p.in.Get("patches")
	if own.IsUnknown() {
		return own.Value()
	}
	var list []property.Value
	for _, item := range own.Items() {
		list = append(list, item.Value())
	}
	for _, f := range d.fittings(p) {
		list = append(list, f.text)
	}
	return property.New(append(list, others...))
}

func resolverPatch(servers inferx.Input) property.Value {
	var entries []string
	for _, item := range servers.Items() {
		if address := inferx.Parse(item, parseDNSServer); address.IsValid() {
			entries = append(entries, fmt.Sprintf("{address: %q}", address))
		}
	}
	return derived(servers.Value(), "{apiVersion: v1alpha1, kind: ResolverConfig, nameservers: ["+strings.Join(entries, ", ")+"]}")
}

func parseDNSServer(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil {
		return address, fmt.Errorf("%q is not an IP address; give one such as 192.0.2.53", text)
	}
	return address, nil
}

func floatingIPPatch(address property.Value) property.Value {
	if !address.IsString() {
		return address
	}
	return derived(address, "{apiVersion: v1alpha1, kind: LinkConfig, name: eth0, up: true, addresses: [{address: "+address.AsString()+"/32}]}")
}

// subnetsPatch has a kubelet whose address is not known beforehand use its private one.
func subnetsPatch(subnets property.Value) property.Value {
	// A list of strings always encodes.
	list, _ := json.Marshal(inferx.NewInput(property.NewMap(values{"subnets": subnets})).Get("subnets").Plain())
	return derived(subnets, "{machine: {kubelet: {nodeIP: {validSubnets: "+string(list)+"}}}}")
}

// derived gives a value that is as unknown and as secret as its source.
func derived[T property.GoValue](source property.Value, value T) property.Value {
	result := property.New(value)
	if source.HasComputed() {
		result = inferx.Unknown
	}
	return inferx.After(result.WithSecret(source.HasSecrets()), source)
}
