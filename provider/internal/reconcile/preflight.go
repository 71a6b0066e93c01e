package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/removed"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// preflight refuses a plan that takes the API servers to a minor version which
// would not serve objects that exist. It looks once, as soon as the API answers,
// and so before any step unless the update first has to repair the API.
func (r *run) preflight(ctx context.Context) {
	i := slices.IndexFunc(r.plan.Steps, raisesAPIServer)
	if i < 0 || r.preflightPassed || r.upgradeHasBegun() {
		return
	}
	step := r.plan.Steps[i]
	client, err := r.observer.Kube()
	var reasons, warnings []string
	if err == nil {
		reasons, warnings, err = checkAPIs(ctx, client, r.observer.APIServers(), step.Config)
		r.journal.warn(warnings...)
	}
	// An API server that is down cannot be asked, and its repair must not wait for it.
	due := slices.ContainsFunc(r.plan.Steps, func(step plan.Step) bool {
		return raisesAPIServer(step) && step.Ready() && step.Machine.StaticPods[cluster.APIServer].Ready
	})
	switch {
	case err != nil && (client != nil || due):
		r.plan.Steps, r.plan.Refusal = nil, &plan.Refusal{Transient: true, Reasons: []string{fmt.Sprintf(
			"kubernetesVersion: cannot look for objects of the APIs that %s has removed: %s. Bring the Kubernetes API back, then run `pulumi up` again.",
			r.goal.Spec.KubernetesVersion.Short(), explain(err))}}
	case len(reasons) > 0:
		r.plan.Steps, r.plan.Refusal = nil, &plan.Refusal{Reasons: reasons}
	default:
		r.preflightPassed = err == nil
	}
}

func raisesAPIServer(step plan.Step) bool {
	if !step.Rolls() || step.Config == nil || step.Machine.Config == nil {
		return false
	}
	from := step.Machine.Config.Components[cluster.APIServer]
	return !from.IsZero() && step.Config.Components[cluster.APIServer].Minor > from.Minor
}

// upgradeHasBegun reports whether an API server has the new version. To stop then
// would save nothing, and leave the versions mixed.
func (r *run) upgradeHasBegun() bool {
	for name := range r.goal.Spec.Nodes {
		if r.record.Nodes[name].Seen.Components[cluster.APIServer].Minor >= r.goal.Spec.KubernetesVersion.Minor {
			return true
		}
	}
	return false
}

// checkAPIs judges the step to the API server version of a config.
func checkAPIs(ctx context.Context, client *kube.Client, servers []*kube.Client, config *cluster.Config) (reasons, warnings []string, err error) {
	target := config.Components[cluster.APIServer]
	apis := removed.APIs(target)
	// The metric comes first, since the lists below may count in it.
	warnings = staleClients(ctx, servers, apis, target)
	stranded, err := strandedObjects(ctx, client, apis)
	if err != nil {
		return nil, warnings, err
	}
	if len(stranded) > 0 {
		reasons = append(reasons, section(fmt.Sprintf("kubernetesVersion: Kubernetes %s cannot read these objects, since it has removed the only API that serves them:", target.Short()), stranded)+
			"\nSave and delete them, and make them anew in a newer API after the upgrade. If this release has a newer one, turn that on and rewrite them instead.")
	}
	outdated, err := outdatedManifests(config, apis)
	if len(outdated) > 0 {
		reasons = append(reasons, section(fmt.Sprintf("kubernetesVersion: these objects of cluster.inlineManifests use an API that Kubernetes %s has removed:", target.Short()), outdated)+
			"\nGive them a newer apiVersion; the same update may change kubernetesVersion.")
	}
	return reasons, warnings, err
}

// strandedObjects lists the objects that only removed APIs serve. One that a newer
// version serves too is in no danger: FlowSchemas show under every version there is.
func strandedObjects(ctx context.Context, client *kube.Client, apis []removed.API) (stranded []string, err error) {
	const most = 10
	for _, api := range apis {
		versions, err := client.ServedVersions(ctx, api.GroupResource())
		if err != nil {
			return nil, err
		}
		survives := func(version string) bool {
			return !slices.Contains(apis, removed.API{GroupVersionResource: api.GroupResource().WithVersion(version), Kind: api.Kind})
		}
		if !slices.Contains(versions, api.Version) || slices.ContainsFunc(versions, survives) {
			continue
		}
		ids, err := client.Some(ctx, api.GroupVersionResource, most+1)
		if err != nil {
			return nil, err
		}
		for i, id := range ids {
			if i == most {
				stranded = append(stranded, "and more of "+api.String())
				break
			}
			stranded = append(stranded, fmt.Sprintf("%s (%s)", id, api.GroupVersion()))
		}
	}
	return stranded, nil
}

// outdatedManifests lists the inline objects that the sync at the upgrade's end could not apply.
func outdatedManifests(config *cluster.Config, apis []removed.API) (outdated []string, err error) {
	texts, err := render.InlineManifests(config)
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		// One that cannot be parsed is the sync's to report.
		objects, _ := manifest.Parse(texts[name])
		for _, object := range objects {
			if slices.ContainsFunc(apis, func(api removed.API) bool { return api.GroupVersion().WithKind(api.Kind) == object.GroupVersionKind() }) {
				outdated = append(outdated, fmt.Sprintf("%s (%s)", manifest.IDOf(object), object.GetAPIVersion()))
			}
		}
	}
	return outdated, err
}

// staleClients only warns: the metric does not say who asked, nor whether they still do.
func staleClients(ctx context.Context, servers []*kube.Client, apis []removed.API, target cluster.Version) (warnings []string) {
	var asked []string
	for _, server := range servers {
		requests, err := server.DeprecatedRequests(ctx)
		if err != nil {
			warnings = append(warnings, "An API server did not say which deprecated APIs its clients ask for: "+explain(err)+".")
		}
		for _, request := range requests {
			if request.RemovedIn == target.Short() || slices.ContainsFunc(apis, func(api removed.API) bool { return api.GroupVersionResource == request.GroupVersionResource }) {
				asked = append(asked, request.GroupVersion().String()+" "+request.Resource)
			}
		}
	}
	if slices.Sort(asked); len(asked) > 0 {
		warnings = append(warnings, section(fmt.Sprintf("Since the API servers last started, clients have asked for APIs that Kubernetes %s has removed:", target.Short()), slices.Compact(asked))+
			"\nUpgrade those clients. The audit log names them, under the annotation k8s.io/removed-release.")
	}
	return warnings
}
