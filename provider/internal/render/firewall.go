package render

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/types/network"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// flannelPort is the VXLAN port that Talos gives Flannel.
const flannelPort = 4789

// Peers counts a cluster's nodes. The zero value stands for a node seen alone.
type Peers struct{ ControlPlanes, Workers int }

// port is one that a node must let in.
type port struct {
	number   int
	protocol nethelpers.Protocol
	// without says what fails if it is shut.
	without string
}

// SetsFirewall reports whether a patch may set the ingress firewall's default.
func SetsFirewall(source cluster.Patch) bool {
	return strings.Contains(source.Text, network.DefaultActionConfig)
}

// FirewallWarnings names the ports that the nodes need and that their ingress
// firewall blocks. Nodes that lack the same ports share a warning. These are no
// faults: a tunnel of which the config says nothing may carry the traffic.
func FirewallWarnings(configs map[string]*cluster.Config, peers Peers) (warnings []string) {
	var lacks []string
	nodes := map[string][]string{}
	names := slices.Sorted(maps.Keys(configs))
	// The control planes decide on the CNI, whatever a worker's config says of it.
	decider := slices.IndexFunc(names, func(name string) bool { return configs[name].Role == cluster.ControlPlane })
	for i, name := range names {
		if decider >= 0 {
			i = decider
		}
		var ports []string
		for _, p := range blockedPorts(configs[name], configs[names[i]], peers) {
			ports = append(ports, fmt.Sprintf("%d/%s (%s)", p.number, p.protocol, p.without))
		}
		if lack := health.List(ports); lack != "" {
			lacks, nodes[lack] = append(lacks, lack), append(nodes[lack], name)
		}
	}
	for _, lack := range distinct(lacks...) {
		warnings = append(warnings, fmt.Sprintf("The ingress firewall of %s blocks by default, and no rule opens %s. Add a NetworkRuleConfig for each such port.", health.List(nodes[lack]), lack))
	}
	return warnings
}

func blockedPorts(config, cni *cluster.Config, peers Peers) []port {
	if !bytes.Contains(config.Data, []byte(network.DefaultActionConfig)) {
		return nil
	}
	s, err := readYAML(string(config.Data))
	if err != nil {
		return nil // It was read when it was rendered.
	}
	byKind := map[string]*yaml.Node{}
	var rules []network.RuleConfigV1Alpha1
	for _, document := range s.documents {
		kind := textOf(document, "kind")
		byKind[kind] = document
		if rule := (network.RuleConfigV1Alpha1{}); kind == network.RuleConfigKind && decodes(document, &rule) {
			rules = append(rules, rule)
		}
	}
	if textOf(byKind[network.DefaultActionConfig], "ingress") != nethelpers.DefaultActionBlock.String() {
		return nil
	}
	return slices.DeleteFunc(neededPorts(byKind, config.APIPort, vxlanPort(cni), peers), func(p port) bool { return slices.ContainsFunc(rules, p.openedBy) })
}

// openedBy holds whatever the rule's subnets are, since the address from which
// Pulumi reaches a node is not known. A rule with none matches no packet.
func (p port) openedBy(rule network.RuleConfigV1Alpha1) bool {
	return rule.Protocol() == p.protocol && len(rule.Ingress) > 0 && slices.ContainsFunc(rule.PortRanges(), func(r [2]uint16) bool {
		return int(r[0]) <= p.number && p.number <= int(r[1])
	})
}

// vxlanPort is the port on which a config has Flannel carry its traffic, or 0 if there is none.
func vxlanPort(config *cluster.Config) int {
	t, _, _ := readTree(config.Data) // It was read when it was rendered.
	if cmp.Or(t.text("cluster", "network", "cni", "name"), constants.FlannelCNI) != constants.FlannelCNI || cmp.Or(t.text(flannelKind, "backendType"), "vxlan") != "vxlan" {
		return 0
	}
	own, _ := strconv.Atoi(t.text(flannelKind, "backendPort"))
	return cmp.Or(own, flannelPort)
}

func neededPorts(byKind map[string]*yaml.Node, apiPort, vxlan int, peers Peers) []port {
	const tcp, udp = nethelpers.ProtocolTCP, nethelpers.ProtocolUDP
	machine := valueOf(byKind[""], "machine")
	controlPlane := textOf(machine, "type") != "worker"

	ports := []port{{constants.ApidPort, tcp, "neither Pulumi nor talosctl could reach Talos again"}}
	if controlPlane {
		ports = append(ports, port{apiPort, tcp, "nothing could reach Kubernetes"})
	}
	// The rest is between nodes, and Talos lets in all that comes over KubeSpan.
	kubeSpan := cmp.Or(byKind["KubeSpanConfig"], valueOf(valueOf(machine, "network"), "kubespan"))
	if textOf(kubeSpan, "enabled") == "true" || peers.ControlPlanes+peers.Workers < 2 {
		return ports
	}
	if controlPlane && peers.Workers > 0 {
		ports = append(ports, port{constants.TrustdPort, tcp, "workers would get no certificate"})
	}
	if controlPlane && peers.ControlPlanes > 1 {
		ports = append(ports, port{constants.EtcdClientPort, tcp, "no control plane could join etcd"}, port{constants.EtcdPeerPort, tcp, "etcd would lose its quorum"})
	}
	ports = append(ports, port{constants.KubeletPort, tcp, "kubectl logs and exec would fail"})
	if vxlan != 0 {
		ports = append(ports, port{vxlan, udp, "Flannel would carry no traffic between nodes"})
	}
	return ports
}
