package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// withoutArguments renders for a provider that does not check them.
type withoutArguments struct{ plan.Configs }

func (w withoutArguments) Render(rendering cluster.Rendering) (*cluster.Config, error) {
	config, err := w.Configs.Render(rendering)
	if err == nil {
		config.Arguments = nil
	}
	return config, err
}

func (w withoutArguments) RenderAll(renderings []cluster.Rendering) ([]*cluster.Config, []error) {
	return renderEach(w, renderings)
}

func TestAClusterThatRunsWithARemovedArgumentIsNotLocked(t *testing.T) {
	s := &story{t: t, stack: newStack(func(spec cluster.Spec) plan.Configs { return withoutArguments{realConfigs(spec)} })}
	s.do("set patches machine: {kubelet: {extraConfig: {featureGates: {AppArmor: true}}}}")
	s.do("given cp-1 w-1")
	s.configs = realConfigs
	for _, m := range s.machines {
		read, err := render.Inspect(m.config.Data)
		require.NoError(t, err)
		require.NotEmpty(t, read.Arguments)
		m.config.Arguments = read.Arguments
	}

	require.Equal(t, "nothing to do", s.do("preview"))
	s.do("declare w-2")
	s.do("set kubernetesVersion v1.36.3")
	require.Nil(t, s.preview().Refusal)
	require.Equal(t, converged, s.up(faults{}).end)
}

func TestARemovedGateOfASecretPatchIsNotNamed(t *testing.T) {
	s := &story{t: t, stack: newStack(realConfigs)}
	s.do("declare cp-1")
	s.spec.Patches = []cluster.Patch{{Path: "patches[0]", Secret: true, Text: `cluster: {scheduler: {extraArgs: {feature-gates: ["WatchList=true", "kube:AppArmor=true"]}}}`}}
	require.Equal(t, "refused: cluster.scheduler.extraArgs.feature-gates: Kubernetes 1.33 no longer has one feature gate that a secret patch names, "+
		"so kube-scheduler would not start on cp-1. Take it out of the patch that sets it; the same update may change kubernetesVersion.", s.do("preview"))
}
