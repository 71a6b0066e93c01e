package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
)

// Rendering is all that one node's config depends on, beside the Spec and the
// secrets. It takes precedence over the Spec's own name, contract and endpoint.
type Rendering struct {
	Node        string
	ClusterName string
	Contract    Version
	Endpoint    string
	// Issuer is the service account issuer and audience: the first endpoint.
	Issuer     string
	Components Components
	// InstallDisk applies if neither the node nor a patch names a disk. Empty
	// renders a placeholder.
	InstallDisk string
	// InstallerImage applies unless a patch sets the image and no input does.
	InstallerImage string
	Inherited      Inherited
	// Credentials picks among the CAs and tokens of a rotation. Zero is the newest.
	Credentials Credentials
}

// Config is a machine config, rendered or read from a node, with the facts
// that decisions need.
type Config struct {
	// Data is the YAML, which holds secrets. A rendered config has no mark in
	// it. It is nil where only the hash is known, as in a preview after drift.
	Data []byte
	// Hash is equal for configs that mean the same, whatever their mark,
	// comments and order of keys.
	Hash string
	Mark Mark
	// Pending is set in a preview where the rest describes the staged config,
	// since only the hash of the active one is known.
	Pending bool

	Role        Role
	ClusterName string
	// Hostname is empty if the config leaves it to the machine.
	Hostname   string
	Endpoint   string
	Components Components
	// Images holds the image of each of the Components.
	Images [componentCount]string
	// Credentials also lists the CAs that patches add.
	Credentials Credentials
	// CredentialProvider is set if the kubelet gets registry credentials that Talos does not have.
	CredentialProvider bool

	// InstallDisk is empty if the config has a disk selector. UnusedDisk is then the
	// disk that it names as well.
	InstallDisk, UnusedDisk string
	// InstallerImage of a rendered config is never the outdated one that it may have Inherited.
	InstallerImage string
	// Requires is the newest thing in the config that an older Talos cannot read.
	Requires Requirement

	// Settings is nil where only the hash is known.
	Settings *Settings

	// Newer names the kinds and fields that only Talos 1.14 reads, and that the provider cannot validate.
	Newer []string

	// Only control planes have these.
	Issuer                       string
	APIPort                      int
	HasCNI, HasProxy, HasCoreDNS bool
	// EtcdQuota is etcd's quota-backend-bytes, or zero if that is not set.
	EtcdQuota int64
	// Manifests is a hash of the settings from which Talos builds its manifests.
	Manifests string
	// OwnManifests is set if any of those is inline or given by URL.
	OwnManifests bool
	// ManifestURLs holds the URL of each KubeExternalManifestConfig, by its path.
	ManifestURLs map[string]string
	// ExternalCloud is set if a Node takes no pods until a cloud controller manager has seen to it.
	ExternalCloud bool

	// Arguments are what the config adds to the Kubernetes components that it runs.
	Arguments []Argument

	// Only rendered configs have these.

	// Interim is the config without Newer, if there is any, for a node that has yet to be upgraded.
	Interim *Config
	// NeedsDisk is set when neither the node nor a patch chooses the disk.
	NeedsDisk bool
	// Extras must be written through the Kubernetes API.
	Extras Extras
	// Hidden holds the paths that secret patches set.
	Hidden []string
}

// Extras are the labels and taints that a worker may not put on its own Node.
type Extras struct {
	Labels map[string]string
	Taints []Taint
}

// Fingerprint is equal for equal Extras, and empty for none.
func (e Extras) Fingerprint() string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(e.Labels)) {
		parts = append(parts, key+"="+e.Labels[key])
	}
	for _, taint := range e.Taints {
		parts = append(parts, taint.Key+"="+taint.Value+":"+taint.Effect)
	}
	if len(parts) == 0 {
		return ""
	}
	slices.Sort(parts)
	return Digest(parts...)
}

// Digest is a short hash of some strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// Change is the difference between two configs.
type Change struct {
	// Lines shows each changed path, sorted, as "+ path: value", "- path" or
	// "~ path: old -> new". Values appear only where they are safe to show.
	Lines []string
	// Reboot lists the changed paths that take effect only after a reboot.
	Reboot []string
	// Deferred lists those of them that Talos accepts at once all the same, and
	// Credentials those that a restart of the container runtime is enough for.
	Deferred, Credentials []string
	// APIServer lists the changed sections that restart the API server, images aside.
	APIServer []string
	// Network is set if the change could cut the node off.
	Network bool
	// Harmless is set if the change restarts nothing, as with labels.
	Harmless bool
}
