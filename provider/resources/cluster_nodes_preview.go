package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// previewNodes says what the update will do, and gives the outputs that are
// certain. The others are zero, and so unknown.
func previewNodes(ctx context.Context, req nodesRequest, job reconcile.Job) (Access, error) {
	if !specIsKnown(req.Inputs) {
		unknown := func(name string) bool { return req.Inputs.Get("nodes").Get(name).HasUnknown() }
		if err := reconcile.PreviewVersions(job, unknown); err != nil {
			return Access{}, err
		}
		if err := previewShrink(req.Inputs, job); err != nil {
			return Access{}, err
		}
		if err := previewSettings(req.Inputs, job, unknown); err != nil {
			return Access{}, err
		}
		inferx.Log(ctx).Info(fold(describeUnknownUpdate(req.Inputs, job)))
		return certainAccess(req, job, certainPins(req.Inputs, job))
	}
	forecast, err := reconcile.Preview(job)
	if err != nil {
		return Access{}, err
	}
	if forecast.Text != "" {
		inferx.Log(ctx).Info(fold(forecast.Text))
	}
	warn(ctx, forecast.Warnings)
	return certainAccess(req, job, forecast.Pins)
}

// previewShrink applies deletionProtection as soon as the nodes' names are known,
// which is before their machines are made.
func previewShrink(in inferx.Input, job reconcile.Job) error {
	if objection := job.Spec.ObjectionToRemovals(job.Record); objection != "" && !in.Get("nodes").IsUnknown() {
		return errors.New(objection)
	}
	return nil
}

// previewSettings judges the configs while other inputs are unknown. A patch that
// is unknown could undo any other, so it leaves nothing to judge.
func previewSettings(in inferx.Input, job reconcile.Job, unknown func(node string) bool) error {
	for _, name := range []string{"patches", "controlPlanePatches", "workerPatches", "reinstall", "talosVersion", "kubernetesVersion"} {
		if in.Get(name).HasUnknown() {
			return nil
		}
	}
	job.Spec = withStandIns(job.Spec)
	maps.DeleteFunc(job.Spec.Nodes, func(name string, _ cluster.Node) bool { return in.Get("nodes").Get(name).Get("patches").HasUnknown() })
	return reconcile.PreviewSettings(job, unknown)
}

// certainAccess gives each credential whose bytes no unknown can change. An unknown
// kubeconfig makes Pulumi preview everything in the cluster as replaced.
func certainAccess(req nodesRequest, job reconcile.Job, pins cluster.Pins) (Access, error) {
	if job.Secrets == nil || req.State.Kubeconfig == "" {
		access := Access{KubernetesEndpoint: pins.Endpoint, ConfigContract: contractText(pins.Contract)}
		if job.Secrets != nil {
			access.ClusterID = job.Secrets.ClusterID()
		}
		return access, nil
	}
	// Unknown addresses are left out, and with them any claim on the talosconfig.
	known := maps.Clone(job.Spec.Nodes)
	maps.DeleteFunc(known, func(name string, _ cluster.Node) bool { return !placeIsKnown(req.Inputs, name) })
	complete := known != nil && len(known) == len(job.Spec.Nodes)
	job.Spec.Nodes = known

	access, err := req.State.renew(job, pins, time.Now())
	// A default endpoint that moves goes to whichever control plane is healthy then.
	stays := pins.Endpoint != "" && pins.Endpoint == job.Record.Pins.Endpoint
	byInput := job.Spec.KubernetesEndpoint != "" || stays
	if job.Spec.KubeconfigEndpoint == "" && (req.Inputs.Get("kubeconfigEndpoint").IsSet() || !byInput) {
		access.Kubeconfig = ""
	}
	if !complete || req.State.Talosconfig == "" {
		access.Talosconfig = ""
	}
	access.Revision = 0
	return access, err
}

func placeIsKnown(in inferx.Input, name string) bool {
	node := in.Get("nodes").Get(name)
	return !node.Get("role").IsUnknown() && !node.Get("address").IsUnknown() && !node.Get("privateAddress").IsUnknown()
}

// certainPins gives the pins that no unknown input can move.
func certainPins(in inferx.Input, job reconcile.Job) cluster.Pins {
	pins := job.Record.Pins
	if in.Get("configContract").IsSet() {
		pins.Contract = job.Spec.Contract
	}
	now, then := job.Spec.Nodes[pins.EndpointNode], job.Record.Nodes[pins.EndpointNode]
	stays := pins.EndpointNode != "" && placeIsKnown(in, pins.EndpointNode) && now.Address == then.Address && now.PrivateAddress == then.PrivateAddress
	if in.Get("kubernetesEndpoint").IsSet() || !stays {
		pins.Endpoint = job.Spec.KubernetesEndpoint
	}
	return pins
}

