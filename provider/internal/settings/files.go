package settings

import (
	"path"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const (
	criCustomization = "/etc/" + constants.CRICustomizationConfigPart
	bootStops        = "the boot would stop before the kubelet and etcd start"
)

// fileFaults follows Talos's writeUserFiles task, which runs at each boot and
// ends that boot on any error.
func (Case) fileFaults(config *cluster.Config) (faults []fault) {
	written := map[string]bool{}
	for _, file := range config.Settings.Files {
		add := func(severity severity, text string) {
			faults = append(faults, fault{key: "file " + file.Op + " " + file.Name, severity: severity, text: file.Title + " " + text + "."})
		}
		top, _, _ := strings.Cut(strings.TrimLeft(file.Name, "/"), "/")
		ephemeral := top == "var" || path.Dir(file.Name) == constants.ManifestsDirectory
		switch {
		case file.Op != "create" && file.Op != "overwrite" && file.Op != "append":
			add(stopsBoot, "has no op that Talos knows, so "+bootStops+". Set op to create, overwrite or append")
		case file.Name == criCustomization && written[file.Name]:
			add(harmful, "is listed twice, so up to Talos 1.13 "+bootStops+". Put both contents in one entry")
			faults[len(faults)-1].key += " again"
		case file.Name == criCustomization:
		case file.Op == "create" && !ephemeral:
			add(stopsBoot, "is created outside /var, which Talos forbids, so "+bootStops+". Put the file under /var; for one that Talos's image has, set op to overwrite or append")
		case file.Op == "create" || written[file.Name]:
		case ephemeral:
			// It may be there now, so a node that has the entry may be rebooted.
			add(harmful, "has op "+file.Op+", but no earlier entry creates it, so on an empty disk "+bootStops+". Set op to create, which also replaces a file")
		default:
			add(doubtful, "has op "+file.Op+". If Talos's image has no such file, "+bootStops)
		}
		written[file.Name] = true
	}
	return faults
}

// hostnameFaults is for a config that a user gave whole. Rendering has always
// joined its two names, and a machine that bears the result must keep it.
func (c Case) hostnameFaults(config *cluster.Config) []fault {
	if !c.Want.Settings.DoubleHostname || config.Hostname != c.Want.Hostname {
		return nil
	}
	return []fault{{key: "hostname", severity: harmful, text: "machineConfig has both machine.network.hostname and a HostnameConfig with a hostname, " +
		"which Talos refuses. Keep one of the two; for a machine that runs already, give it the hostname that it has now."}}
}
