package hetzner

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// AutoscalerSettings shape the cluster autoscaler.
type AutoscalerSettings struct {
	ScaleDownUnneededTime *string  `pulumi:"scaleDownUnneededTime,optional"`
	ScaleDownTrigger      *string  `pulumi:"scaleDownTrigger,optional"`
	ExtraArgs             []string `pulumi:"extraArgs,optional"`
	Image                 *string  `pulumi:"image,optional"`

	Env map[string]string `pulumi:"env,optional"`
}

// Annotate describes the settings.
func (s *AutoscalerSettings) Annotate(a infer.Annotator) {
	a.Describe(&s, "Kubernetes's cluster autoscaler, which sizes the pools that have `autoscale`.")
	a.Describe(&s.ScaleDownUnneededTime, "How long a server must have been unneeded before the autoscaler removes it. Defaults to `10m`. Changing it restarts the autoscaler.")
	a.Describe(&s.ScaleDownTrigger, "Any text, such as a date. Defaults to none. Changing it to a new text makes that one update delete idle servers down to each pool's `min`, "+
		"and drain and delete the outdated ones, one at a time. A server is idle if it runs only the pods of DaemonSets.")
	a.Describe(&s.ExtraArgs, "Further arguments, each as `--name=value`. Defaults to none. Changing them restarts the autoscaler.")
	a.Describe(&s.Env, "Its environment variables, over the provider's, which give a new server 15 minutes to start (`HCLOUD_SERVER_CREATION_TIMEOUT`). "+
		"They show in its Deployment. Defaults to none. Changing them restarts the autoscaler.")
	a.Describe(&s.Image, "The autoscaler's container image, with its tag. Defaults to the release for `kubernetesVersion`, from 1.33 to 1.36. Changing it restarts the autoscaler.")
}

// AutoscalerArgs are the inputs of Autoscaler.
type AutoscalerArgs struct {
	resources.ConfigSettings
	Deploying
	Placing
	Name        string                `pulumi:"name"`
	Record      *string               `pulumi:"record,optional"`
	WorkerPools map[string]WorkerPool `pulumi:"workerPools"`
	PoolImages  map[string]string     `pulumi:"poolImages,optional"`
	Rollout     *resources.Rollout    `pulumi:"rollout,optional"`
	Settings    *AutoscalerSettings   `pulumi:"autoscaler,optional"`

	DeletionProtection *bool `pulumi:"deletionProtection,optional"`
	CountedWorkers     *int  `pulumi:"countedWorkers,optional"`
}

// Annotate describes the inputs.
func (s *AutoscalerArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.Name, handed("What begins the name of each node group", "disowns the servers of the old groups"))
	a.Describe(&s.Record, "The `record` of `ClusterNodes`, for its pins and its nodes. Defaults to none. Changing it changes new servers' config only if a pin changed.")
	a.Describe(&s.WorkerPools, handed("The autoscaled pools", "restarts the autoscaler, and removes the servers that it would ignore"))
	a.Describe(&s.PoolImages, "The label selector of each pool's snapshot, by the pool's name, if that is not `image`. Defaults to none. Changing it restarts the autoscaler.")
	a.Describe(&s.Rollout, "The cluster's `rollout`, for its `checks`, `drain` and `onDrainTimeout`. Defaults to none. Changing it changes no server.")
	a.Describe(&s.Settings, describeScaler)
	a.Describe(&s.DeletionProtection, "The cluster's `deletionProtection`, which counts autoscaled workers too. Defaults to false. Changing it changes no server.")
	a.Describe(&s.CountedWorkers, "How many workers the pools with a `count` have. Defaults to 0. Changing it changes no server.")
}

// AutoscalerState are the outputs of Autoscaler.
type AutoscalerState struct {
	Deployed
	Trigger  string                    `pulumi:"trigger,optional"`
	Pools    map[string]AutoscaledPool `pulumi:"pools"`
	Restored string                    `pulumi:"restored,optional"`
}

// Annotate describes the outputs.
func (s *AutoscalerState) Annotate(a infer.Annotator) {
	a.Describe(&s.Trigger, "A hash of the last `scaleDownTrigger` that was carried out.")
	a.Describe(&s.Pools, describeAutoscaled)
	a.Describe(&s.Restored, "A hash of the `id` of the last restore after which the servers' kubelets were restarted.")
}

// AutoscaledPool is the state of an autoscaled pool.
type AutoscaledPool struct {
	Min     int                         `pulumi:"min"`
	Max     int                         `pulumi:"max"`
	Size    int                         `pulumi:"size"`
	Servers map[string]AutoscaledServer `pulumi:"servers"`
}

// Annotate describes a pool.
func (p *AutoscaledPool) Annotate(a infer.Annotator) {
	a.Describe(&p, "An autoscaled pool, as it was last seen.")
	a.Describe(&p.Min, "Its `min`.")
	a.Describe(&p.Max, "Its `max`.")
	a.Describe(&p.Size, "How many servers it had.")
	a.Describe(&p.Servers, "Its servers, by name.")
}

// AutoscaledServer says why a server is still there.
type AutoscaledServer struct {
	Reason   string `pulumi:"reason"`
	Message  string `pulumi:"message"`
	Outdated string `pulumi:"outdated,optional"`
}

// Annotate describes a server.
func (s *AutoscaledServer) Annotate(a infer.Annotator) {
	a.Describe(&s, "Why a server of an autoscaled pool is still there.")
	a.Describe(&s.Reason, "The cause in one word, for programs: `WithinMin`, `InUse`, `WaitingForTimer`, `BlockedByPod`, `ScaleDownDisabled`, "+
		"`AutoscalerNotRunning`, `NotRegistered`, `Leaving`, `AboveMax` or `Unknown`.")
	a.Describe(&s.Message, "The cause in words, with the setting that changes it.")
	a.Describe(&s.Outdated, "How it differs from a new server of its pool, if it does.")
}
