package cluster

import (
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// Snapshot is what was seen of the machines and of Kubernetes.
type Snapshot struct {
	Now time.Time
	// Machines is keyed by the address that was probed, so one machine may
	// appear twice.
	Machines   map[Address]*Machine
	Kubernetes Kubernetes
	// Checks has a result for each of Rollout.Checks, or is empty if they were not read.
	Checks []CheckResult
	// Instances may be older than the rest.
	Instances Instances
}

// At is the machine that answered at an address. It is never nil.
func (s Snapshot) At(address Address) *Machine {
	if machine := s.Machines[address]; machine != nil {
		return machine
	}
	return &Machine{Address: address, Problem: "it was not probed", SilentSince: s.Now}
}

// Target is an address to probe.
type Target struct {
	Address Address
	// Peer is the host at which a control plane can reach the machine if Address
	// cannot be dialled. Empty means that only Address is tried.
	Peer string
	// Indirect forbids dialling Address: only Peer is tried.
	Indirect     bool
	ControlPlane bool
}

// Presence says who answers at an address.
type Presence int

// The kinds of Presence.
const (
	// Silent is neither healthy nor gone: nobody answered in time.
	Silent Presence = iota
	// Blank is a machine in maintenance mode.
	Blank
	// Ours is a machine that has this cluster's secrets.
	Ours
	// Foreign is a machine of another cluster, or something other than Talos.
	Foreign
)

// Machine is one probe of one address. It is not changed once published.
type Machine struct {
	Address  Address
	Presence Presence
	// Problem says why the machine is Silent, or describes a Foreign one.
	Problem     string
	SilentSince time.Time
	// Via is the control plane that passed the calls on to Peer, if any did.
	Via  Address
	Peer string
	// Certificate identifies the server certificate. It is all that tells one
	// blank machine from another, and it lasts until the next boot at most.
	Certificate string
	Install     FirstInstall
	// Issuer is the CAID of the CA that signed that certificate, if it is ours.
	Issuer   string
	Stranger Stranger

	Hardware

	// The rest is known only of a machine that is Ours.

	// ID is Talos's node identity. It is empty while Talos is being installed.
	ID       string
	BootID   string
	Stage    string
	Hostname string
	NodeName string
	IPs      []string
	Config   *Config
	// StagedHash is the config for the next boot, if that is another.
	StagedHash string
	Staged     *Config
	Services   map[string]Service
	StaticPods map[Component]StaticPod
	Etcd       EtcdView

	BootFailure BootFailure
	Diagnostics []Diagnostic
}

// Up reports whether the machine is ours and is neither installing nor going down.
func (m *Machine) Up() bool {
	return m.Presence == Ours && m.ID != "" && m.Config != nil && (m.Stage == "running" || m.Stage == "booting")
}

// Hardware is what stays the same during one boot.
type Hardware struct {
	Talos Version
	// Installer describes the image that runs. Its Schematic is empty only if
	// the image has extensions but was not made by an Image Factory.
	Installer  Installer
	MACs       []string
	Disks      []Disk
	SystemDisk string
	Links      []Link
	// Partitions is indexed by SystemVolume.
	Partitions [2]Partition
}

// Disk is a block device.
type Disk struct {
	Path string
	// Links are its other names, such as those under /dev/disk/by-id.
	Links []string
	// Summary gives its size, model and bus.
	Summary string
	// Installable excludes read-only, removable and virtual devices.
	Installable bool
	Status      *DiskStatus
}

// Service is the state of a Talos service.
type Service struct {
	State   string
	Healthy bool
	// Detail is its last event, failed health check or last words, without secrets.
	Detail string
	// Crashed is set from a crash until it is healthy again, and Refuses if that was
	// over a flag which the config still gives it.
	Crashed, Refuses bool
	// LacksImage is set if Talos has given up pulling the image that the config names for it.
	LacksImage bool
}

// Running reports whether the service's process runs, healthy or not.
func (s Service) Running() bool { return s.State == "Running" }

// StaticPod is a control plane pod as its machine's container runtime shows it.
type StaticPod struct {
	// Ready is set if its container runs, which a crashing one does at times:
	// health.PodWorks says whether it works. Exited is set if the container has
	// ended, and Unread if the runtime did not answer. With none, it has yet to start.
	Ready, Exited, Unread bool
	// Refuses is set if it exited over a flag which the config still gives it.
	Refuses bool
	// Detail is its last words or why it does not start, without secrets.
	Detail string
	// UID changes whenever the pod is replaced.
	UID string
	// ConfigVersion is what the pod's annotation reads once it has restarted
	// with the current config.
	ConfigVersion string
	// FilesVersion is the PodFilesVersion of the pod as Talos has rendered it.
	FilesVersion string
	// Disabled is set if the machine's config turns the pod off.
	Disabled bool
}

// PodFilesVersion reads from a control plane pod's annotations the versions of
// the files that it mounts. A new admission config, audit policy or certificate
// restarts the pod, and leaves its config version as it is.
func PodFilesVersion(annotations map[string]string) string {
	return annotations[constants.AnnotationStaticPodSecretsVersion] + "/" + annotations[constants.AnnotationStaticPodConfigFileVersion]
}

// Fact is an answer that may not have been available.
type Fact int

// The values of a Fact.
const (
	Unknown Fact = iota
	No
	Yes
)

// EtcdView is etcd as one control plane sees it.
type EtcdView struct {
	HasData  Fact
	MemberID uint64
	Leader   uint64
	// Applied is the index of the last raft entry that the member has applied.
	Applied uint64
	// Size and InUse are those of its Database.
	Size, InUse int64
	// Members is set only if this member answered a quorum read just now.
	Members []Member
	Alarms  []string
	// Moved is set if the member has got a peer address that it did not have when it started.
	Moved bool
	// Problem says why Members is not set though the service runs.
	Problem string
	// Unread is set if that is for want of an answer, which says nothing of the quorum.
	Unread bool
}

// Member is one entry of etcd's member list.
type Member struct {
	ID uint64
	// Name is empty until the member has started once.
	Name      string
	PeerHosts []string
	Learner   bool
}

// Voting reports whether the member proved to be a voter of a working quorum.
func (v EtcdView) Voting() bool {
	return slices.ContainsFunc(v.Members, func(m Member) bool { return m.ID == v.MemberID && !m.Learner })
}

// Kubernetes is the cluster as its API shows it.
type Kubernetes struct {
	// Listed is set if some API server was ready under our CA and the lists
	// below were read. Otherwise Problem says why not.
	Listed  bool
	Problem string
	// Answered is set if an API server was ready, even if a list then failed.
	Answered bool

	// Endpoint is where the kubeconfig points.
	Endpoint        string
	EndpointReady   bool
	EndpointProblem string
	// Lapsed says, by URL, why a control plane's own API server is not ready, if it
	// has ever answered. One that never did may just be out of reach. Serving holds
	// those that were ready in this look.
	Lapsed  map[string]string
	Serving map[string]bool

	Nodes map[string]KubeNode
	// Manifests is the Config.Manifests of the last sync, if there was one.
	Manifests string
	BackupJob BackupJob
}

// KubeNode is a Kubernetes Node with its lease and its system pods.
type KubeNode struct {
	Name         string
	UID          string
	IP           string
	ControlPlane bool
	Mark         Mark
	BootID       string
	Kubelet      Version

	Ready Fact
	// Detail is the message of the Ready condition.
	Detail string
	// LeaseFresh is set if the kubelet's lease has not run out.
	LeaseFresh bool
	// Renewed is the lease's time by the node's own clock. LastBeat is when the
	// observer last saw that change, and is zero if it never did.
	Renewed  time.Time
	LastBeat time.Time

	Cordon Cordon
	Labels map[string]string
	// Extras is the fingerprint of the labels and taints that we put on it.
	Extras string
	// Pods is keyed by the k8s-app label.
	Pods map[string]Pod
}

// Pod is a system pod as the Kubernetes API shows it.
type Pod struct {
	Ready         bool
	ConfigVersion string
	FilesVersion  string
	// MirrorOf is the UID of the static pod that it stands for.
	MirrorOf string
}

// Describes is false if the mirror pod is known to be that of an earlier pod.
func (p Pod) Describes(static StaticPod) bool {
	return p.MirrorOf == "" || static.UID == "" || p.MirrorOf == static.UID
}

// Cordon is our own cordon of a Node. It is zero for anybody else's.
type Cordon struct {
	State CordonState
	// ChangeID identifies the change for which the node was cordoned.
	ChangeID string
}

// CordonState says how far a drain got.
type CordonState string

// The states of our cordon.
const (
	Draining CordonState = "draining"
	Drained  CordonState = "drained"
	// Abandoned means that pods were left: the kubelet was dead, or the drain
	// timed out and the user chose to proceed.
	Abandoned CordonState = "abandoned"
	// Skipped means that the node goes down undrained, and is not cordoned at all. It
	// still tells the next run that we have taken the node out of service.
	Skipped CordonState = "skipped"
)
