package hetzner

import (
	"errors"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// checkShrink applies deletionProtection to the whole cluster, of which
// ClusterNodes knows only the pools with a count. sizes has the number of servers
// in each autoscaled group.
func checkShrink(req autoscalerRequest, sizes map[string]int) error {
	in := req.Inputs
	protected, _ := in.Get("deletionProtection").Bool()
	counted, known := in.Get("countedWorkers").Int()
	record, err := cluster.DecodeRecord(req.OldInputs.Get("record").TextOr(""))
	// A new cluster has no earlier record, and the update checks what a preview cannot.
	if !protected || !known || err != nil {
		return nil
	}
	before := cluster.Size{Nodes: len(record.Nodes)}
	for _, node := range record.Nodes {
		if node.Role == cluster.Worker {
			before.Workers++
		}
	}
	after := cluster.Size{Workers: counted}
	for _, size := range sizes {
		before.Nodes, before.Workers = before.Nodes+size, before.Workers+size
	}
	for _, group := range groupsOf(in) {
		after.Workers += min(max(sizes[group.Name], group.Min), group.Max)
	}
	after.Nodes = after.Workers + len(in.Get("controlPlanes").Items())
	if objection := cluster.ShrinkObjection(before, after); objection != "" {
		return errors.New(objection)
	}
	return nil
}

// lastSizes gives the size of each group as the last update or refresh saw it.
func lastSizes(req autoscalerRequest) map[string]int {
	sizes := map[string]int{}
	for _, group := range groupsOf(req.OldInputs) {
		for server := range req.State.Pools[group.Pool].Servers {
			if strings.HasPrefix(server, group.Name+"-") {
				sizes[group.Name]++
			}
		}
	}
	return sizes
}

func groupsOf(in inferx.Input) []fleet.Group {
	var groups []fleet.Group
	for _, p := range readWorkerPools(in.Get("workerPools"), in.Get("location").TextOr("")) {
		groups = append(groups, p.Groups(in.Get("name").TextOr(""))...)
	}
	return groups
}
