package resources

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// maxNodes is the most that Kubernetes supports in one cluster.
const maxNodes = 5000

// readNodes reads a map of nodes. It is nil if the map is absent, unknown or too large.
func readNodes(in inferx.Input) map[string]cluster.Node {
	if !in.Value().IsMap() {
		return nil
	}
	if count := in.Value().AsMap().Len(); count > maxNodes {
		in.Failf("%d nodes are more than the limit of %d; split them over several clusters", count, maxNodes)
		return nil
	}
	nodes := map[string]cluster.Node{}
	for name, node := range in.Entries() {
		nodes[name] = readNode(node)
		checkNodeName(node, name, node.Get("hostname"))
	}
	return nodes
}

func readNode(in inferx.Input) cluster.Node {
	paused, _ := in.Get("paused").Bool()
	node := cluster.Node{
		Role:               inferx.Parse(in.Get("role"), parseRole),
		Address:            inferx.Parse(in.Get("address"), cluster.ParseAddress),
		MaintenanceAddress: inferx.Parse(in.Get("maintenanceAddress"), cluster.ParseAddress),
		PrivateAddress:     inferx.Parse(in.Get("privateAddress"), cluster.ParseAddress),
		Hostname:           inferx.Parse(in.Get("hostname"), parseHostname),
		MAC:                inferx.Parse(in.Get("macAddress"), parseMAC),
		InstanceID:         in.Get("instanceId").TextOr(""),
		InstallDisk:        inferx.Parse(in.Get("installDisk"), parseDisk),
		Installer:          readInstaller(in),
		Labels:             readLabels(in.Get("labels")),
		Taints:             readTaints(in.Get("taints")),
		Patches:            readPatches(in.Get("patches")),
		Paused:             paused,
		Reinstall:          readTrigger(in.Get("reinstall")),
	}
	if node.MaintenanceAddress == node.Address {
		node.MaintenanceAddress = cluster.Address{}
	}
	return node
}

// checkNodeName checks a name, which is also the hostname unless the node has one.
func checkNodeName(at inferx.Input, name string, hostname inferx.Input) {
	if hostname.IsSet() {
		if len(validation.IsConfigMapKey(name)) > 0 {
			at.Failf("this cannot name a node; use letters, digits, '-', '_' and '.'")
		}
	} else if !isHostname(name) {
		at.Failf("the name becomes the hostname, and Kubernetes would reject it; %s, or set hostname", hostnameRemedy)
	}
}

func readLabels(in inferx.Input) map[string]string {
	labels := map[string]string{}
	for key, value := range in.Entries() {
		if _, err := parseLabelKey(key); err != nil {
			value.Failf("%v", err)
			continue
		}
		labels[key] = inferx.Parse(value, parseLabelValue)
	}
	if len(labels) == 0 {
		return nil
	}
	return labels
}

var parseEffect = oneOf("NoSchedule", "PreferNoSchedule", "NoExecute")

// readTaints sorts the taints, since their order means nothing.
func readTaints(in inferx.Input) []cluster.Taint {
	var taints []cluster.Taint
	for _, item := range in.Items() {
		taint := cluster.Taint{
			Key:    inferx.Parse(item.Get("key"), parseLabelKey),
			Value:  inferx.Parse(item.Get("value"), parseLabelValue),
			Effect: inferx.Parse(item.Get("effect"), parseEffect),
		}
		repeats := func(other cluster.Taint) bool { return other.Key == taint.Key && other.Effect == taint.Effect }
		if slices.ContainsFunc(taints, repeats) {
			item.Failf("an earlier taint has the same key and effect; remove one of the two")
		} else if taint.Key != "" && taint.Effect != "" {
			taints = append(taints, taint)
		}
	}
	slices.SortFunc(taints, func(a, b cluster.Taint) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), strings.Compare(a.Effect, b.Effect))
	})
	return taints
}

// projectNodes gives the nodes with only the fields that keep accepts, in one
// spelling, and with their secret and unknown parts as they were.
func projectNodes(in inferx.Input, nodes map[string]cluster.Node, keep func(field string) bool) property.Value {
	return in.Rewrite(func(name string, declared inferx.Input) property.Value {
		node := nodes[name]
		spellings := map[string]string{
			"role": string(node.Role), "address": node.Address.String(), "privateAddress": node.PrivateAddress.String(),
			"maintenanceAddress": node.MaintenanceAddress.String(), "macAddress": node.MAC, "instanceId": node.InstanceID,
		}
		return declared.Rewrite(func(field string, value inferx.Input) property.Value {
			switch {
			case !keep(field):
				return property.Value{}
			case spellings[field] != "":
				return property.WithGoValue(value.Value(), spellings[field])
			case field == "labels":
				return value.Rewrite(asText)
			}
			return value.Value()
		})
	})
}

// asText turns an unquoted number or boolean into the string that the schema promises.
func asText(_ string, in inferx.Input) property.Value {
	if text, known := in.Text(); known {
		return property.WithGoValue(in.Value(), text)
	}
	return in.Value()
}

func notPatches(field string) bool { return field != "patches" }

// nodesAreSecret reports whether what is read back from the nodes would give
// away a secret input. A secret patch does not count: state holds no config.
func nodesAreSecret(in inferx.Input) bool { return projectNodes(in, nil, notPatches).HasSecrets() }
