package render

import (
	_ "embed"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agext/levenshtein"
	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/block"
	"github.com/siderolabs/talos/pkg/machinery/config/types/network"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// This file says which kinds and fields are newer than our machinery: those that
// came with Talos 1.14. It knows their names and types, and not their rules.

//go:embed newer.yaml
var newerShapes string

// newerKinds holds a struct type for each, so that they are checked as machinery's are.
var newerKinds = sync.OnceValue(func() map[string]reflect.Type {
	kinds := map[string]reflect.Type{}
	for kind, shape := range pairs(constant(newerShapes)) {
		put(shape, "apiVersion", stringNode("string"))
		put(shape, "kind", stringNode("string"))
		kinds[kind.Value] = typeFor(shape)
	}
	return kinds
})

// addedFields are what machinery's own types have gained.
var addedFields = sync.OnceValue(func() map[reflect.Type]map[string]reflect.Type {
	const upkeep, xfs = "trim: {enabled: bool, interval: duration}, scrub: {enabled: bool, interval: duration}", "xfs: {minAllocationGroupSize: string}"
	added := map[reflect.Type]map[string]reflect.Type{}
	for t, fields := range map[reflect.Type]string{
		reflect.TypeFor[block.VolumeConfigV1Alpha1]():         upkeep + ", filesystem: {" + xfs + "}",
		reflect.TypeFor[block.UserVolumeConfigV1Alpha1]():     upkeep,
		reflect.TypeFor[block.ExistingVolumeConfigV1Alpha1](): upkeep,
		reflect.TypeFor[block.FilesystemSpec]():               xfs,
		reflect.TypeFor[block.EncryptionSpec]():               "allowDiscards: bool",
		reflect.TypeFor[block.MountSpec]():                    "disableAccessTime: bool",
		reflect.TypeFor[network.DHCPv4ConfigV1Alpha1]():       "ignoreRoutes: bool",
		reflect.TypeFor[network.NTPConfig]():                  "useNTS: bool",
		reflect.TypeFor[network.NameserverConfig]():           "protocol: string, tlsServerName: string",
		reflect.TypeFor[network.ResolverConfigV1Alpha1]():     "hostDNS: {enabled: bool, forwardKubeDNSToHost: bool, resolveMemberNames: bool}",
	} {
		added[t] = map[string]reflect.Type{}
		for name, shape := range pairs(constant("{" + fields + "}")) {
			added[t][name.Value] = typeFor(shape)
		}
	}
	return added
})

// constant parses YAML that is part of the provider.
func constant(text string) *yaml.Node {
	s, err := readYAML(text)
	if err != nil {
		panic(err)
	}
	return s.documents[0]
}

var plainTypes = map[string]reflect.Type{
	"string": reflect.TypeFor[string](), "bool": reflect.TypeFor[bool](), "int": reflect.TypeFor[int64](),
	"duration": reflect.TypeFor[time.Duration](), "object": reflect.TypeFor[map[string]any](),
}

func typeFor(shape *yaml.Node) reflect.Type {
	switch {
	case shape.Kind == yaml.ScalarNode:
		return plainTypes[shape.Value]
	case shape.Kind == yaml.SequenceNode:
		return reflect.SliceOf(typeFor(shape.Content[0]))
	case valueOf(shape, "*") != nil:
		return reflect.MapOf(plainTypes["string"], typeFor(valueOf(shape, "*")))
	}
	var fields []reflect.StructField
	for name, inner := range pairs(shape) {
		fields = append(fields, reflect.StructField{Name: "F" + name.Value, Type: typeFor(inner), Tag: reflect.StructTag(fmt.Sprintf("yaml:%q", name.Value))})
	}
	return reflect.StructOf(fields)
}

// typeOf is the type that has a document's fields.
func typeOf(document config.Document) reflect.Type {
	if t := newerKinds()[document.Kind()]; t != nil {
		return t
	}
	return reflect.TypeOf(document)
}

// allKinds is sorted. Machinery's registry cannot be listed, so the oldest kinds are named here.
func allKinds() []string {
	kinds := slices.AppendSeq(strings.Fields(`EthernetConfig EventSinkConfig ExtensionServiceConfig KmsgLogConfig KubeSpanEndpointsConfig NetworkDefaultActionConfig
		NetworkRuleConfig PCIDriverRebindConfig SideroLinkConfig TrustedRootsConfig UserVolumeConfig VolumeConfig WatchdogTimerConfig`), maps.Keys(newerKinds()))
	for _, settings := range introduced {
		kinds = append(kinds, slices.DeleteFunc(slices.Clone(settings), func(setting string) bool { return strings.Contains(setting, ".") })...)
	}
	return slices.Sorted(slices.Values(kinds))
}

// unknownKindRemedy names the nearest kind within three edits, with or without its suffix.
func unknownKindRemedy(kind string) string {
	stem := func(name string) string { return strings.TrimSuffix(strings.ToLower(name), "config") }
	remedy, least := "check its spelling", 4
	for _, name := range allKinds() {
		edits := min(levenshtein.Distance(strings.ToLower(name), strings.ToLower(kind), nil), levenshtein.Distance(stem(name), stem(kind), nil))
		if edits < least && edits <= len(stem(name))/2 {
			remedy, least = "did you mean "+name+"?", edits
		}
	}
	return remedy
}

// olderForm takes from a document what Talos 1.13 cannot read, and names that
// without any word of the user's. It gives nil if nothing of the document can stay.
func olderForm(document *yaml.Node) (older *yaml.Node, newer []string) {
	kind := textOf(document, "kind")
	if newerKinds()[kind] != nil {
		return nil, []string{kind}
	}
	prototype := newDocument(kind)
	if kind == "" || prototype == nil {
		return document, nil
	}
	older = cloneNode(document)
	takeAdded(pathOf(kind), older, typeOf(prototype), func(at path, _ *yaml.Node, _ reflect.Type) {
		newer = append(newer, strings.Join(at.keys(), "."))
	})
	switch name := textOf(document, "name"); {
	case kind == "VolumeConfig" && slices.Contains(cluster.PartsOfEphemeral, name):
		return nil, []string{kind + " " + name}
	case isBtrfs(document):
		return nil, append(newer, kind+" with btrfs")
	}
	return older, distinct(newer...)
}

func isBtrfs(document *yaml.Node) bool {
	return textOf(document, "kind") == "UserVolumeConfig" && textOf(valueOf(document, "filesystem"), "type") == "btrfs"
}

// takeAdded moves the addedFields out of a node.
func takeAdded(at path, node *yaml.Node, t reflect.Type, taken func(path, *yaml.Node, reflect.Type)) {
	var keys []string
	for s, child := range children(node) {
		if added := addedFields()[indirect(t)][s.key]; added != nil {
			keys = append(keys, s.key)
			taken(at.with(s), child, added)
		} else if inner, _ := childType(t, s); inner != nil && inner != anyType {
			takeAdded(at.with(s), child, inner, taken)
		}
	}
	for _, key := range keys {
		drop(node, key)
	}
}

// newerIn names what only Talos 1.14 reads in some documents.
func newerIn(documents []*yaml.Node) (names []string) {
	for _, document := range documents {
		_, newer := olderForm(document)
		names = append(names, newer...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// looseDocument is a document that machinery cannot hold, as YAML.
type looseDocument struct{ node *yaml.Node }

func (l *looseDocument) Kind() string           { return textOf(l.node, "kind") }
func (l *looseDocument) Name() string           { return textOf(l.node, "name") }
func (l *looseDocument) APIVersion() string     { return apiVersion }
func (l *looseDocument) Clone() config.Document { return &looseDocument{cloneNode(l.node)} }

// identityOf is a document with nothing but its kind and name.
func identityOf(document *yaml.Node) *yaml.Node {
	identity := mappingNode()
	for _, key := range []string{"apiVersion", "kind", "name"} {
		if value := valueOf(document, key); value != nil {
			put(identity, key, cloneNode(value))
		}
	}
	return identity
}

func isBare(document *yaml.Node) bool {
	return len(document.Content) == len(identityOf(document).Content)
}

// decodeNewer checks the values of a document that machinery cannot decode whole.
func (r *reader) decodeNewer(node *yaml.Node, document config.Document) {
	fits := func(at path, node *yaml.Node, t reflect.Type) {
		if len(r.causes) == 0 && !decodes(node, reflect.New(t).Interface()) {
			r.reportMismatches(at, node, t)
		}
	}
	at, t, older := documentPath(node), typeOf(document), cloneNode(node)
	if _, named := fieldsOf(indirect(t)).types["name"]; named && textOf(node, "name") == "" {
		r.fail("the %s document%s needs a name", document.Kind(), atLine(node.Line))
	}
	if takeAdded(at, older, t, fits); isBtrfs(older) {
		drop(valueOf(older, "filesystem"), "type")
	}
	fits(at, older, indirect(t))
}

// documentOf gives machinery's own type for a document, if that can hold it.
func documentOf(node *yaml.Node) (config.Document, error) {
	if _, newer := olderForm(node); len(newer) > 0 {
		return &looseDocument{node}, nil
	}
	document := newDocument(textOf(node, "kind"))
	if !decodes(node, document) {
		return nil, errMalformed
	}
	return document, nil
}

// forMachinery is the draft with only the documents and fields that Talos 1.13 reads.
func (d *draft) forMachinery() (*draft, error) {
	out := &draft{main: d.main}
	for _, document := range d.documents {
		if loose, ok := document.(*looseDocument); ok {
			older, _ := olderForm(loose.node)
			if older == nil {
				continue
			}
			var err error
			if document, err = documentOf(older); err != nil {
				return nil, err
			}
		}
		out.documents = append(out.documents, document)
	}
	return out, nil
}

// addInterim gives a config that only Talos 1.14 reads the one that stands in for it until then.
func (d *draft) addInterim(config *cluster.Config) error {
	if len(config.Newer) == 0 || len(d.verbatim) > 0 {
		return nil
	}
	older, err := d.forMachinery()
	if err != nil {
		return err
	}
	// The installer refuses a machine.install that names no disk, even in an upgrade.
	if d.interimDisk != "" {
		older.main = d.main.DeepCopy()
		older.main.MachineConfig.MachineInstall.InstallDisk = d.interimDisk
	}
	if config.Interim, err = older.encode(); err != nil {
		return err
	}
	config.Interim.Hidden = config.Hidden
	return older.addSettings(config.Interim)
}

// needsNewerTalos refuses what patches have used of Talos 1.14 on an older one.
// That holds for what was translated too: such a patch is not for this node.
func (d *draft) needsNewerTalos(talos cluster.Version) (problems []string) {
	if talos.IsZero() || cluster.ReadsNewer(talos) {
		return nil
	}
	for _, name := range distinct(d.newer...) {
		problems = append(problems, fmt.Sprintf("%s came with Talos 1.14, and talosVersion is %s; set a 1.14 release, which may be in the same update, or take it out", name, talos))
	}
	return problems
}
