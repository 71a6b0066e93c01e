// Package documents reads a machine config as Talos 1.14 does, though the library
// at hand is that of 1.13. It checks the top-level keys of the new kinds, their
// conflicts with the v1alpha1 document and a few of their own rules, and writes
// what the simulator acts on in the form that the library reads.
package documents

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Movable are the directories of EPHEMERAL that may have partitions of their own.
var Movable = []string{"ETCD", "CRI", "KUBELET", "LOG"}

// Config is a machine config as Talos 1.14 understands it.
type Config struct {
	// Legacy is the text for the library.
	Legacy []byte
	// Modern is set if Talos 1.13 could not load the config.
	Modern bool
	// Invalid is what validation will say, beside the library's.
	Invalid error

	// Partitions are those of Movable that are to have one.
	Partitions []string
	// DiskMatch is the expression of an UnattendedInstallConfig.
	DiskMatch string
	Isolation bool
}

type object = map[string]any

func get(o object, path string) any {
	head, rest, deeper := strings.Cut(path, ".")
	if !deeper {
		return o[head]
	}
	inner, _ := o[head].(object)
	return get(inner, rest)
}

func text(o object, path string) string {
	value, _ := get(o, path).(string)
	return value
}

// set adds to a mapping that is there, and replaces anything else.
func set(o object, path string, value any) {
	head, rest, deeper := strings.Cut(path, ".")
	inner, isObject := o[head].(object)
	more, addsObject := value.(object)
	switch {
	case deeper && !isObject:
		o[head] = object{}
		set(o, path, value)
	case deeper:
		set(inner, rest, value)
	case isObject && addsObject:
		maps.Copy(inner, more)
	default:
		o[head] = value
	}
}

// unset reaches into each item of a list, and reports whether the field was there.
func unset(value any, path string) (found bool) {
	items, _ := value.([]any)
	for _, item := range items {
		found = unset(item, path) || found
	}
	o, _ := value.(object)
	head, rest, deeper := strings.Cut(path, ".")
	if deeper && o[head] != nil {
		return unset(o[head], rest)
	}
	if _, has := o[head]; has && !deeper {
		delete(o, head)
		return true
	}
	return found
}

// Read fails where Talos could not decode a new kind. Other faults are the library's to find.
func Read(data []byte) (Config, error) {
	var all []object
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document object
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Config{Legacy: data}, nil
		}
		if document != nil {
			all = append(all, document)
		}
	}
	r := reader{main: object{}}
	if i := slices.IndexFunc(all, func(document object) bool { return document["kind"] == nil }); i >= 0 {
		r.main = all[i]
	}
	// Conflicts are with what was sent, so they are found before anything is moved.
	for _, document := range all {
		if err := r.check(document); err != nil {
			return Config{}, err
		}
	}
	var legacy [][]byte
	for _, document := range slices.DeleteFunc(all, r.absorb) {
		part, err := yaml.Marshal(document)
		if err != nil {
			return Config{}, err
		}
		legacy = append(legacy, part)
	}
	if r.Legacy = data; r.Modern {
		r.Legacy = bytes.Join(legacy, []byte("---\n"))
	}
	return r.Config, nil
}

type reader struct {
	Config
	main object
}

func (r *reader) refuse(broken bool, format string, args ...any) {
	if broken {
		r.Invalid = errors.Join(r.Invalid, fmt.Errorf(format, args...))
	}
}

func (r *reader) check(document object) error {
	name := text(document, "kind")
	k, isNew := kinds[name]
	r.refuse(name == "ResolverConfig" && document["hostDNS"] != nil && get(r.main, "machine.features.hostDNS") != nil,
		".machine.features.hostDNS is already set in v1alpha1 config")
	if !isNew {
		return nil
	}
	unknown := maps.Clone(document)
	for _, key := range strings.Fields("apiVersion kind " + k.keys) {
		key, _, _ = strings.Cut(key, "=")
		delete(unknown, key)
	}
	if len(unknown) > 0 {
		excerpt, _ := yaml.Marshal(unknown)
		return fmt.Errorf("error decoding document v1alpha1/%s: unknown keys found during decoding:\n%s", name, excerpt)
	}
	for _, field := range strings.Fields(k.conflicts) {
		value := get(r.main, field)
		r.refuse(value != nil && value != "", ".%s is already set in v1alpha1 config, and conflicts with %s", field, name)
	}
	role := text(r.main, "machine.type")
	r.refuse(k.controlPlaneOnly && role != "controlplane" && role != "init", "the following document kinds are only allowed on control plane machines: [%s]", name)
	r.refuse(strings.HasPrefix(name, "Filesystem") && strings.HasPrefix(text(document, "interval"), "-"), "%s: interval cannot be negative", name)
	r.refuse(strings.Contains(k.keys, ".image") && name != "KubeCoreDNSConfig" && document["enabled"] != false && text(document, "image") == "", "%s: image cannot be empty", name)
	r.refuse(name == "KubeFlannelCNIConfig" && text(document, "backendType") == "", "%s: flannel backend type must be specified", name)
	r.refuse(name == "UnattendedInstallConfig" && text(document, "provisioning.diskSelector.match") == "", "%s: provisioning.diskSelector.match is required", name)
	return nil
}

