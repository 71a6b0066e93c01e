// Package cluster holds the three views that every other package works on:
// the Spec that the user declares, the Record that state keeps, and the
// Snapshot of what was just observed. It does no I/O.
package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Spec is the parsed input of a cluster. Spellings are normalised and fixed
// defaults are filled in, so equal meanings give equal values. A field whose
// default is pinned or observed stays zero when the user leaves it out.
type Spec struct {
	Name              string
	TalosVersion      Version
	KubernetesVersion Version
	Contract          Version // Patch is always 0.

	// The endpoints are full URLs, as ParseEndpoint returns them.
	KubernetesEndpoint string
	KubeconfigEndpoint string

	Nodes map[string]Node

	Patches             []Patch
	ControlPlanePatches []Patch
	WorkerPatches       []Patch

	Installer Installer
	// FactoryHost is the registry host of the Image Factory.
	FactoryHost string
	CNI         CNI

	WaitFor            Level
	Rollout            Rollout
	Timeouts           Timeouts
	OnDestroy          OnDestroy
	DeletionProtection bool
	Adopt              Adopt
	Backup             *Backup
	Restore            *Restore
	// Reinstall is the trigger that wipes every node in turn.
	Reinstall      string `json:",omitzero"`
	PruneManifests bool   `json:",omitzero"`
	// Defragment is the trigger that defragments each etcd member in turn.
	Defragment string `json:",omitzero"`
}

// Node is one declared machine.
type Node struct {
	Role               Role
	Address            Address
	MaintenanceAddress Address
	PrivateAddress     Address
	// Hostname is empty unless the user gave one: a patch may then name the
	// machine, and otherwise its key in Spec.Nodes does.
	Hostname    string
	MAC         string // Lower case, with colons.
	InstanceID  string
	InstallDisk string
	Installer   Installer
	Labels      map[string]string
	Taints      []Taint
	Patches     []Patch
	Paused      bool
	// TalosVersion is zero unless it differs from the cluster's.
	TalosVersion Version `json:",omitzero"`
	// Reinstall is the trigger that wipes this node alone.
	Reinstall string `json:",omitzero"`
	// Size is what its cloud should resize the machine to. Empty leaves it as it is.
	Size string `json:",omitzero"`
}

// TalosOf is the Talos version that a node should run.
func (s Spec) TalosOf(name string) Version {
	return cmp.Or(s.Nodes[name].TalosVersion, s.TalosVersion)
}

// OldestTalos is the oldest Talos version that the cluster or any node declares.
// All nodes share one config contract, which that version must understand.
func (s Spec) OldestTalos() Version {
	oldest := s.TalosVersion
	for name := range s.Nodes {
		if version := s.TalosOf(name); version.Compare(oldest) < 0 {
			oldest = version
		}
	}
	return oldest
}

// PeerHost is where the other nodes reach this one.
func (n Node) PeerHost() string {
	if !n.PrivateAddress.IsZero() {
		return n.PrivateAddress.Host
	}
	return n.Address.Host
}

// Names lists the declared nodes of a role, sorted.
func (s Spec) Names(role Role) []string {
	names := slices.Sorted(maps.Keys(s.Nodes))
	return slices.DeleteFunc(names, func(name string) bool { return s.Nodes[name].Role != role })
}

// Role is what a node does in the cluster.
type Role string

// The roles, spelled as Talos spells its machine types.
const (
	ControlPlane Role = "controlplane"
	Worker       Role = "worker"
)

// Noun is the role as a message words it.
func (r Role) Noun() string {
	if r == ControlPlane {
		return "control plane"
	}
	return string(r)
}

// Patch is one Talos config patch as the user wrote it.
type Patch struct {
	// Path is the input that holds it, such as nodes["w-1"].patches[0].
	Path string
	// Text is YAML or JSON; a patch given as an object is encoded as JSON.
	Text string
	// Secret keeps every value that the patch sets out of messages.
	Secret bool
}

// Taint is a Kubernetes node taint.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// CNI names the pod network that Talos installs. Empty leaves it to the patches.
type CNI string

// The choices of CNI.
const (
	Flannel CNI = "flannel"
	NoCNI   CNI = "none"
)

// OnDestroy says what deleting a resource does to its machines. Empty means
// Reset, or Leave for an adopted cluster.
type OnDestroy string

// The choices of OnDestroy.
const (
	Reset OnDestroy = "reset"
	Leave OnDestroy = "leave"
)

// Adopt says what happens to a machine that has the cluster's secrets but not
// its owner's mark. Empty means AdoptNever.
type Adopt string

// The choices of Adopt.
const (
	AdoptNever       Adopt = "never"
	AdoptIfUnchanged Adopt = "if-unchanged"
	AdoptOverwrite   Adopt = "overwrite"
)

// Allowed reports whether any machine may be adopted.
func (a Adopt) Allowed() bool { return a == AdoptIfUnchanged || a == AdoptOverwrite }

// Rollout bounds how disruptive a change may be.
type Rollout struct {
	MaxUnavailableWorkers int
	AllowReboot           bool
	// ProceedOnDrainTimeout goes on with pods left on the node.
	ProceedOnDrainTimeout bool
	// SkipDrain cordons nothing and evicts nothing.
	SkipDrain bool `json:",omitzero"`
	// PowerCycle reboots through the firmware, and not with kexec.
	PowerCycle bool `json:",omitzero"`
	// GroupBy is a label key. Workers that differ in it are never down together.
	GroupBy string  `json:",omitzero"`
	Checks  []Check `json:",omitzero"`
}

// DefaultRollout is the Rollout of a program that sets none.
func DefaultRollout() Rollout { return Rollout{MaxUnavailableWorkers: 1, AllowReboot: true} }

// Timeouts each bound one wait.
type Timeouts struct {
	Reach, Boot, Drain, Health time.Duration
}

// DefaultTimeouts are the Timeouts of a program that sets none.
func DefaultTimeouts() Timeouts {
	return Timeouts{Reach: 5 * time.Minute, Boot: 10 * time.Minute, Drain: 10 * time.Minute, Health: 10 * time.Minute}
}

// Backup says where a snapshot of etcd goes before each risky step.
type Backup struct {
	To            string
	AgeRecipients []string
	// Schedule is a cron expression, for snapshots that the cluster takes itself. Credentials are for those alone.
	Schedule    string `json:",omitzero"`
	Credentials S3Keys `json:",omitzero"`
}

// Restore asks for etcd to be rebuilt from a snapshot, at most once for an ID.
type Restore struct {
	ID          string
	From        string
	AgeIdentity string
}
