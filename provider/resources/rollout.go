package resources

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// Rollout bounds how disruptive an update may be.
type Rollout struct {
	MaxUnavailableWorkers *int            `pulumi:"maxUnavailableWorkers,optional"`
	AllowReboot           *bool           `pulumi:"allowReboot,optional"`
	OnDrainTimeout        *OnDrainTimeout `pulumi:"onDrainTimeout,optional"`
	Drain                 *bool           `pulumi:"drain,optional"`
	PowerCycle            *bool           `pulumi:"powerCycle,optional"`
	GroupBy               *string         `pulumi:"groupBy,optional"`
	Checks                []Check         `pulumi:"checks,optional"`
}

// Annotate describes the rollout.
func (r *Rollout) Annotate(a infer.Annotator) {
	a.Describe(&r, "How disruptive an update may be. Control planes always go one at a time, and a node that was Ready must be Ready again before the next goes.")
	a.Describe(&r.MaxUnavailableWorkers, "How many workers an update may take down at once. Defaults to 1. Changing it changes no machine.")
	a.SetDefault(&r.MaxUnavailableWorkers, 1)
	a.Describe(&r.AllowReboot, "Whether an update may reboot nodes. If not, a config that needs a reboot is staged and reported as pending. "+
		"Defaults to true. Changing it to true carries out the pending reboots.")
	a.SetDefault(&r.AllowReboot, true)
	a.Describe(&r.OnDrainTimeout, "What to do when pods are still on a node after `timeouts.drain`. Defaults to `fail`. Changing it changes no machine.")
	a.SetDefault(&r.OnDrainTimeout, "fail")
	a.Describe(&r.Drain, "Whether to cordon a node and evict its pods before it goes down. If not, no disruption budget is asked. Defaults to true. Changing it changes no machine.")
	a.Describe(&r.PowerCycle, "Whether to reboot through the firmware, for hardware that does not survive kexec. Defaults to false. Changing it changes no machine.")
	a.Describe(&r.GroupBy, "The key of a Node label, such as `topology.kubernetes.io/zone`. Workers that differ in it are never down together. "+
		"Defaults to none. Changing it changes no machine.")
	a.Describe(&r.Checks, "What must hold before the first node is disrupted, and again after each, such as that the storage is healthy. "+
		"Defaults to none. Changing them changes no machine.")
}

func readRollout(in inferx.Input) cluster.Rollout {
	rollout := cluster.DefaultRollout()
	if count, known := in.Get("maxUnavailableWorkers").Int(); known && count < 1 {
		in.Get("maxUnavailableWorkers").Failf("with %d no worker could ever be updated; give 1 or more", count)
	} else if known {
		rollout.MaxUnavailableWorkers = count
	}
	if allowed, known := in.Get("allowReboot").Bool(); known {
		rollout.AllowReboot = allowed
	}
	if drain, known := in.Get("drain").Bool(); known {
		rollout.SkipDrain = !drain
	}
	rollout.ProceedOnDrainTimeout = readEnum[OnDrainTimeout](in.Get("onDrainTimeout")) == proceedOnDrainTimeout
	rollout.PowerCycle, _ = in.Get("powerCycle").Bool()
	rollout.GroupBy = inferx.Parse(in.Get("groupBy"), parseLabelKey)
	rollout.Checks = readChecks(in.Get("checks"))
	return rollout
}
