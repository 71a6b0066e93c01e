package resources

import (
	"context"
	"errors"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/operation"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// Delete is the gate of a destroy. Every child that holds anything is deleted
// after this one, so an error here keeps them all.
func (clusterNodesResource) Delete(ctx context.Context, req nodesRequest) error {
	err := destroyNodes(ctx, req)
	if !errors.Is(err, reconcile.ErrRotatedSince) {
		return err
	}
	// The gate is passed. Intent was saved before the killed update began, so it has the new CA.
	inferx.Log(ctx).Info("A rotation of the Talos CA was cut short, so the machines are reset when the cluster's Intent is deleted.")
	configOf(ctx).handovers.destroys.Store(componentOf(req), req)
	return nil
}

// finishDestroy does the Delete of ClusterNodes again, with secrets that it lacked.
func finishDestroy(ctx context.Context, req nodesRequest, rotations pki.Rotations) error {
	saved, err := pki.ParseRotations(req.State.Rotations)
	if err != nil {
		return err
	}
	req.State.Rotations = saved.Then(rotations).Encode()
	return destroyNodes(ctx, req)
}

func destroyNodes(ctx context.Context, req nodesRequest) error {
	job, err := jobOf(ctx, req)
	if err != nil {
		return err
	}
	job.Spec.OnDestroy, job.Spec.DeletionProtection = cluster.OnDestroy(req.State.OnDestroy), req.State.DeletionProtection
	seen := configOf(ctx).operation
	if _, err := reconcile.Destroy(ctx, envOf(ctx), job, seen.Objection(componentOf(req), job.Spec.Nodes)); err != nil {
		return err
	}
	seen.DeleteNodes(componentOf(req))
	return nil
}

// LosesDependency notes what a targeted destroy has named. The component ties
// each of these inputs to one kind of resource.
func (clusterNodesResource) LosesDependency(ctx context.Context, req nodesRequest) {
	for name, target := range map[string]operation.Target{"owner": operation.Outside, "intentToken": operation.Part, "secretsYaml": operation.Secrets} {
		if req.Inputs.Get(name).IsUnknown() {
			configOf(ctx).operation.Target(componentOf(req), target)
		}
	}
}

// componentOf is the parent of a child that bears its parent's name.
func componentOf[S any](req inferx.Request[S]) operation.Component {
	return operation.Component{Type: req.ParentType, Name: req.Name}
}

// inCloud reports whether a child belongs to one of this provider's components
// that make their own machines. The URN says so even in the oldest state.
func inCloud[S any](req inferx.Request[S]) bool {
	types := strings.Split(req.ParentType, "$")
	parent := types[len(types)-1]
	return strings.HasPrefix(parent, "talos-native:") && !strings.HasSuffix(parent, ":"+clusterToken)
}
