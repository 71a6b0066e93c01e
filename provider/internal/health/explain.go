package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

var columns = []struct{ title, condition string }{
	{"TALOS", TalosReachable}, {"ETCD", EtcdPodHealthy}, {"MEMBER", EtcdMemberHealthy}, {"KUBELET", KubeletHealthy},
	{"APISERVER", APIServerPodHealthy}, {"CONTROLLERS", ControllerManagerPodHealthy}, {"SCHEDULER", SchedulerPodHealthy}, {"NODE", NodeHealthy},
}

// remedies says what to do about each reason.
var remedies = map[string]string{
	"Unreachable":           "Check the machine's power and network, and that port 50000 is open. If it is gone for good, drop it from nodes; to go on without it, set paused on it.",
	"NotConfigured":         "Run `pulumi refresh` and then `pulumi up` to configure it.",
	"WrongMachine":          "Correct the node's address.",
	"Busy":                  "Wait for the machine to finish, or look at its console.",
	"EtcdNotRunning":        "Read `talosctl service etcd` and `talosctl logs etcd` on that node. It must reach the other control planes on ports 2379 and 2380.",
	"EtcdUnhealthy":         "Read `talosctl logs etcd` on that node.",
	"Learner":               "Read `talosctl logs etcd` on that node; a learner becomes a voter once it has caught up.",
	"NotAMember":            "Drop the node in one `pulumi up` and add it in the next.",
	reasonNoQuorum:          "Bring back a majority of the control planes.",
	"NoControlPlaneAnswers": "Bring back a majority of the control planes.",
	"SplitCluster":          "Compare `talosctl etcd members` on each control plane, and reset those of the wrong cluster.",
	"Alarm":                 "For NOSPACE, set the cluster's defragment to a new value. For CORRUPT, remove the member that `talosctl etcd alarm list` names, then run `talosctl etcd alarm disarm`.",
	"APINotReady":           "Check that the endpoint leads to the control planes, and that its port is open to you. If a config change caused this, revert it.",
	"EndpointNotReady":      "Check the load balancer, DNS name or virtual IP behind that endpoint.",
	"ServiceNotRunning":     "Read `talosctl service` and `talosctl logs` for that service.",
	"ServiceUnhealthy":      "Read `talosctl logs` for that service.",
	"ServiceCrashed":        "`talosctl logs` for that service has more. If a config change caused this, revert it.",
	"PullFailed":            "Correct kubernetesVersion, or the kubelet's image. If the registry was at fault, mend it and run `talosctl service kubelet restart` on that node.",
	"BootStopped":           "Correct or revert the config that it names. The node boots only after a reboot with the corrected config.",
	"VolumeFailed":          "Read `talosctl get volumestatus` on that node. If a config change caused this, revert it.",
	"PodExited":             "`talosctl containers -k` names the container, and `talosctl logs -k` has more. If a config change caused this, revert it.",
	"PodMissing":            "Read `talosctl logs kubelet` on that node, and check that it can pull the pod's image.",
	"NotReported":           "Read `talosctl logs kubelet` on that node.",
	reasonNoAnswer:          "Read `talosctl logs etcd` on the control planes. A member that is short of disk speed or CPU answers late; one that cannot reach a majority on port 2380 not at all.",
	"PodNotReady":           "Read the pod's logs. If a config change caused this, revert it.",
	"NotRegistered":         "Read `talosctl logs kubelet` on that node, and check that it can reach kubernetesEndpoint.",
	"StaleLease":            "Check that the node can reach kubernetesEndpoint.",
	"NotReady":              "Read `kubectl describe node`. Nodes stay not Ready until a CNI is installed: until then, wait for api or registered.",
}

// mostRows keeps the account of a large cluster readable.
const mostRows = 30

// Explain gives the findings, root cause first, a table of the nodes by their
// conditions, and what to do.
func (r Report) Explain() string {
	return strings.TrimRight(r.Evidence()+"\n"+r.Remedy(), "\n")
}

// Evidence is Explain without the advice.
func (r Report) Evidence() string {
	var text strings.Builder
	for i, finding := range r.Findings {
		if i == mostRows {
			fmt.Fprintf(&text, "  and %d more\n", len(r.Findings)-i)
			break
		}
		fmt.Fprintf(&text, "  %s\n", finding)
	}
	for _, warning := range r.Warnings() {
		fmt.Fprintf(&text, "  %s\n", warning)
	}
	return text.String() + "\n" + r.Table()
}

// Remedy says what to do about the root cause, if there is advice.
func (r Report) Remedy() string {
	if len(r.Findings) == 0 {
		return ""
	}
	return r.Findings[0].Remedy()
}

// Remedy says what to do about the finding, if there is advice.
func (f Finding) Remedy() string { return remedies[f.Reason] }

// Table shows the nodes by their conditions, least healthy first.
func (r Report) Table() string {
	names := slices.SortedFunc(maps.Keys(r.Nodes), func(a, b string) int {
		return cmp.Or(cmp.Compare(r.Nodes[a].Level, r.Nodes[b].Level), cmp.Compare(a, b))
	})
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := []string{"  NAME"}
	for _, column := range columns {
		row = append(row, column.title)
	}
	fmt.Fprintln(table, strings.Join(row, "\t"))
	rows := min(len(names), mostRows)
	for _, name := range names[:rows] {
		row = []string{"  " + name}
		for _, column := range columns {
			row = append(row, cmp.Or(string(r.Nodes[name].Conditions[column.condition].Status), "-"))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
	if rest := names[rows:]; len(rest) > 0 {
		ready := len(slices.DeleteFunc(slices.Clone(rest), func(name string) bool { return r.Nodes[name].Level < cluster.LevelReady }))
		fmt.Fprintf(&text, "  and %d more, %d of them ready\n", len(rest), ready)
	}
	return text.String()
}

// Count words a number of things, as in "1 node" and "3 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List words some names, as in "a, b and c". It cuts a long list short.
func List(names []string) string { return list(names, 12) }

// ShortList is a List of phrases that have to share one line.
func ShortList(phrases []string) string { return list(phrases, 4) }

func list(names []string, most int) string {
	switch last := len(names) - 1; {
	case last <= 0:
		return strings.Join(names, "")
	case last >= most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	default:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
}
