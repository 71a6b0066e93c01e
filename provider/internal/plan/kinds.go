package plan

import "cmp"

// Kind names an operation. Each can be repeated after an interruption.
type Kind string

// The kinds of step. Each has a row in kinds.
const (
	// Configure sends a blank machine its first config.
	Configure Kind = "configure"
	Bootstrap Kind = "bootstrap"
	// Claim writes our mark into a node's config and changes nothing else.
	Claim Kind = "claim"
	// Apply changes a config without a reboot.
	Apply Kind = "apply"
	// Try applies a config that undoes itself unless the node answers again.
	Try Kind = "try"
	// Stage saves a config for the next boot.
	Stage Kind = "stage"
	// Reboot stages a config and reboots into it. Rejoin does the same for a
	// control plane that has left etcd, which Talos joins only when it boots.
	Reboot Kind = "reboot"
	Rejoin Kind = "rejoin"
	// DryRun has a node validate a config, and changes nothing.
	DryRun Kind = "dry run"
	// Pull fetches the images that a node's changes need, and changes nothing else.
	Pull Kind = "pull"
	// Install writes the Talos version that the next boot starts, and Upgrade
	// boots it. On Talos 1.12 Upgrade does both.
	Install       Kind = "install"
	Upgrade       Kind = "upgrade"
	Drain         Kind = "drain"
	Uncordon      Kind = "uncordon"
	Label         Kind = "label"
	SyncManifests Kind = "sync manifests"
	LeaveEtcd     Kind = "leave etcd"
	RemoveMember  Kind = "remove member"
	Reset         Kind = "reset"
	DeleteNode    Kind = "delete Node"
	// Wipe resets a declared node, which then joins again as a blank machine does.
	Wipe Kind = "wipe"
	// Forget drops a node that has left from the record.
	Forget Kind = "forget"
	// Compact drops etcd's history, if the member's own port can be reached.
	Compact Kind = "compact"
	// Defragment rewrites the database of one etcd member, and Disarm clears etcd's NOSPACE alarm.
	Defragment Kind = "defragment"
	Disarm     Kind = "disarm"
	// Backup saves etcd's data from the step's Machine.
	Backup Kind = "back up"
	// ScheduleBackups deploys the CronJob that backs etcd up, and UnscheduleBackups removes it.
	ScheduleBackups   Kind = "schedule backups"
	UnscheduleBackups Kind = "unschedule backups"
	// VerifySnapshot fetches the snapshot of a restore and checks it. Each run does so anew.
	VerifySnapshot Kind = "verify snapshot"
	// WipeEtcd erases a control plane's data and reboots it with its config.
	WipeEtcd Kind = "wipe etcd"
	// Recover starts a new etcd from the snapshot.
	Recover        Kind = "recover"
	RestartKubelet Kind = "restart kubelet"
	// SpendRestore notes in the record that the restore can never fire again.
	SpendRestore Kind = "spend restore"
	// RenewAutoscaled replaces the autoscaled servers that have other CAs or tokens than the step's.
	RenewAutoscaled Kind = "renew autoscaled servers"
	// RestartPods restarts the workloads of Talos's manifests under a new Kubernetes CA.
	RestartPods  Kind = "restart pods"
	RevokeTokens Kind = "revoke tokens"
	// Resize has a cloud stop a machine, give it another size and start it. After a kill,
	// PowerOn does the rest for one that was left off, and EndResize for one that runs.
	Resize    Kind = "resize"
	PowerOn   Kind = "power on"
	EndResize Kind = "end resize"
	// Await waits for one node, and AwaitHealth for the level at which an update
	// ends. They leave the plan once what they wait for is observed.
	Await       Kind = "await"
	AwaitHealth Kind = "await health"
)

// effect is what a step does to the member of the control plane that it runs on.
// Zero is no answer, and a step of such a kind is never ready.
type effect int

const (
	// keeps leaves the member alone.
	keeps effect = iota + 1
	stops
	removes
	adds
	// prepares is judged as the step that it prepares, so that no node is drained
	// for a reboot which cannot follow.
	prepares
)

// traits are all that the rules and the progress display know of a Kind.
type traits struct {
	etcd effect
	// rolls is set if the step changes the config or version of a working node.
	rolls, reboots, needsAPI bool
	// waits is set if the step never runs.
	waits bool
	// retry bounds the attempts at a step that fails.
	retry Timeout
	// uncounted is set if the step only leads up to another or finishes it.
	uncounted bool
	// verb is for a kind whose own name does not read well before that of a node.
	verb string
}

