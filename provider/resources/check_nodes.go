package resources

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// claims remembers which input first named each thing that only one node may have.
type claims map[string]inferx.Input

// claim records a fault, naming both sides, if another node has the value.
func (c claims) claim(value string, in inferx.Input, remedy string) bool {
	first, taken := c[value]
	switch {
	case value == "":
	case !taken:
		c[value] = in
	case first.HasSecret() || in.HasSecret():
		in.Failf("it is the same as %s; %s", first.Path(), remedy)
	default:
		in.Failf("%s is also %s; %s", value, first.Path(), remedy)
	}
	return !taken
}

// checkDistinct refuses two nodes that stand for one machine, which would get
// both configs, or that Kubernetes could not tell apart.
func checkDistinct(in inferx.Input, nodes map[string]cluster.Node) {
	dialled, peers, hostnames := claims{}, claims{}, claims{}
	for name, declared := range in.Entries() {
		node := nodes[name]
		distinct := dialled.claim(node.Address.String(), declared.Get("address"), "give each node its own machine's address")
		dialled.claim(node.MaintenanceAddress.String(), declared.Get("maintenanceAddress"), "give each node its own, and remove it from a node that is already configured")

		if private := declared.Get("privateAddress"); private.IsSet() {
			peers.claim(node.PrivateAddress.Host, private, "give each node its own machine's address")
		} else if distinct {
			peers.claim(node.Address.Host, declared.Get("address"), "behind port forwarding, also give each node the privateAddress at which the others reach it")
		}

		if hostname := declared.Get("hostname"); hostname.IsSet() {
			hostnames.claim(node.Hostname, hostname, "give each node its own hostname")
		} else {
			hostnames.claim(name, declared, "give each node its own hostname")
		}
	}
}

func checkHasControlPlane(in inferx.Input, nodes map[string]cluster.Node) {
	if count, known := countControlPlanes(nodes); known && count == 0 {
		in.Failf("there is no control plane; give at least one node the role controlplane")
	}
}

func countControlPlanes(nodes map[string]cluster.Node) (count int, known bool) {
	for _, node := range nodes {
		switch node.Role {
		case cluster.ControlPlane:
			count++
		case "":
			return 0, false
		}
	}
	return count, nodes != nil
}

// specWarnings names what is allowed but rarely meant.
func specWarnings(in inferx.Input, spec cluster.Spec) []string {
	var warnings []string
	count, _ := countControlPlanes(spec.Nodes)
	if count > 0 && count%2 == 0 {
		warnings = append(warnings, fmt.Sprintf("nodes: %d control planes survive no more failures than %d, since etcd needs a majority; use an odd number", count, count-1))
	}
	return append(warnings, sharedShortNames(in.Get("nodes"), spec.Nodes)...)
}

// endpointWarnings needs the record, which a check cannot see: an endpoint that is
// not given may be one that was read from the machines, and cover them all.
func endpointWarnings(in inferx.Input, spec cluster.Spec, pins cluster.Pins) []string {
	count, _ := countControlPlanes(spec.Nodes)
	namesOne := pins.EndpointNode != "" || pins.Endpoint == "" && !spec.Adopt.Allowed()
	if count < 2 || !namesOne || in.Get("kubernetesEndpoint").IsSet() {
		return nil
	}
	return []string{fmt.Sprintf("kubernetesEndpoint: it is not set, so it names one of the %d control planes, and the kubeconfig fails while that one is down; "+
		"set it to a VIP, a load balancer or a DNS name that covers them all", count)}
}

func sharedShortNames(in inferx.Input, nodes map[string]cluster.Node) []string {
	var warnings []string
	first := map[string]string{}
	for name, declared := range in.Entries() {
		short, _, _ := strings.Cut(cmp.Or(nodes[name].Hostname, name), ".")
		if other, taken := first[short]; taken {
			warnings = append(warnings, fmt.Sprintf("%s: its hostname and %s's are the same up to the first dot, which is all that Kubernetes sees; "+
				"rename one, or set machine.kubelet.registerWithFQDN", declared.Path(), other))
		}
		first[short] = name
	}
	return warnings
}
