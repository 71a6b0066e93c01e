package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// recordFormat is the version of the stored form of a Record. Adding an
// optional field needs no new one.
const recordFormat = 1

// Record is what state keeps of a cluster between runs.
type Record struct {
	Format int `json:"format"`
	// Owner and the tokens go into the mark of each node.
	Owner       string `json:"owner"`
	IntentToken string `json:"intentToken,omitempty"`
	NodesToken  string `json:"nodesToken,omitempty"`

	Pins Pins `json:"pins"`
	// Bootstrapped is set once etcd was seen to have run, and never cleared.
	Bootstrapped bool `json:"bootstrapped,omitempty"`
	// Adopted is set if any machine was taken over from elsewhere, and Adopting
	// until the first run that did so has succeeded.
	Adopted  bool `json:"adopted,omitempty"`
	Adopting bool `json:"adopting,omitempty"`
	// Unfinished is set while the last update has not reached its goal.
	Unfinished bool `json:"unfinished,omitempty"`
	// Creating is set from the first config until an update succeeds, however many fail.
	Creating bool `json:"creating,omitempty"`
	// UpgradingFrom is the Kubernetes version at which an unfinished upgrade
	// began, and so the one to which it may be reverted.
	UpgradingFrom Version `json:"upgradingFrom,omitzero"`
	// Manifests is the Config.Manifests that the cluster's objects match.
	Manifests string `json:"manifests,omitempty"`
	// SpentRestores lists the digests of the restore IDs that can never fire again.
	SpentRestores []string `json:"spentRestores,omitempty"`
	// Restored is the last of those that was carried out, and not spent unused.
	Restored string `json:"restored,omitempty"`
	// BackupJob is the ID of the CronJob of backup.schedule as it was last seen, or empty if there was none.
	BackupJob string `json:"backupJob,omitempty"`
	// Reinstalled is the last Reinstalls.Cluster with which an update succeeded. A
	// node that joins while the trigger is left out has carried that out too.
	Reinstalled string `json:"reinstalled,omitempty"`
	// Defragmented is the digest of the last Spec.Defragment that was carried out.
	Defragmented string `json:"defragmented,omitempty"`
	// Swept is the last Stray.DroppedIn for which an update has succeeded.
	Swept int `json:"swept,omitempty"`
	// FailedIn is the generation of the inputs with which the last update failed.
	// A generation that is neither this nor that of the saved inputs was killed.
	FailedIn int `json:"failedIn,omitempty"`
	// Announced are the disruptions that an update found and stopped for, and that
	// a preview could not derive from the rest of the record.
	Announced []Disruption `json:"announced,omitempty"`

	Nodes map[string]NodeRecord `json:"nodes,omitempty"`
	// Strays are marked nodes that were seen but are neither declared nor in Nodes.
	Strays []Stray `json:"strays,omitempty"`
}

// Pins are the defaults that were chosen once and then stay.
type Pins struct {
	ClusterName string  `json:"clusterName,omitempty"`
	Contract    Version `json:"contract,omitzero"`
	Endpoint    string  `json:"endpoint,omitempty"`
	// EndpointNode is the control plane behind Endpoint, if that is a default.
	EndpointNode string `json:"endpointNode,omitempty"`
	Issuer       string `json:"issuer,omitempty"`
	// Fallback is set from when an endpoint is given until an update succeeds with it.
	Fallback Fallback `json:"fallback,omitzero"`
}

// Fallback is the endpoint to go back to if the given one is left out again.
type Fallback struct {
	Set bool `json:"set"`
	// Endpoint is empty if the cluster has had no other.
	Endpoint     string `json:"endpoint,omitempty"`
	EndpointNode string `json:"endpointNode,omitempty"`
}

// NodeRecord is what state keeps of one node.
type NodeRecord struct {
	Role               Role    `json:"role"`
	Address            Address `json:"address"`
	MaintenanceAddress Address `json:"maintenanceAddress,omitzero"`
	PrivateAddress     Address `json:"privateAddress,omitzero"`
	// MachineID is empty until the machine has answered as configured.
	MachineID  string `json:"machineId,omitempty"`
	InstanceID string `json:"instanceId,omitempty"`

	// InstallDisk and Installer are pinned from what the machine runs.
	InstallDisk string    `json:"installDisk,omitempty"`
	Installer   Installer `json:"installer,omitzero"`
	// Inherited is set for a machine that was adopted.
	Inherited Inherited `json:"inherited,omitzero"`
	// EphemeralSize is in bytes, as the last update read it.
	EphemeralSize uint64 `json:"ephemeralSize,omitempty"`

	// Reinstalled holds the triggers with which the machine joined. Wiped is set from
	// when a reinstall has taken the old machine out until the new has RequiredHealth.
	Reinstalled Reinstalls `json:"reinstalled,omitzero"`
	Wiped       bool       `json:"wiped,omitempty"`

	Seen Seen `json:"seen,omitzero"`

	// RequiredHealth is the health that the node had before a change, and must regain
	// before a rollout goes on. ChangeID identifies what that change was after.
	RequiredHealth Level  `json:"owes,omitzero"`
	ChangeID       string `json:"aim,omitempty"`
}

