package resources

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// rememberedGenerations is how long a dropped node is still looked for. One
// that joined is found through etcd or Kubernetes for ever.
const rememberedGenerations = 3

// formerNodes were each declared until a generation.
type formerNodes []cluster.Stray

func decodeFormerNodes(text string) (formerNodes, error) {
	var former formerNodes
	if err := json.Unmarshal([]byte(text), &former); err != nil {
		return nil, fmt.Errorf("the list of former nodes in state is damaged; import an earlier export of the stack: %w", err)
	}
	return former, nil
}

// advance moves on to a new generation. A node that changed its address is a
// former node at the old one, where another machine may have taken its config.
func (f formerNodes) advance(generation int, before, after map[string]cluster.Node) formerNodes {
	next := append(formerNodes{}, f...)
	for _, name := range slices.Sorted(maps.Keys(before)) {
		node := before[name]
		next = append(next, cluster.Stray{Name: name, Role: node.Role, Address: node.Address, MaintenanceAddress: node.MaintenanceAddress, DroppedIn: generation})
	}
	return slices.DeleteFunc(next, func(former cluster.Stray) bool {
		return after[former.Name].Address == former.Address || generation-former.DroppedIn >= rememberedGenerations
	})
}
