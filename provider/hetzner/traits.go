package hetzner

import (
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	corev1 "k8s.io/api/core/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

const balancedPatch = "{machine: {nodeLabels: {" + corev1.LabelNodeExcludeBalancers + ": {$patch: delete}}}}"

// traits are what the user's patches make of a pool, as far as a cloud controller manager cares.
type traits struct {
	// schedulable is set for control planes that take ordinary pods.
	schedulable bool
	// excluded is set if only Talos's default keeps load balancers from the nodes.
	excluded bool
	// renamed is set if a Node does not bear its server's name.
	renamed bool
	// awaitsOwnManager is set if ours is off, and no patch says whether there is another.
	awaitsOwnManager bool
}

// readTraits renders a node of each pool. The job has one under each pool's name.
func (d *declaration) readTraits(job reconcile.Job) (warnings []string, err error) {
	// A patch may well name a host after its pool, and never after a digest.
	nodes := map[string]cluster.Node{}
	for name, node := range job.Spec.Nodes {
		nodes[cluster.Digest(name)] = node
	}
	job.Spec.Nodes = nodes
	renderer, err := render.New(job.Spec, job.Secrets)
	if err != nil {
		return nil, err
	}
	d.traits = map[string]traits{}
	awaited := false
	for _, p := range d.pools {
		name := cluster.Digest(p.Name)
		config, err := renderer.Render(cluster.Rendering{Node: name, ClusterName: job.Record.Pins.ClusterName, Endpoint: job.Record.Pins.Endpoint})
		if err != nil {
			return nil, err
		}
		found, err := render.CloudSettingsOf(config)
		if err != nil {
			return nil, err
		}
		value, labelled := found.NodeLabels[corev1.LabelNodeExcludeBalancers]
		t := traits{
			schedulable:      found.SchedulesOnControlPlanes && p.Role() == cluster.ControlPlane,
			excluded:         labelled && value == "" && !p.in.Get("labels").Get(corev1.LabelNodeExcludeBalancers).IsSet(),
			renamed:          config.Hostname != "" && config.Hostname != name,
			awaitsOwnManager: !found.SetsCloudProvider && !managerIsEnabled(d.in.Get("cloudControllerManager")),
		}
		if t.renamed && len(p.Servers("")) > 1 {
			p.in.Failf("a patch would give all its servers one hostname; remove that patch, or move it to a pool with a count of 1")
		}
		d.traits[p.Name], awaited = t, awaited || t.awaitsOwnManager
	}
	if awaited {
		warnings = append(warnings, "cloudControllerManager.enabled: a new node takes no ordinary pod until a cloud controller manager of your own has initialized it. "+
			"Say whether you run one with the patch {cluster: {externalCloudProvider: {enabled: true}}}, or false")
	}
	return warnings, nil
}

// providerIDPatch ties a Node to its server, which the manager would otherwise look up by the Node's name.
func providerIDPatch(serverID property.Value) property.Value {
	if !serverID.IsString() {
		return serverID
	}
	return derived(serverID, `{machine: {kubelet: {extraArgs: {provider-id: "hcloud://`+serverID.AsString()+`"}}}}`)
}