var kinds = map[Kind]traits{
	Configure:      {etcd: adds, retry: ReachTimeout},
	Bootstrap:      {etcd: keeps, retry: BootTimeout, verb: "bootstrap etcd on"},
	Claim:          {etcd: keeps, retry: ReachTimeout, verb: "mark"},
	Apply:          {etcd: keeps, rolls: true, retry: ReachTimeout, verb: "reconfigure"},
	Try:            {etcd: stops, rolls: true, retry: ReachTimeout, verb: "reconfigure"},
	Stage:          {etcd: keeps, rolls: true, retry: ReachTimeout, verb: "stage a config on"},
	Reboot:         {etcd: stops, rolls: true, reboots: true, retry: ReachTimeout},
	Rejoin:         {etcd: adds, rolls: true, reboots: true, retry: ReachTimeout, verb: "reboot"},
	DryRun:         {etcd: keeps, retry: ReachTimeout, uncounted: true, verb: "dry run on"},
	Pull:           {etcd: keeps, retry: ReachTimeout, verb: "pull images on"},
	Install:        {etcd: prepares, rolls: true, retry: ReachTimeout, verb: "install Talos on"},
	Upgrade:        {etcd: stops, rolls: true, reboots: true, retry: ReachTimeout},
	Drain:          {etcd: prepares, needsAPI: true, retry: HealthTimeout},
	Uncordon:       {etcd: keeps, needsAPI: true, retry: HealthTimeout, uncounted: true},
	Label:          {etcd: keeps, needsAPI: true, retry: HealthTimeout},
	SyncManifests:  {etcd: keeps, needsAPI: true, retry: HealthTimeout},
	LeaveEtcd:      {etcd: removes, retry: HealthTimeout, verb: "leave etcd on"},
	RemoveMember:   {etcd: removes, retry: HealthTimeout, verb: "remove the member of"},
	Reset:          {etcd: removes, retry: ReachTimeout},
	Wipe:           {etcd: removes, rolls: true, reboots: true, retry: ReachTimeout},
	DeleteNode:     {etcd: keeps, needsAPI: true, retry: HealthTimeout, verb: "unregister"},
	Forget:         {etcd: keeps, needsAPI: true, retry: HealthTimeout, uncounted: true}, // Only the API shows that no Node is left.
	Compact:        {etcd: keeps, retry: HealthTimeout, verb: "compact etcd on"},
	Defragment:     {etcd: stops, retry: HealthTimeout},
	Disarm:         {etcd: keeps, retry: HealthTimeout, verb: "clear etcd's alarm"},
	Backup:         {etcd: keeps, retry: HealthTimeout},
	VerifySnapshot: {etcd: keeps, retry: HealthTimeout},
	WipeEtcd:       {etcd: removes, reboots: true, retry: HealthTimeout, verb: "wipe etcd on"},
	Recover:        {etcd: keeps, retry: HealthTimeout, verb: "restore etcd on"},
	RestartKubelet: {etcd: keeps, retry: HealthTimeout, verb: "restart the kubelet of"},
	SpendRestore:   {etcd: keeps, retry: HealthTimeout, verb: "end the restore"},
	Await:          {etcd: keeps, waits: true, uncounted: true, verb: "wait for"},
	AwaitHealth:    {etcd: keeps, waits: true, verb: "wait for health"},

	ScheduleBackups:   {etcd: keeps, needsAPI: true, retry: HealthTimeout},
	UnscheduleBackups: {etcd: keeps, needsAPI: true, retry: HealthTimeout},

	RenewAutoscaled: {etcd: keeps, needsAPI: true, retry: HealthTimeout},
	RestartPods:     {etcd: keeps, needsAPI: true, retry: HealthTimeout},
	RevokeTokens:    {etcd: keeps, needsAPI: true, retry: HealthTimeout},

	Resize:    {etcd: stops, rolls: true, reboots: true, retry: ReachTimeout},
	PowerOn:   {etcd: keeps, retry: ReachTimeout},
	EndResize: {etcd: keeps, retry: ReachTimeout, verb: "end the resize of"},
}

// Retry says for how long a step of this kind is tried again after it has failed.
func (k Kind) Retry() Timeout { return kinds[k].retry }

// OnlyPrepares reports whether a step of this kind leaves the cluster as it is.
func (k Kind) OnlyPrepares() bool { return k == Pull || k == DryRun }

// Reboots reports whether a step of this kind reboots its node.
func (k Kind) Reboots() bool { return kinds[k].reboots }

// Counts reports whether a user is told of a step of this kind as one of its own.
func (k Kind) Counts() bool { return !kinds[k].uncounted }

// Verb words the kind so that a node's name can follow.
func (k Kind) Verb() string { return cmp.Or(kinds[k].verb, string(k)) }
