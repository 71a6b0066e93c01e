package resources

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// readPatches reads the known patches of a list. Package render judges their
// content and size.
func readPatches(in inferx.Input) []cluster.Patch {
	var patches []cluster.Patch
	for _, item := range in.Items() {
		patch := cluster.Patch{Path: item.Path(), Secret: item.HasSecret()}
		switch value := item.Value(); {
		case item.HasUnknown():
			continue
		case value.IsString():
			patch.Text = value.AsString()
		case value.IsMap() || value.IsArray():
			// As YAML, 1000000 would be written 1e+06, which Talos rejects.
			data, err := json.Marshal(item.Plain())
			if err != nil {
				item.Failf("it holds a number that is not finite; give the patch as a YAML string")
				continue
			}
			patch.Text = string(data)
		default:
			item.Failf("this is not a patch; give an object, or YAML as a string (for a file, its contents)")
			continue
		}
		patches = append(patches, patch)
	}
	return patches
}

// patchWarnings covers every patch of a Spec.
func patchWarnings(spec cluster.Spec) []string { return render.Warnings(allPatches(spec)) }

func allPatches(spec cluster.Spec) []cluster.Patch {
	patches := slices.Concat(spec.Patches, spec.ControlPlanePatches, spec.WorkerPatches)
	for _, name := range slices.Sorted(maps.Keys(spec.Nodes)) {
		patches = append(patches, spec.Nodes[name].Patches...)
	}
	return patches
}
