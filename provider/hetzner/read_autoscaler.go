package hetzner

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// ownFlags are those that the provider relies on.
var ownFlags = []string{"cloud-provider", "nodes", "namespace", "status-config-map-name", "write-status-configmap"}

func readFlags(settings inferx.Input) autoscale.Flags {
	const timerFlag = "scale-down-unneeded-time"
	var flags autoscale.Flags
	timer := settings.Get("scaleDownUnneededTime")
	if length := inferx.Parse(timer, resources.ParseDuration); length != 0 {
		flags = append(flags, "--"+timerFlag+"="+length.String())
	}
	for _, item := range settings.Get("extraArgs").Items() {
		flag, known := item.Text()
		flag = strings.TrimSpace(flag)
		name, value, _ := strings.Cut(strings.TrimLeft(flag, "-"), "=")
		switch level, _ := strconv.Atoi(value); {
		case !known:
		case !strings.HasPrefix(flag, "-") || name == "" || strings.Contains(name, " "):
			item.Failf("%s is not an argument; write each as --name=value", item.Quoted())
		case slices.Contains(ownFlags, name):
			item.Failf("the provider sets --%s; remove it", name)
		case name == timerFlag && timer.IsSet():
			item.Failf("scaleDownUnneededTime sets it too; remove one of the two")
		case name == "v" && level >= 5:
			item.Failf("from level 5 the autoscaler logs the workers' config, with its secrets; give 4 or less")
		default:
			flags = append(flags, flag)
		}
	}
	return flags
}

func readAutoscalerImage(settings inferx.Input, kubernetes cluster.Version) string {
	return cmp.Or(strings.TrimSpace(settings.Get("image").TextOr("")), controllers.AutoscalerImage(kubernetes))
}

// planAutoscaler renders what each group's servers get. The job has no nodes, and
// its record gives the pins. A pool boots the snapshot, unless it is among the own.
func planAutoscaler(job reconcile.Job, credentials cluster.Credentials, pools []pool, prefix, snapshot string, own map[string]string) (controllers.Autoscaler, error) {
	spec, pins := job.Spec, job.Record.Pins
	plan := controllers.Autoscaler{
		Snapshot: snapshot, Templates: map[string]controllers.Template{},
		Goal: autoscale.Goal{Talos: spec.TalosVersion, Kubernetes: spec.KubernetesVersion},
	}
	spec.Installer = spec.Installer.Over(cluster.Installer{Platform: platform})
	var errs []error
	for _, p := range pools {
		for _, group := range p.Groups(prefix) {
			plan.Private = p.Private
			node := p.template
			node.TalosVersion = resources.ReadOwnTalosVersion(p.in, spec)
			node.InstallDisk, node.Labels = "/dev/sda", map[string]string{autoscale.GroupLabel: group.Name}
			maps.Copy(node.Labels, p.template.Labels)
			spec.Nodes = map[string]cluster.Node{p.Name: node}
			renderer, err := render.New(spec, job.Secrets)
			if err != nil {
				return plan, err
			}
			config, err := renderer.Render(cluster.Rendering{Node: p.Name, ClusterName: pins.ClusterName, Contract: pins.Contract, Endpoint: pins.Endpoint, Credentials: credentials})
			if err != nil {
				return plan, err
			}
			mark := cluster.Mark{Owner: job.Record.Owner, Pool: p.Name, Config: cluster.Digest(config.Hash, cmp.Or(own[p.Name], snapshot))}
			if plan.Templates[group.Name], err = controllers.NewTemplate(config, mark, own[p.Name]); err != nil {
				errs = append(errs, &render.Fault{Path: p.in.Path(), Message: err.Error()})
			}
			plan.Goal.Groups = append(plan.Goal.Groups, autoscale.Group{Group: group, Config: mark.Config, Talos: node.TalosVersion})
		}
	}
	return plan, errors.Join(errs...)
}
