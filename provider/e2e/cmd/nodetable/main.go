// Command nodetable prints a cluster's nodeStatus as a table. It reads the output of
// `pulumi stack export` from standard input. The demo uses it, since a fresh machine has no jq.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
)

type node struct {
	Role, Address, TalosVersion, KubernetesVersion string
	Conditions                                     map[string]struct{ Status string }
}

var conditions = []string{
	"TalosReachable", "KubeletHealthy", "NodeHealthy",
	"EtcdMemberHealthy", "EtcdPodHealthy", "APIServerPodHealthy", "ControllerManagerPodHealthy", "SchedulerPodHealthy",
}

func main() {
	var export struct {
		Deployment struct {
			Resources []struct {
				Outputs struct{ NodeStatus map[string]node }
			}
		}
	}
	if err := json.NewDecoder(os.Stdin).Decode(&export); err != nil {
		fmt.Fprintln(os.Stderr, "read the exported stack:", err)
		os.Exit(1)
	}
	nodes := map[string]node{}
	for _, resource := range export.Deployment.Resources {
		maps.Copy(nodes, resource.Outputs.NodeStatus)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	row := func(title string, cell func(name string) string) {
		fmt.Fprint(table, title)
		for _, name := range slices.Sorted(maps.Keys(nodes)) {
			fmt.Fprint(table, "\t", cmp.Or(cell(name), "-"))
		}
		fmt.Fprintln(table)
	}
	row("", func(name string) string { return name })
	row("Role", func(name string) string { return nodes[name].Role })
	row("Address", func(name string) string { return nodes[name].Address })
	row("Talos", func(name string) string { return nodes[name].TalosVersion })
	row("Kubernetes", func(name string) string { return nodes[name].KubernetesVersion })
	for _, condition := range conditions {
		row(condition, func(name string) string { return nodes[name].Conditions[condition].Status })
	}
}
