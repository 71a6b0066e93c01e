package render

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/cel"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/config/types/block"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// settingsReader reads a config's Settings. It works on the tree, and so also on
// a node's config that machinery cannot decode.
type settingsReader struct {
	tree
	secret secretPaths
}

func settingsOf(t tree, secret secretPaths) *cluster.Settings {
	r := settingsReader{t, secret}
	s := &cluster.Settings{
		Volumes:      [2]cluster.Volume{r.volume(cluster.State.String()), r.volume(cluster.Ephemeral.String())},
		Install:      hashOf([]any{t.at("machine", "install", "disk"), t.at("machine", "install", "diskSelector")}),
		ImageCmdline: isTrue(t.text("machine", "install", "grubUseUKICmdline")),
		Extensions:   t.at("machine", "install", "extensions") != nil,
		KubeletUses:  t.texts("machine", "kubelet", "nodeIP", "validSubnets"),
		UserVolumes:  map[string]string{},
	}
	for at, file := range r.items(pathOf("machine", "files")) {
		s.Files = append(s.Files, cluster.File{Named: r.named(at, "path", file.text("path")), Op: file.text("op")})
	}
	for at, disk := range r.items(pathOf("machine", "disks")) {
		s.Disks = append(s.Disks, r.named(at, "device", disk.text("device")))
	}
	for at, volume := range r.documents("UserVolumeConfig", "RawVolumeConfig", "SwapVolumeConfig") {
		s.UserVolumes[r.title(at)] = hashOf([]any{volume.at("encryption", "provider"), volume.at("filesystem", "type"), volume.at("provisioning", "diskSelector")})
	}
	if dropped := slices.DeleteFunc(t.texts("machine", "install", "extraKernelArgs"), survivesUpgrade); len(dropped) > 0 {
		s.KernelArgs = cluster.Digest(dropped...)
	}
	for _, text := range slices.Concat(t.texts("cluster", "network", "podSubnets"), t.texts("cluster", "network", "serviceSubnets")) {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			s.KubernetesSubnets = append(s.KubernetesSubnets, subnet)
		}
	}
	if s.EtcdAdvertises = t.texts("cluster", "etcd", "advertisedSubnets"); s.EtcdAdvertises == nil {
		s.EtcdAdvertises = t.texts("cluster", "etcd", "subnet")
	}
	if s.EtcdListens = t.texts("cluster", "etcd", "listenSubnets"); s.EtcdListens == nil {
		s.EtcdListens = s.EtcdAdvertises
	}
	r.readLinks(s)
	r.readNewer(s)
	return s
}

// readNewer adds what only the documents of Talos 1.14 say.
func (r settingsReader) readNewer(s *cluster.Settings) {
	s.Parts = map[string]cluster.Volume{}
	for _, name := range cluster.PartsOfEphemeral {
		if r.at("VolumeConfig/"+name, "provisioning") != nil {
			s.Parts[name] = r.volume(name)
		}
	}
	if match := r.text(append([]string{installKind}, dotted(diskMatch)...)...); match != "" {
		selector, err := cel.ParseBooleanExpression(match, celenv.DiskLocator())
		s.Install, s.WaitsForDisk = cluster.Digest(match), true
		s.InstallsOn = func(disk cluster.Disk) bool { return err != nil || selectsDisk(selector, disk, false) }
	}
}

// addSettings completes the Settings of a config that was made from a draft: it
// hides what secret patches set, and adds what only machinery can evaluate.
func (d *draft) addSettings(config *cluster.Config) error {
	if len(config.Hidden) > 0 {
		t, _, err := readTree(config.Data)
		if err != nil {
			return err
		}
		config.Settings = settingsOf(t, secretPathsOf(config))
	}
	selector, err := orZero(d.main.MachineConfig.MachineInstall).DiskMatchExpression()
	if err == nil && selector != nil {
		config.Settings.InstallsOn = func(disk cluster.Disk) bool { return selectsDisk(*selector, disk, false) }
	}
	return nil
}

// selectsDisk takes a selector that cannot be evaluated to match: it proves no fault.
func selectsDisk(selector cel.Expression, disk cluster.Disk, system bool) bool {
	if disk.Status == nil {
		return true
	}
	matches, err := selector.EvalBool(celenv.DiskLocator(), map[string]any{"disk": disk.Status, "system_disk": system})
	return matches || err != nil
}

