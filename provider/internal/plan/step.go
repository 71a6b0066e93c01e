package plan

import (
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Who says which node a step is for. It is zero for the cluster as a whole.
type Who struct {
	Name string
	// Former is the address of a node that is leaving, whose name a successor
	// may already have.
	Former cluster.Address
}

// Step is one operation, as data.
type Step struct {
	Kind Kind
	Who  Who
	Role cluster.Role
	// Text says what the step does, as in "reboot cp-1 for machine.env".
	Text string
	// Blocked says what the step waits for, unless it is Ready.
	Blocked Blocker
	// ready is set by the scheduler alone, so a step that it has not seen is blocked.
	ready bool
	// needs is what the step waits for once every rule has passed, if anything.
	needs *Blocker
	// Limit bounds the wait in place of Blocked.Timeout, unless it is zero.
	Limit Limit
	// admits is set if the step has passed rollout.checks.
	admits bool
	// Warning is to be shown when the step starts.
	Warning string

	// Machine is the one to which the call goes. For RemoveMember that is a peer.
	Machine *cluster.Machine
	// KubeNode is the Node that the step concerns.
	KubeNode cluster.KubeNode

	Config *cluster.Config
	Mark   cluster.Mark
	Change cluster.Change
	// Renames is set if the config gives the machine another Node.
	Renames bool
	// First is set if the node is the first of its role to take the change.
	First bool
	// Settle is how long to let a config act before its node's health is believed.
	Settle time.Duration
	// Image is the installer that Install or Upgrade runs, and that Drain pulls beforehand.
	Image string
	// Images are what a Pull fetches.
	Images []cluster.NodeImage
	// Installed is what the mark says of an Install once it has succeeded, and
	// InstallFailed once it has failed. Both are empty for the running version.
	Installed, InstallFailed string
	// InstallBegun is set if the mark shows an installer whose end nobody has seen.
	InstallBegun bool
	MemberID     uint64
	// Evict is false for a Drain that can only cordon, as the kubelet is dead.
	Evict    bool
	Drain    DrainOptions
	Graceful bool
	// WholeDisk makes a Wipe erase Talos itself, and PowerOff keeps a machine off after its Reset.
	WholeDisk, PowerOff bool
	// ChangeID identifies the change of which the step is a part.
	ChangeID string
	// Occasion says what a Backup is for, as in "before the Talos upgrade". On
	// any other step it names the Backup that the step needs.
	Occasion string
	Sync     Sync
	// Credentials are what a RenewAutoscaled or a RestartPods brings servers or pods to.
	Credentials cluster.Credentials
	// Pins are what a RenewAutoscaled renders with.
	Pins cluster.Pins
	// dropsKubernetesCA is set if the config costs the kubelet its certificate.
	dropsKubernetesCA bool

	BackupJob BackupJob
	Choice    *Choice

	// Begin notes in the record what must be known even if the step is cut
	// short, and Finish what holds once it has succeeded. Either may be nil.
	Begin, Finish func(*cluster.Record)
}

// Rolls reports whether the step changes the config or version of a working node.
func (s Step) Rolls() bool { return kinds[s.Kind].rolls }

// Ready reports whether the step can start now.
func (s Step) Ready() bool { return s.ready }

// Queued reports whether the step waits only for other steps.
func (s Step) Queued() bool { return !s.ready && s.Blocked.Timeout == Queued }

// ended is the step as Progress keeps it for the rest of the run. Its functions would
// keep with it all that its plan was made from, which is megabytes in a large cluster.
func (s Step) ended() Step {
	s.Begin, s.Finish = nil, nil
	return s
}

// Timeout says how long a Blocker may last.
type Timeout int

// The values of a Timeout.
const (
	// Queued waits for other steps, and has no deadline of its own.
	Queued Timeout = iota
	// Delay ends by itself, when a time that the planner keeps has passed.
	Delay
	ReachTimeout
	BootTimeout
	HealthTimeout
	// Fatal cannot pass by waiting.
	Fatal
)

// Blocker says why a step cannot start.
type Blocker struct {
	Timeout Timeout
	Reason  string
	Remedy  string
}

func queued(reason string) *Blocker { return &Blocker{Timeout: Queued, Reason: reason} }

// Finished is a step that succeeded in this run.
type Finished struct {
	Step
	At time.Time
}

// Progress is what the present run has done. It is never saved: after a kill,
// the plan comes from what is observed alone.
type Progress struct {
	// Offline is set if the snapshot was made from the record, for a preview.
	Offline bool
	Running map[Who]Step
	// Sent holds the nodes that were sent a first config, even if the reply was lost.
	Sent map[Who]bool
	// Done holds each node's latest success of each kind.
	Done map[Who]map[Kind]Finished
	// Failed holds the step at which the run gave up on a node.
	Failed map[Who]Step
	// Peak is the best health that each node has shown.
	Peak map[string]cluster.Level
	// WasReady holds the leavers whose Node some look has found Ready.
	WasReady map[Who]bool
	// blankBeside is since when each look has found a leaver's place blank, and yet these remains.
	blankBeside map[remains]time.Time
	// Recovered is since when each node has had the health that is required of it.
	Recovered map[string]time.Time
	// KubeletDown is since when each look has found a node's kubelet unhealthy.
	KubeletDown map[string]time.Time
	// Outage is since when etcd has been without its quorum.
	Outage *Outage
	// Admitted holds the nodes that this run has begun to take down, and not uncordoned since.
	Admitted map[Who]bool
	// Checks is that of the last plan.
	Checks CheckWatch
	// Learning is since when each etcd member has been a learner that could be promoted.
	Learning map[uint64]time.Time
}

// NewProgress is the Progress of a run that has yet to begin.
func NewProgress() Progress {
	return Progress{
		Running: map[Who]Step{}, Sent: map[Who]bool{}, Done: map[Who]map[Kind]Finished{}, Failed: map[Who]Step{},
		Peak: map[string]cluster.Level{}, Recovered: map[string]time.Time{}, KubeletDown: map[string]time.Time{},
		Outage:   &Outage{},
		Admitted: map[Who]bool{},
		WasReady: map[Who]bool{}, blankBeside: map[remains]time.Time{},
		Learning: map[uint64]time.Time{},
	}
}

// Start notes that a step is under way.
func (p Progress) Start(step Step) {
	if p.Running[step.Who] = step; step.Kind == Configure {
		p.Sent[step.Who] = true
	}
	if step.admits || step.Kind == Drain || step.Kind == Uncordon {
		p.Admitted[step.Who] = step.Kind != Uncordon
	}
}

// Succeed notes that a step has ended well.
func (p Progress) Succeed(step Step, at time.Time) {
	if p.Done[step.Who] == nil {
		p.Done[step.Who] = map[Kind]Finished{}
	}
	p.Done[step.Who][step.Kind] = Finished{step.ended(), at}
}

// GiveUp notes that the run does nothing more for a step's node.
func (p Progress) GiveUp(step Step, reason, remedy string) {
	step.ready, step.Blocked = false, Blocker{Fatal, reason, remedy}
	p.Failed[step.Who] = step.ended()
}

func (p Progress) has(who Who, kind Kind) bool { return p.Done[who][kind].Kind == kind }

func (p Progress) failed(who Who) bool { return p.Failed[who].Kind != "" }

func (p Progress) busy(who Who) bool { return p.Running[who].Kind != "" }