// Seen is the last read-back from a node. It says nothing of the present.
type Seen struct {
	// Blank is set if a machine in maintenance mode stood in the node's place.
	Blank      bool       `json:"blank,omitempty"`
	NodeName   string     `json:"nodeName,omitempty"`
	MAC        string     `json:"mac,omitempty"`
	MemberID   uint64     `json:"memberId,omitempty,string"`
	Talos      Version    `json:"talos,omitzero"`
	Components Components `json:"kubernetes,omitzero"`
	// Schematic is set only if it differs from the pinned installer's.
	Schematic  string `json:"schematic,omitempty"`
	ConfigHash string `json:"config,omitempty"`
	// StagedHash is the config for the next boot, if that is another.
	StagedHash string `json:"staged,omitempty"`
	// Credentials is zero if they are the Lineage's Settled.
	Credentials Credentials `json:"credentials,omitzero"`
	// Drift is set by a refresh that found another config than the program's.
	Drift     *Drift    `json:"drift,omitempty"`
	Deviation Deviation `json:"deviation,omitzero"`
	// Unmarked is set if the node's mark was missing or outdated.
	Unmarked bool `json:"unmarked,omitempty"`
	// Founder is set while it is the one control plane that may be asked to bootstrap.
	Founder bool `json:"founder,omitempty"`
	// Extras is the fingerprint of the labels and taints found on its Node.
	Extras   string `json:"extras,omitempty"`
	Cordoned bool   `json:"cordoned,omitempty"`
	Level    Level  `json:"level,omitzero"`
	// Size is that of its Instance, if it is in a cloud.
	Size string `json:"size,omitempty"`
}

// Drift is the Change that would restore a node's config, without any value.
type Drift struct {
	// From is the hash of the config that the node should have had.
	From    string   `json:"from"`
	Paths   []string `json:"paths,omitempty"`
	Reboot  []string `json:"reboot,omitempty"`
	Network bool     `json:"network,omitempty"`
}

// Stray is a node that is known only by its mark or from a recent declaration.
type Stray struct {
	Name               string  `json:"name"`
	Role               Role    `json:"role"`
	Address            Address `json:"address"`
	MaintenanceAddress Address `json:"maintenanceAddress,omitzero"`
	NodeName           string  `json:"nodeName,omitempty"`
	// Indirect is set if Address came from the cluster and not from the user.
	// It may be private, so it is only ever reached through a control plane.
	Indirect bool `json:"indirect,omitempty"`
	// DroppedIn is the generation of the inputs that first did not declare it.
	DroppedIn int `json:"droppedIn,omitempty"`
}

// Disruption is something that an update may do to a node only if its preview listed it.
type Disruption struct {
	Node string         `json:"node"`
	Kind DisruptionKind `json:"kind"`
	Text string         `json:"text"`
}

// DisruptionKind is what a Disruption costs.
type DisruptionKind string

// The kinds of Disruption.
const (
	// Outage is a drain or a reboot.
	Outage    DisruptionKind = "outage"
	Downgrade DisruptionKind = "downgrade"
	// Removal is a reset, or the deletion of a Node or an etcd member.
	Removal DisruptionKind = "removal"
	// Wipe is the loss of a declared node's data, and DiskWipe that of its whole disk.
	Wipe     DisruptionKind = "wipe"
	DiskWipe DisruptionKind = "disk wipe"
	// Recreation is the deletion of a manifest's object that is then made anew.
	Recreation DisruptionKind = "recreation"
)

// EtcdHasRun reports whether an update or a refresh has ever seen etcd run. A
// refresh does not set Bootstrapped, but it notes the members that it finds.
func (r Record) EtcdHasRun() bool {
	for _, node := range r.Nodes {
		if node.Seen.MemberID != 0 {
			return true
		}
	}
	return r.Bootstrapped
}

// Owns reports whether a mark was written by this cluster's resources. One token
// is enough, since a replaced child draws a new one. A namesake has neither.
func (r Record) Owns(mark Mark) bool {
	return mark.Owner == r.Owner && (mark.IntentToken == r.IntentToken || mark.NodesToken == r.NodesToken)
}

// Wrote reports whether a mark has the token of the very resource that the record
// is of: the ClusterNodes, or the Intent if the record has no NodesToken.
func (r Record) Wrote(mark Mark) bool {
	if r.NodesToken == "" {
		return mark.Owner == r.Owner && mark.IntentToken == r.IntentToken
	}
	return mark.Owner == r.Owner && mark.NodesToken == r.NodesToken
}

// Unspent is the digest of a restore's ID, or empty if there is no restore or
// it can never fire.
func (r Record) Unspent(restore *Restore) string {
	if restore == nil || slices.Contains(r.SpentRestores, Digest(restore.ID)) {
		return ""
	}
	return Digest(restore.ID)
}

// Clone copies the record, so that changing one leaves the other alone.
func (r Record) Clone() Record {
	nodes := make(map[string]NodeRecord, len(r.Nodes))
	maps.Copy(nodes, r.Nodes)
	r.Nodes, r.Strays, r.SpentRestores = nodes, slices.Clone(r.Strays), slices.Clone(r.SpentRestores)
	return r
}

// Encode gives the stored form of the record.
func (r Record) Encode() (string, error) {
	r.Format = recordFormat
	data, err := json.Marshal(r)
	if err != nil {
		return "", fmt.Errorf("encode the cluster's record: %w", err)
	}
	return string(data), nil
}

// DecodeRecord reads the stored form of a record.
func DecodeRecord(text string) (Record, error) {
	var record Record
	if err := json.Unmarshal([]byte(text), &record); err != nil {
		return Record{}, fmt.Errorf("the cluster's record in state is damaged; import an earlier export of the stack: %w", err)
	}
	if record.Format > recordFormat {
		return Record{}, fmt.Errorf("state was written by a newer talos-native (record format %d); upgrade the provider", record.Format)
	}
	return record, nil
}