// describeUnknownUpdate says what can be said while some inputs await other resources.
func describeUnknownUpdate(in inferx.Input, job reconcile.Job) string {
	var lines []string
	if job.Spec.Nodes != nil {
		for _, role := range []cluster.Role{cluster.ControlPlane, cluster.Worker, ""} {
			added := slices.DeleteFunc(job.Spec.Names(role), func(name string) bool {
				_, recorded := job.Record.Nodes[name]
				return recorded
			})
			if len(added) > 0 && job.Spec.Adopt.Allowed() {
				lines = append(lines, "adopt "+health.List(added)+", or configure each that is blank")
			} else if len(added) > 0 {
				lines = append(lines, strings.TrimSuffix("configure and join "+health.List(added)+" as "+role.Noun(), " as "))
			}
		}
		dropped := slices.DeleteFunc(slices.Sorted(maps.Keys(job.Record.Nodes)), func(name string) bool {
			_, declared := job.Spec.Nodes[name]
			return declared
		})
		if len(dropped) > 0 {
			lines = append(lines, "drain, reset and remove "+health.List(dropped))
		}
	}
	lines = slices.Concat(lines, describeUnknownWipes(in, job), describeUnknownRotation(in, job), describeUnknownResizes(in, job))
	if line := "defragment each etcd member, and clear a NOSPACE alarm"; job.Record.OwesDefragment(job.Spec) {
		lines = append(lines, line)
	} else if in.Get("defragment").IsUnknown() && job.Record.EtcdHasRun() {
		lines = append(lines, line+", if defragment turns out to have a new value")
	}
	if job.Record.Unspent(job.Spec.Restore) != "" {
		lines = append(lines, "if etcd has no quorum, wipe its data on every control plane and restore it from restore.from")
	} else if !job.Record.Bootstrapped && !job.Spec.Adopt.Allowed() {
		lines = append(lines, "bootstrap etcd, once every control plane is configured")
	}
	rest := "the rest"
	if len(lines) == 0 {
		rest = "its work"
	}
	lines = append(lines, fmt.Sprintf("plan %s once these inputs are known:%s", rest, describeUnknownInputs(in)))
	return "`pulumi up` will:\n  - " + strings.Join(lines, "\n  - ")
}

// describeUnknownWipes names each node that a reinstall will or may wipe.
func describeUnknownWipes(in inferx.Input, job reconcile.Job) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(job.Record.Nodes)) {
		rec, node := job.Record.Nodes[name], in.Get("nodes").Get(name)
		line := "wipe STATE and EPHEMERAL of " + name
		if disk := job.Spec.Nodes[name].InstallDisk; disk != "" && disk != rec.InstallDisk {
			line = "wipe the whole disk " + rec.InstallDisk + " of " + name
		}
		switch spec, declared := job.Spec.Nodes[name]; {
		case rec.MachineID == "" || spec.Paused || !declared && job.Spec.Nodes != nil:
		case job.Spec.ReinstallsOf(name).Beyond(rec.Reinstalled):
			lines = append(lines, line+", and join it again")
		case in.Get("reinstall").IsUnknown() || !node.IsUnknown() && node.Get("reinstall").IsUnknown():
			lines = append(lines, line+", if reinstall turns out to have a new value")
		}
	}
	return lines
}

// describeUnknownInputs follows a colon. Several inputs get a line each, and the
// fields that several nodes lack share one.
func describeUnknownInputs(in inferx.Input) string {
	var lines, lacks []string
	nodes := map[string][]inferx.Input{}
	for name, input := range in.Entries() {
		if !slices.Contains(childInputs, name) && (name != "nodes" || input.IsUnknown()) {
			lines = append(lines, unknownPaths(input)...)
		}
	}
	for _, node := range in.Get("nodes").Entries() {
		var fields []string
		for field, input := range node.Entries() {
			if input.HasUnknown() {
				fields = append(fields, field)
			}
		}
		if lack := cmp.Or(health.List(fields), "all"); node.HasUnknown() {
			if nodes[lack] = append(nodes[lack], node); len(nodes[lack]) == 1 {
				lacks = append(lacks, lack)
			}
		}
	}
	for _, lack := range lacks {
		if alike := nodes[lack]; len(alike) > 1 {
			lines = append(lines, lack+" of "+health.Count(len(alike), "node"))
		} else if paths := unknownPaths(alike[0]); len(paths) == 1 {
			lines = append(lines, paths[0])
		} else {
			lines = append(lines, lack+" of "+alike[0].Path())
		}
	}
	if len(lines) == 1 {
		return " " + lines[0]
	}
	const most = 12
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return "\n      " + strings.Join(lines, "\n      ")
}

// unknownPaths lists the unknown parts of an input.
func unknownPaths(in inferx.Input) []string {
	if in.IsUnknown() {
		return []string{in.Path()}
	}
	var paths []string
	for _, entry := range in.Entries() {
		paths = append(paths, unknownPaths(entry)...)
	}
	for _, item := range in.Items() {
		paths = append(paths, unknownPaths(item)...)
	}
	return paths
}