// absorb takes what is new out of a document, and reports whether that is all of it.
func (r *reader) absorb(document object) (whole bool) {
	name := text(document, "kind")
	k, isNew := kinds[name]
	if !isNew {
		return r.absorbGained(name, document)
	}
	r.Modern = true
	target := r.main
	if k.list != "" {
		items, _ := get(r.main, k.list).([]any)
		target = object{}
		set(r.main, k.list, append(items, target))
	}
	for _, key := range strings.Fields(k.keys) {
		key, field, acts := strings.Cut(key, "=")
		if opposite, inverts := strings.CutPrefix(field, "!"); inverts {
			set(target, opposite, document[key] == false)
		} else if acts && document[key] != nil {
			set(target, field, document[key])
		}
	}
	if k.enables != "" {
		set(r.main, k.enables, true)
	}
	r.absorbRest(name, document)
	return true
}

// absorbRest is for what no single field of the v1alpha1 document does.
func (r *reader) absorbRest(name string, document object) {
	pem := func(field, from string) {
		if value := text(document, from); value != "" {
			set(r.main, field, base64.StdEncoding.EncodeToString([]byte(value)))
		}
	}
	switch name {
	case "SecurityProfileConfig":
		r.Isolation = document["workloadIsolation"] == true
	case "UnattendedInstallConfig":
		r.DiskMatch = text(document, "provisioning.diskSelector.match")
		set(r.main, "machine.install.image", text(document, "installer.image"))
	case "KubeFlannelCNIConfig":
		set(r.main, "cluster.network.cni.name", "flannel")
	case "KubeNetworkConfig":
		if get(r.main, "cluster.network.cni.name") == nil {
			set(r.main, "cluster.network.cni.name", "none")
		}
	case "KubeAPIServerCAConfig":
		accepted, _ := document["acceptedCAs"].([]any)
		if document["issuingCA"] == nil && len(accepted) > 0 { // the library wants a worker to have a cluster.ca too
			document["first"], accepted = accepted[0], accepted[1:]
		}
		var further []any
		for _, ca := range accepted {
			further = append(further, object{"crt": base64.StdEncoding.EncodeToString(fmt.Append(nil, ca))})
		}
		if further != nil {
			set(r.main, "cluster.acceptedCAs", further)
		}
		pem("cluster.ca.crt", "first")
		pem("cluster.ca.crt", "issuingCA.cert")
		pem("cluster.ca.key", "issuingCA.key")
	case "KubeAggregatorCAConfig":
		pem("cluster.aggregatorCA.crt", "issuingCA.cert")
		pem("cluster.aggregatorCA.key", "issuingCA.key")
	case "KubeServiceAccountConfig":
		pem("cluster.serviceAccount.key", "issuer.privateKey")
	case "KubeEtcdEncryptionConfig":
		first := func(o object, path string) object {
			items, _ := get(o, path).([]any)
			item, _ := append(items, nil)[0].(object)
			return item
		}
		set(r.main, "cluster.secretboxEncryptionSecret", text(first(first(first(document, "config.resources"), "providers"), "secretbox.keys"), "secret"))
	}
}

func (r *reader) absorbGained(name string, document object) (whole bool) {
	if volume := text(document, "name"); name == "VolumeConfig" && slices.Contains(Movable, volume) {
		if provisioning, _ := document["provisioning"].(object); len(provisioning) > 0 {
			r.Partitions = append(r.Partitions, volume)
		}
		r.Modern = true
		return true
	}
	if name == "UserVolumeConfig" && text(document, "filesystem.type") == "btrfs" {
		r.Modern = unset(document, "filesystem.type")
	}
	if hostDNS := document["hostDNS"]; name == "ResolverConfig" && hostDNS != nil {
		set(r.main, "machine.features.hostDNS", hostDNS)
	}
	for _, field := range strings.Fields(gained[name]) {
		r.Modern = unset(document, field) || r.Modern
	}
	return false
}
