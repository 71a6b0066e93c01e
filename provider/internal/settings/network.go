package settings

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	sideronet "github.com/siderolabs/net"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// linkFaults finds the links that the machine lacks. Talos accepts any name, and
// a link document ends its default DHCP on every link, so a wrong one can leave
// the machine with no address. Nothing undoes a first config.
func (c Case) linkFaults(config *cluster.Config) (faults []fault) {
	if config.Settings.EndsDHCP && cmp.Or(c.Machine.Installer.Platform, "metal") == "metal" {
		faults = append(faults, fault{key: "dhcp", severity: doubtful,
			text: "A link document turns Talos's default DHCP off on every link, and this config gives none an address. Unless the platform or a kernel argument does, add a DHCPv4Config."})
	}
	if len(c.Machine.Links) == 0 || !c.settled() {
		return faults
	}
	missing := slices.DeleteFunc(slices.Clone(config.Settings.Links), c.hasLink)
	for _, use := range missing {
		f := fault{key: "link " + use.Name, severity: harmful}
		if use.Selects == nil {
			f.text = fmt.Sprintf("%s names a link that the machine lacks. %s. Name one of those; for a link that only some machines have, or that appears later, use a LinkAliasConfig or a deviceSelector.",
				use.Title, c.listLinks())
		} else {
			f.text = fmt.Sprintf("%s selects no link. %s. Correct the selector, unless that link appears later.", use.Title, c.listLinks())
			// A selector may be meant for other machines, as long as something is left for this one.
			if !use.Alias || len(missing) < len(config.Settings.Links) {
				f.severity = doubtful
			}
		}
		if !has(faults, f) {
			faults = append(faults, f)
		}
	}
	return faults
}

func (c Case) hasLink(use cluster.LinkUse) bool {
	return slices.ContainsFunc(c.Machine.Links, func(link cluster.Link) bool {
		if use.Selects != nil {
			return link.Status == nil || use.Selects(link)
		}
		return link.Name == use.Name || slices.Contains(link.AltNames, use.Name)
	})
}

// listLinks leaves out the MAC addresses, so that like machines share one message.
func (c Case) listLinks() string {
	var names []string
	for _, link := range c.Machine.Links {
		if link.Physical {
			names = append(names, link.Name)
		}
	}
	return "It has " + cmp.Or(health.List(names), "no physical link")
}

// addressFaults finds the subnets that leave the kubelet or etcd without an
// address. Talos then waits for one, for ever.
func (c Case) addressFaults(config *cluster.Config) (faults []fault) {
	s := config.Settings
	if host, err := netip.ParseAddr(c.Host); err == nil && slices.ContainsFunc(s.KubernetesSubnets, func(subnet netip.Prefix) bool { return subnet.Contains(host) }) {
		faults = append(faults, fault{key: "overlap", severity: harmful, text: "The node's address lies in cluster.network.podSubnets or serviceSubnets, " +
			"and Talos gives neither the kubelet nor etcd such an address. Choose subnets that the machines do not use, or set privateAddress to another."})
	}
	if config.Role == cluster.ControlPlane && len(s.EtcdListens) > 0 && (c.Machine.Etcd.Moved || c.Recorded.EtcdMoved) && !c.getsRestarted() {
		faults = append(faults, fault{key: "etcd moved", severity: inert, text: "etcd tells its peers an address at which it has not listened since it started, " +
			"so the quorum can go when a connection drops. Reboot each such control plane with `talosctl reboot`, one at a time."})
	}
	// New network settings may bring any address.
	if c.Have == nil || c.Have.Settings == nil || c.Have.Settings.Network != s.Network || len(c.Machine.IPs) == 0 || !c.settled() {
		return faults
	}
	addresses := slices.Clone(s.Addresses)
	for _, text := range c.Machine.IPs {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	for _, filter := range []struct {
		field, user string
		subnets     []string
	}{
		{"machine.kubelet.nodeIP.validSubnets", "the kubelet", s.KubeletUses},
		{"cluster.etcd.advertisedSubnets", "etcd", s.EtcdAdvertises},
		{"cluster.etcd.listenSubnets", "etcd", s.EtcdListens},
	} {
		if holdsAny(filter.subnets, addresses) {
			continue
		}
		f := fault{key: filter.user + strings.Join(filter.subnets, " "), severity: harmful, text: fmt.Sprintf(
			"%s holds no address of the machine, so %s would not start. It has %s. Correct privateAddress or the patch; if the address is still to come, add it first.",
			filter.field, filter.user, health.List(c.Machine.IPs))}
		if !has(faults, f) {
			faults = append(faults, f)
		}
	}
	return faults
}

func (c Case) getsRestarted() bool {
	return c.Have == nil || c.Restarted || c.owesReboot() || len(c.etcdReasons()) > 0
}

func holdsAny(subnets []string, addresses []netip.Addr) bool {
	if len(subnets) == 0 {
		return true
	}
	// Talos adds every address to a list that only excludes.
	if !slices.ContainsFunc(subnets, func(subnet string) bool { return !strings.HasPrefix(subnet, "!") }) {
		subnets = append([]string{"0.0.0.0/0", "::/0"}, subnets...)
	}
	kept, err := sideronet.FilterIPs(addresses, subnets)
	return err != nil || len(kept) > 0
}

func (c Case) changeNotices() []string {
	notices := c.volumeNotices()
	if c.Want.Role == cluster.ControlPlane && slices.ContainsFunc(c.Have.Settings.KubernetesSubnets, func(subnet netip.Prefix) bool {
		return !slices.Contains(c.Want.Settings.KubernetesSubnets, subnet)
	}) {
		notices = append(notices, "A pod or service subnet is replaced. Nodes keep the pod range and Services the address that they have, "+
			"and the controller manager does not start while a Node's range lies outside the pod subnets. Delete and recreate those objects, or set it back.")
	}
	return notices
}
