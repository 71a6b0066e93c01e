package resources

import (
	"cmp"
	"context"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// checkCluster reads a cluster's inputs and records every fault that shows
// offline, those of the rendered configs included.
func checkCluster(ctx context.Context, in inferx.Input) reconcile.Job {
	job := readJob(ctx, in)
	CheckConfigs(in, job)
	return job
}

// CheckConfigs records the faults of a job's rendered configs. It gives the
// Spec as it was tried, and whether that is known to render.
func CheckConfigs(in inferx.Input, trial reconcile.Job) (cluster.Spec, bool) {
	trial.Spec, trial.DefaultName = withStandIns(trial.Spec), "cluster"
	if trial.Spec.TalosVersion.IsZero() || trial.Spec.KubernetesVersion.IsZero() || len(trial.Spec.Nodes) == 0 {
		return trial.Spec, false
	}
	err := reconcile.Validate(trial)
	if err == nil {
		return trial.Spec, true
	}
	spec, valid := underOlderContract(trial)
	if !valid {
		failRendering(in, err)
	}
	return spec, valid
}

// readJob reads what a cluster's inputs say of a Job. Secrets is nil if they are
// not given or not known.
func readJob(ctx context.Context, in inferx.Input) reconcile.Job {
	return reconcile.Job{
		Spec:    readSpec(in, configOf(ctx).factory.Host),
		Secrets: inferx.Parse(in.Get("secretsYaml"), parseSecrets),
	}
}

// withStandIns fills in the addresses that are unknown or faulty, so that a bad
// patch is found before the machines behind those addresses are paid for.
func withStandIns(spec cluster.Spec) cluster.Spec {
	standIn := cluster.Address{Host: "192.0.2.1"}
	nodes := map[string]cluster.Node{}
	for name, node := range spec.Nodes {
		if node.Role != "" && isHostname(cmp.Or(node.Hostname, name)) {
			node.Address = cmp.Or(node.Address, standIn)
			nodes[name] = node
		}
	}
	spec.Nodes = nodes
	if len(spec.Names(cluster.ControlPlane)) == 0 {
		spec.KubernetesEndpoint = cmp.Or(spec.KubernetesEndpoint, cluster.Endpoint(standIn.Host, cluster.KubernetesPort))
	}
	return spec
}

// underOlderContract spares a cluster whose contract was pinned before a
// Talos upgrade. A check cannot see state; the update validates with the real pin.
func underOlderContract(job reconcile.Job) (cluster.Spec, bool) {
	if !job.Spec.Contract.IsZero() {
		return job.Spec, false
	}
	for contract := defaultContract(job.Spec.OldestTalos()); ; {
		contract.Minor--
		if _, _, err := cluster.KubernetesRange(contract); err != nil {
			return job.Spec, false
		}
		if job.Spec.Contract = contract; reconcile.Validate(job) == nil {
			return job.Spec, true
		}
	}
}

// defaultContract is the contract of a cluster that is created on a Talos version.
func defaultContract(talos cluster.Version) cluster.Version {
	if talos.IsZero() || talos.Series().Compare(cluster.NewestContract) > 0 {
		return cluster.NewestContract
	}
	return talos.Series()
}

// failRendering records an error of render at the inputs that caused it.
func failRendering(in inferx.Input, err error) {
	for _, fault := range render.Faults(err) {
		in.FailAt(fault.Path, fault.Message)
	}
}
