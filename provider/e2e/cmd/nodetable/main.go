// Command nodetable prints a cluster's nodeStatus output, read as JSON from
// standard input, as a table. The demo uses it, since a fresh machine has no jq.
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
	var nodes map[string]node
	if err := json.NewDecoder(os.Stdin).Decode(&nodes); err != nil {
		fmt.Fprintln(os.Stderr, "read nodeStatus:", err)
		os.Exit(1)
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
