package render

import (
	"errors"

	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// configInput is the property that holds a user's complete config.
const configInput = "machineConfig"

// Apply patches and validates a complete config that a user gave. Nothing is
// generated or moved, beyond settling on one way to name the machine. A config
// need not name a disk, since a machine booted from a disk image needs none;
// NeedsDisk says that it names none.
func Apply(config []byte, sources []cluster.Patch) (*cluster.Config, error) {
	base := &patch{Patch: cluster.Patch{Path: configInput, Secret: true}}
	original, baseErr := readDraft(base, config)
	patches, err := parsePatches(sources)
	if err := errors.Join(baseErr, err, checkSize("", patches)); err != nil {
		return nil, err
	}
	assemble := func(patches []*patch) (*draft, error) { return original.patched(base, patches) }
	d, err := assemble(patches)
	if err != nil {
		return nil, err
	}
	install := orZero(d.main.MachineConfig.MachineInstall)
	if install.InstallDisk == PlaceholderDisk {
		install.InstallDisk = ""
	}
	needsDisk := install.InstallDisk == "" && install.InstallDiskSelector == nil && !d.selectsDiskByDocument()
	result, err := validator{path: configInput, installed: needsDisk, patches: patches, assemble: assemble, base: base}.pass(d)
	if err != nil {
		return nil, err
	}
	result.NeedsDisk = needsDisk
	current, old := orZero(hostnameDocument(original)).ConfigHostname, *oldHostname(original)
	result.Settings.DoubleHostname = current != "" && old != "" && result.Hostname == current+old
	return result, nil
}

// patched returns a patched copy.
func (d *draft) patched(base *patch, patches []*patch) (*draft, error) {
	out := &draft{main: d.main.DeepCopy(), newerState: newerState{verbatim: d.verbatim}}
	for _, document := range d.documents {
		out.documents = append(out.documents, document.Clone())
	}
	// A patch may rename the machine in either form, whichever the config uses.
	given := orZero(hostnameDocument(out)).ConfigHostname + *oldHostname(out)
	orZero(hostnameDocument(out)).ConfigHostname, *oldHostname(out) = "", ""

	var names naming
	for _, p := range patches {
		if err := out.apply(p); err != nil {
			return nil, &Fault{Path: p.Path, Message: redact(err.Error(), append([]*patch{base}, patches...))}
		}
		names.observe(out, p)
	}
	out.dropRepeatedExemptions()
	return out, names.settle(out, "", "", given)
}

func readDraft(base *patch, config []byte) (*draft, error) {
	fault := func(message string) error { return &Fault{Path: configInput, Message: message} }
	if len(config) > maxConfigBytes/2 {
		return nil, fault("it is larger than 16 MiB; deploy large manifests with Pulumi's Kubernetes provider")
	}
	s, err := readYAML(string(config))
	if err != nil {
		return nil, fault(err.Error())
	}
	d := &draft{}
	var causes []string
	seen := map[string]bool{}
	for _, node := range s.documents {
		if node.Kind != yaml.MappingNode || valueOf(node, "contexts") != nil || valueOf(node, "trustdinfo") != nil {
			return nil, fault("this is not a machine config; pass the result of getMachineConfig, or the contents of a file from `talosctl gen config`")
		}
		r := reader{patch: base, whole: true}
		if document := r.open(node); document != nil {
			if _, newer := olderForm(node); len(newer) > 0 {
				r.decodeNewer(node, document)
				d.keepVerbatim(document.Kind(), newer)
				document = &looseDocument{node}
			} else {
				r.decode(node, document)
			}
			r.note(documentPath(node), node)
			if seen[documentID(document)] {
				r.fail("a document%s repeats an earlier one; give further settings as patches", atLine(node.Line))
			}
			seen[documentID(document)] = true
			if main, isMain := document.(*v1alpha1.Config); isMain {
				d.main = main
			} else {
				d.documents = append(d.documents, document)
			}
		}
		causes = append(causes, r.causes...)
	}
	var errs []error
	for _, cause := range firstFew(causes) {
		errs = append(errs, fault(cause))
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if d.main == nil || d.main.MachineConfig == nil || d.main.ClusterConfig == nil {
		return nil, fault("it lacks a machine or a cluster section; pass a complete config, such as getMachineConfig returns, and give the rest as patches")
	}
	return d, nil
}