// survivesUpgrade reports whether Talos hands a running kernel argument on to the next version by itself.
func survivesUpgrade(argument string) bool {
	name, _, _ := strings.Cut(argument, "=")
	return argument == "console=ttyS0" || slices.Contains([]string{
		constants.KernelParamConfig, constants.KernelParamSideroLink, constants.KernelParamEventsSink, constants.KernelParamLoggingKernel,
		constants.KernelParamEquinixMetalEvents, constants.KernelParamAuditdDisabled, constants.KernelParamDashboardDisabled,
		constants.KernelParamNetIfnames, constants.KernelParamEnforceModuleSigVerify,
	}, name)
}

func (r settingsReader) volume(name string) cluster.Volume {
	document, _ := r.at("VolumeConfig/" + name).(tree)
	encryption, _ := document.at("encryption").(tree)
	if encryption.text("provider") == "" {
		encryption, _ = r.at("machine", "systemDiskEncryption", strings.ToLower(name)).(tree)
	}
	volume := cluster.Volume{
		Keys:   map[string]cluster.Key{},
		Cipher: hashOf([]any{encryption["cipher"], encryption["keySize"], encryption["blockSize"]}),
		Mount:  hashOf([]any{document["mount"], encryption["options"]}),
		Fixed:  document.text("provisioning", "grow") == "false",
	}
	keys, _ := encryption["keys"].([]any)
	for _, item := range keys {
		key, _ := item.(tree)
		for _, kind := range []string{"tpm", "kms", "nodeID", "static"} {
			if isTree(key[kind]) {
				// A TPM's options count only when the key is sealed.
				secret := cluster.Digest(kind, key.text(kind, "passphrase"), key.text(kind, "endpoint"), fmt.Sprint(isTrue(key.text("lockToState"))))
				volume.Keys[cmp.Or(key.text("slot"), "0")] = cluster.Key{Kind: kind, Secret: secret}
			}
		}
	}
	var size block.Size
	if text := document.text("provisioning", "maxSize"); size.UnmarshalText([]byte(text)) != nil || size.IsRelative() || size.IsNegative() {
		volume.Share = text
	} else {
		volume.MaxSize = size.Value()
	}
	volume.Selects = func(_ cluster.Disk, system bool) bool { return system }
	if match := document.text("provisioning", "diskSelector", "match"); match != "" && match != "system_disk" {
		selector, err := cel.ParseBooleanExpression(match, celenv.DiskLocator())
		volume.Selector = cluster.Digest(match)
		volume.Selects = func(disk cluster.Disk, system bool) bool { return err != nil || selectsDisk(selector, disk, system) }
	}
	return volume
}

// items yields the mappings of the list at a place in the main document.
func (r settingsReader) items(at path) func(func(path, tree) bool) {
	return func(yield func(path, tree) bool) {
		list, _ := r.at(at.keys()...).([]any)
		for i, item := range list {
			if mapping, ok := item.(tree); ok && !yield(at.with(step{index: i}), mapping) {
				return
			}
		}
	}
}

// documents yields those of some kinds, sorted.
func (r settingsReader) documents(kinds ...string) func(func(path, tree) bool) {
	return func(yield func(path, tree) bool) {
		for _, id := range slices.Sorted(maps.Keys(r.tree)) {
			if document, ok := r.tree[id].(tree); ok && slices.Contains(kinds, pathOf(id).kind()) && !yield(pathOf(id), document) {
				return
			}
		}
	}
}

// conceals reports whether a secret patch has set anything at, above or below a place.
func (r settingsReader) conceals(at path) bool {
	name := at.String()
	for hidden := range r.secret {
		if strings.HasPrefix(hidden, name) {
			return true
		}
	}
	// A secret patch's items are added behind those that are there, so their indexes prove nothing.
	if list := at.beforeList(); len(list) < len(at) {
		return r.conceals(list)
	}
	return r.secret.hides(at)
}

func (r settingsReader) title(at path) string {
	if r.conceals(at[:1]) && at.kind() != "" {
		return at.masked()
	}
	return at.String()
}

// named is the name in a field, with a title that quotes it unless it is secret.
func (r settingsReader) named(at path, field, name string) cluster.Named {
	for key := range strings.SplitSeq(field, ".") {
		at = at.with(keyStep(key))
	}
	if r.conceals(at) {
		return cluster.Named{Name: name, Title: r.title(at)}
	}
	return cluster.Named{Name: name, Title: fmt.Sprintf("%s (%s)", r.title(at), brief(scalar{text: name}))}
}

// texts is the list of scalars at a place, or the one scalar.
func (t tree) texts(keys ...string) (list []string) {
	items, isList := t.at(keys...).([]any)
	if !isList {
		items = []any{t.at(keys...)}
	}
	for _, item := range items {
		if value, ok := item.(scalar); ok && value.tag != nullTag {
			list = append(list, value.text)
		}
	}
	return list
}
