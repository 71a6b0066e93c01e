package plan

import "github.com/talos-native/pulumi-talos-native/provider/internal/inventory"

// BeforeRestore is the Occasion of a Backup of data that a restore is about to wipe.
const BeforeRestore = "before restore"

// etcdBackup is whom the snapshots before risky steps are for. They are no one
// node's, so that one failure holds back all the steps that need it.
var etcdBackup = Who{Name: "(etcd)"}

// occasionOf names the snapshot that the first of some steps needs, or is empty.
// A drain needs that of the step which it prepares.
func occasionOf(steps []Step) string {
	switch step := steps[0]; {
	case step.Kind != Backup && step.Occasion != "":
		return step.Occasion
	case step.Kind == Drain:
		return occasionOf(steps[1:])
	case step.Kind == Upgrade || step.Installed != "":
		return "before the Talos upgrade"
	case step.Kind == LeaveEtcd || step.Kind == RemoveMember:
		return "before the removal of " + step.Who.Name
	case movesKubernetes(step):
		return "before the Kubernetes upgrade"
	}
	return ""
}

// backUp saves a snapshot from a healthy member, or else from one whose database can be copied.
func backUp(s *state, occasion string) Step {
	step := Step{
		Kind: Backup, Who: etcdBackup, Occasion: occasion, Machine: s.ServingPeer(nil), Blocked: *queued("its time has not come"),
		Text: "save a snapshot of etcd to " + s.Spec.Backup.To + " " + occasion,
	}
	if holder := first(s.controlPlanes, func(n *node) bool { return inventory.HoldsData(n.Machine) }); step.Machine == nil && holder != nil {
		step.Machine = holder.Machine
	}
	if step.Machine == nil {
		step.needs = &Blocker{HealthTimeout, "no control plane that answers holds etcd's data", "Bring etcd back, or remove backup to go on without a snapshot."}
	}
	return step
}
