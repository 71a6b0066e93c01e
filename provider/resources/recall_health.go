package resources

import (
	"cmp"
	"context"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// look names a resource. The state's type tells a ClusterHealth from a ClusterNodes.
type look[S any] struct{ parentType, name string }

// noteLook is for a Read, which says itself what it finds. Pulumi asks for a Diff after it.
func noteLook[S any](ctx context.Context, req inferx.Request[S]) {
	configOf(ctx).handovers.looks.Store(look[S]{req.ParentType, req.Name}, true)
}

// recallHealth warns of bad health that an earlier command found, in a call that may not look.
func recallHealth[S any](ctx context.Context, env reconcile.Env, req inferx.Request[S], found HealthOutputs) {
	_, justSaid := configOf(ctx).handovers.looks.Load(look[S]{req.ParentType, req.Name})
	if justSaid || found.Status == "" || found.Status == string(health.True) {
		return
	}
	// Older state has no time and no remedy.
	when := cmp.Or(found.UnhealthyAt, "the last update or refresh")
	finding := "The cluster was not healthy at " + when + ": " + found.Summary + "\n" + strings.ReplaceAll(found.Remedy, ". ", ".\n")
	env.Report.Warn(strings.TrimSpace(finding) + "\nThis comes from state. `pulumi refresh` looks again.")
}
