package render_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

const blockIngress = "{apiVersion: v1alpha1, kind: NetworkDefaultActionConfig, ingress: block}"

func ingressRule(protocol, ports string) string {
	return fmt.Sprintf("{apiVersion: v1alpha1, kind: NetworkRuleConfig, name: %s, portSelector: {protocol: %[1]s, ports: [%s]}, ingress: [{subnet: 192.0.2.0/24}]}", protocol, ports)
}

func TestAFirewallThatBlocksANeededPortIsWarnedOf(t *testing.T) {
	alone, several := render.Peers{ControlPlanes: 1}, render.Peers{ControlPlanes: 3, Workers: 1}
	for name, c := range map[string]struct {
		node    string
		peers   render.Peers
		patches []string
		want    string
	}{
		"no firewall":           {"cp", several, nil, ""},
		"accepting":             {"cp", several, []string{strings.Replace(blockIngress, "block", "accept", 1)}, ""},
		"deleted again":         {"cp", several, []string{blockIngress, strings.Replace(blockIngress, "ingress: block", "$patch: delete", 1)}, ""},
		"a control plane":       {"cp", several, []string{blockIngress}, "50000/tcp 6443/tcp 50001/tcp 2379/tcp 2380/tcp 10250/tcp 4789/udp"},
		"a worker":              {"w", several, []string{blockIngress}, "50000/tcp 10250/tcp 4789/udp"},
		"a single node":         {"cp", alone, []string{blockIngress}, "50000/tcp 6443/tcp"},
		"all opened":            {"cp", several, []string{blockIngress, ingressRule("tcp", "50000-50001, 6443, 2379-2380, 10250"), ingressRule("udp", "4789")}, ""},
		"the wrong protocol":    {"w", alone, []string{blockIngress, ingressRule("udp", "50000")}, "50000/tcp"},
		"a rule for no subnet":  {"w", alone, []string{blockIngress, strings.Replace(ingressRule("tcp", "50000"), "{subnet: 192.0.2.0/24}", "", 1)}, "50000/tcp"},
		"another CNI":           {"w", several, []string{blockIngress, "cluster: {network: {cni: {name: none}}}"}, "50000/tcp 10250/tcp"},
		"another API port":      {"cp", alone, []string{blockIngress, "cluster: {controlPlane: {localAPIServerPort: 443}}"}, "50000/tcp 443/tcp"},
		"KubeSpan":              {"cp", several, []string{blockIngress, "machine: {network: {kubespan: {enabled: true}}}"}, "50000/tcp 6443/tcp"},
		"KubeSpan's document":   {"w", several, []string{blockIngress, "{apiVersion: v1alpha1, kind: KubeSpanConfig, enabled: true}"}, "50000/tcp"},
		"the kind in some text": {"w", several, []string{"machine: {env: {NOTE: NetworkDefaultActionConfig}}"}, ""},
	} {
		warnings := render.FirewallWarnings(map[string]*cluster.Config{c.node: rendered(t, c.node, patches(c.patches...))}, c.peers)
		ports := regexp.MustCompile(`\d+/(tcp|udp)`).FindAllString(strings.Join(warnings, "\n"), -1)
		require.Equal(t, c.want, strings.Join(ports, " "), name)
	}
}

func TestNodesThatLackTheSamePortsShareAWarning(t *testing.T) {
	worker := rendered(t, "w", patches(blockIngress))
	require.Equal(t, []string{"The ingress firewall of w-1 and w-2 blocks by default, and no rule opens 50000/tcp (neither Pulumi nor talosctl could reach Talos again). " +
		"Add a NetworkRuleConfig for each such port."}, render.FirewallWarnings(map[string]*cluster.Config{"w-1": worker, "w-2": worker, "cp": rendered(t, "cp")}, render.Peers{}))
}

func TestTheControlPlaneSaysWhichPortFlannelNeedsOnAWorker(t *testing.T) {
	for flannel, want := range map[string]string{
		"kubeNetworkPoliciesEnabled: true": "4789/udp", "backendPort: 8472": "8472/udp", "backendType: host-gw": "", "$patch: delete": "",
	} {
		options := []option{on114, patches(blockIngress, ingressRule("tcp", "1-65535")), documents("KubeFlannelCNIConfig, " + flannel)}
		configs := map[string]*cluster.Config{"cp": rendered(t, "cp", options...), "w": rendered(t, "w", options...)}
		warnings := strings.Join(render.FirewallWarnings(configs, render.Peers{ControlPlanes: 1, Workers: 1}), "\n")
		require.Equal(t, want, strings.Join(regexp.MustCompile(`\d+/udp`).FindAllString(warnings, -1), " "), flannel)
		require.Equal(t, want != "", strings.Contains(warnings, "of cp and w "), flannel)
	}
}
