package render

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ryanuber/go-glob"
	"github.com/siderolabs/talos/pkg/machinery/cel"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

var (
	// virtualLinks are the documents that create the link which they name.
	virtualLinks = []string{"BondConfig", "BridgeConfig", "VLANConfig", "VRFConfig", "VethConfig", "DummyLinkConfig", "WireguardConfig"}
	dhcpClients  = []string{"DHCPv4Config", "DHCPv6Config"}
	interfaces   = pathOf("machine", "network", "interfaces")
)

// readLinks finds the links that a config expects of its machine, and the addresses that it gives them.
func (r settingsReader) readLinks(s *cluster.Settings) {
	created := []string{"", "lo", constants.KubeSpanLinkName, constants.SideroLinkName}
	var uses []cluster.LinkUse
	use := func(at path, holder tree, fields ...string) {
		for _, field := range fields {
			for _, name := range holder.texts(strings.Split(field, ".")...) {
				uses = append(uses, cluster.LinkUse{Named: r.named(at, field, name)})
			}
		}
	}
	for at, device := range r.items(interfaces) {
		name := device.text("interface")
		selector, selected := device["deviceSelector"].(tree)
		switch {
		case isTrue(device.text("ignore")):
		case selected:
			uses = append(uses, cluster.LinkUse{Named: cluster.Named{Name: hashOf(selector), Title: at.String() + ".deviceSelector"}, Selects: deviceSelector(selector)})
		case isTree(device["bond"]) || isTree(device["bridge"]) || isTree(device["wireguard"]) || isTrue(device.text("dummy")):
			created = append(created, name)
			use(at, device, "bond.interfaces", "bridge.interfaces")
		default:
			use(at, device, "interface")
		}
	}
	for at, document := range r.documents(virtualLinks...) {
		created = append(created, documentName(at))
		use(at, document, "links", "parent")
		created = append(created, document.text("peer", "name"))
	}
	for at := range r.documents(append([]string{"LinkConfig", "EthernetConfig"}, dhcpClients...)...) {
		uses = append(uses, cluster.LinkUse{Named: cluster.Named{Name: documentName(at), Title: r.title(at)}})
	}
	for at, document := range r.documents("Layer2VIPConfig", "HCloudVIPConfig") {
		use(at, document, "link")
	}
	for _, link := range uses {
		if !slices.Contains(created, link.Name) && !r.isVLAN(link.Name) {
			s.Links = append(s.Links, r.throughAlias(link))
		}
	}
	r.readAddresses(s)
}

func documentName(at path) string {
	_, name, _ := strings.Cut(at[0].key, "/")
	return name
}

// isVLAN reports whether machine.network.interfaces makes a link of this name, such as eth0.7.
func (r settingsReader) isVLAN(name string) bool {
	for _, device := range r.items(interfaces) {
		vlans, _ := device["vlans"].([]any)
		for _, item := range vlans {
			if vlan, _ := item.(tree); strings.HasSuffix(name, "."+vlan.text("vlanId")) {
				return true
			}
		}
	}
	return false
}

// throughAlias gives a link the selector of the LinkAliasConfig that names it, if one does.
func (r settingsReader) throughAlias(link cluster.LinkUse) cluster.LinkUse {
	for at, alias := range r.documents("LinkAliasConfig") {
		pattern := "^" + strings.Replace(regexp.QuoteMeta(documentName(at)), "%d", `\d+`, 1) + "$"
		if matches, _ := regexp.MatchString(pattern, link.Name); !matches {
			continue
		}
		match := alias.text("selector", "match")
		selector, err := cel.ParseBooleanExpression(match, celenv.LinkLocator())
		return cluster.LinkUse{Named: cluster.Named{Name: cluster.Digest(match), Title: r.title(at)}, Alias: true, Selects: func(link cluster.Link) bool {
			if err != nil {
				return true // What cannot be evaluated proves no fault.
			}
			matches, err := selector.EvalBool(celenv.LinkLocator(), map[string]any{"link": link.Status})
			return link.Physical && (matches || err != nil)
		}}
	}
	return link
}

func deviceSelector(selector tree) func(cluster.Link) bool {
	return func(link cluster.Link) bool {
		for field, value := range map[string]string{
			"hardwareAddr": net.HardwareAddr(link.Status.GetHardwareAddr()).String(), "permanentAddr": net.HardwareAddr(link.Status.GetPermanentAddr()).String(),
			"pciID": link.Status.GetPciid(), "driver": link.Status.GetDriver(), "busPath": link.Status.GetBusPath(),
		} {
			if pattern := selector.text(field); pattern != "" && !glob.Glob(pattern, value) {
				return false
			}
		}
		return selector["physical"] == nil || isTrue(selector.text("physical")) == link.Physical
	}
}

func (r settingsReader) readAddresses(s *cluster.Settings) {
	add := func(texts ...string) {
		for _, text := range texts {
			host, _, _ := strings.Cut(text, "/")
			if address, err := netip.ParseAddr(host); err == nil {
				s.Addresses = append(s.Addresses, address)
			}
		}
	}
	sources := []any{r.at(interfaces.keys()...), r.at("machine", "network", "kubespan"), r.at("KubeSpanConfig"), r.at("SideroLinkConfig")}
	// A dummy, veth or WireGuard link reaches nobody until another has an address.
	reachable := false
	for _, device := range r.items(interfaces) {
		vlans, _ := device["vlans"].([]any)
		for _, item := range append([]any{device}, vlans...) {
			link, _ := item.(tree)
			addresses := append(link.texts("addresses"), link.texts("cidr")...)
			add(addresses...)
			reachable = reachable || len(addresses) > 0 || isTrue(link.text("dhcp"))
		}
	}
	for at, document := range r.documents(slices.Concat(virtualLinks, dhcpClients, []string{"LinkConfig"})...) {
		sources, s.EndsDHCP = append(sources, scalar{text: at[0].key}, document), true
		addresses, _ := document["addresses"].([]any)
		for _, item := range addresses {
			entry, _ := item.(tree)
			add(entry.text("address"))
		}
		reachable = reachable || at.under(dhcpClients...) || len(addresses) > 0 && !at.under("DummyLinkConfig", "VethConfig", "WireguardConfig")
	}
	slices.SortFunc(s.Addresses, netip.Addr.Compare)
	s.Network, s.EndsDHCP = hashOf(sources), s.EndsDHCP && !reachable
}
