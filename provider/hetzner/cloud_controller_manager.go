package hetzner

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

const managerToken = "hetzner:CloudControllerManager"

func cloudControllerManager() infer.InferredResource {
	return inferx.Resource[ManagerArgs, ManagerState](inferx.Meta{
		Token:       managerToken,
		Description: child + "Puts Hetzner's cloud controller manager and volume driver into the cluster, and waits until they serve every node.",
	}, managerResource{})
}

// CloudControllerManagerSettings shape Hetzner's cloud controller manager.
type CloudControllerManagerSettings struct {
	Enabled *bool             `pulumi:"enabled,optional"`
	Env     map[string]string `pulumi:"env,optional"`
}

// Annotate describes the settings.
func (s *CloudControllerManagerSettings) Annotate(a infer.Annotator) {
	a.Describe(&s, "Hetzner's cloud controller manager, which ties Nodes to servers and makes a load balancer for each Service of that type.")
	a.Describe(&s.Enabled, "Whether to run it. Autoscaled pools need it, or one of your own. Defaults to true. "+
		"Changing it deploys or removes it. Either way a new node waits for a manager, unless this is false and a patch turns `cluster.externalCloudProvider` off.")
	a.Describe(&s.Env, "Its environment variables, over the provider's: routes off, and load balancers in the cluster's location with private targets. "+
		"Defaults to none. Changing them restarts it.")
}

// managerIsEnabled takes an unknown for the default.
func managerIsEnabled(settings inferx.Input) bool {
	enabled, known := settings.Get("enabled").Bool()
	return enabled || !known
}

func readManagerEnv(settings inferx.Input) map[string]string {
	env := map[string]string{}
	for name, value := range settings.Get("env").Entries() {
		switch {
		case !managerIsEnabled(settings):
			value.Failf("the cloud controller manager is not enabled; remove env, or enabled")
		case name == "HCLOUD_TOKEN" || name == "HCLOUD_NETWORK":
			value.Failf("the provider sets it; use clusterToken or network instead")
		case len(validation.IsEnvVarName(name)) > 0:
			value.Failf("this cannot name an environment variable; use letters, digits and '_'")
		}
		env[name] = value.TextOr("")
	}
	return env
}

// ManagerArgs are the inputs of CloudControllerManager.
type ManagerArgs struct {
	Deploying
	SecretsYAML        string                          `pulumi:"secretsYaml" provider:"secret"`
	KubeconfigEndpoint string                          `pulumi:"kubeconfigEndpoint"`
	KubernetesVersion  string                          `pulumi:"kubernetesVersion"`
	PodSubnets         []string                        `pulumi:"podSubnets"`
	Revision           *int                            `pulumi:"revision,optional"`
	Settings           *CloudControllerManagerSettings `pulumi:"cloudControllerManager,optional"`
	CSI                *CSISettings                    `pulumi:"csi,optional"`
	Prefix             *string                         `pulumi:"prefix,optional"`
}

// Annotate describes the inputs.
func (m *ManagerArgs) Annotate(a infer.Annotator) {
	a.Describe(&m.SecretsYAML, handed("The cluster's secrets", "changes nothing in the cluster"))
	a.Describe(&m.KubeconfigEndpoint, handed("Where to reach the Kubernetes API", "changes nothing in the cluster"))
	a.Describe(&m.KubernetesVersion, handed("The Kubernetes release", "may change the controller's release"))
	a.Describe(&m.PodSubnets, handed("The cluster's pod subnets", "restarts the controller if it manages routes"))
	a.Describe(&m.Revision, "The cluster's `revision`. Defaults to none. Changing it waits for new nodes to be initialized.")
	a.Describe(&m.Settings, describeManager)
	a.Describe(&m.CSI, describeCSI)
	a.Describe(&m.Prefix, "The cluster's name in the cloud, which labels its volumes. Defaults to none. Changing it restarts the volume driver.")
}

// ManagerState are the outputs of CloudControllerManager.
type ManagerState struct {
	Deployed
	DriverApplied     string `pulumi:"driverApplied,optional" provider:"secret"`
	DriverCredentials string `pulumi:"driverCredentials,optional" provider:"secret"`
}

// Annotate describes the outputs.
func (m *ManagerState) Annotate(a infer.Annotator) {
	a.Describe(&m.DriverApplied, "A hash of the volume driver's objects, or empty if it is not deployed.")
	a.Describe(&m.DriverCredentials, "A hash of the token that the volume driver has.")
}

func (m ManagerState) driver() Deployed {
	return Deployed{Applied: m.DriverApplied, Credentials: m.DriverCredentials, Settled: m.Settled, Pending: m.Pending}
}

type (
	managerRequest  = inferx.Request[ManagerState]
	managerResponse = inferx.Response[ManagerState]
	managerResource struct{ inferx.StateOnly[ManagerState] }
)

func readManager(ctx context.Context, in inferx.Input) (deployment, *controllers.Cluster) {
	job, settings := resources.ReadSettings(ctx, in), in.Get("cloudControllerManager")
	return readDeployment(ctx, in, managerIsEnabled(settings), func(access controllers.Access) controllers.Controller {
		return controllers.CloudControllerManager{
			Access: access, Kubernetes: job.Spec.KubernetesVersion, Location: in.Get("location").TextOr(""),
			PodSubnets: readTexts(in.Get("podSubnets")), Env: readManagerEnv(settings),
		}
	}), clusterOf(ctx, in, job)
}

func (managerResource) Check(context.Context, inferx.Input) {}

func (managerResource) Diff(ctx context.Context, req managerRequest) bool {
	manager, _ := readManager(ctx, req.Inputs)
	driver := readVolumeDriver(ctx, req.Inputs)
	return manager.differs(req.State.Deployed) || driver.differs(req.State.driver()) ||
		(manager.wanted || driver.wanted) && req.Inputs.Get("revision").TextOr("") != req.OldInputs.Get("revision").TextOr("")
}

func (r managerResource) Create(ctx context.Context, req managerRequest) (managerResponse, error) {
	return r.Update(ctx, req)
}

func (managerResource) Update(ctx context.Context, req managerRequest) (response managerResponse, err error) {
	if req.Preview {
		return response, nil
	}
	manager, kubernetes := readManager(ctx, req.Inputs)
	defer kubernetes.Close()
	if !manager.untouched(req.State.Deployed) {
		err = manager.apply(ctx, kubernetes)
	}
	driver := readVolumeDriver(ctx, req.Inputs)
	if err == nil && !driver.untouched(req.State.driver()) {
		err = driver.apply(ctx, kubernetes)
	}
	deployed := driver.outcome()
	response.State = ManagerState{Deployed: manager.outcome(), DriverApplied: deployed.Applied, DriverCredentials: deployed.Credentials}
	response.State.Pending = err != nil
	return response, inferx.Partial(err)
}

func (managerResource) Read(ctx context.Context, req managerRequest) (managerResponse, error) {
	manager, kubernetes := readManager(ctx, req.Inputs)
	defer kubernetes.Close()
	if manager.wanted && manager.refresh(ctx, kubernetes, "The cloud controller manager") {
		req.State.Pending = true
	}
	if driver := readVolumeDriver(ctx, req.Inputs); driver.wanted && driver.refresh(ctx, kubernetes, "The volume driver") {
		req.State.Pending = true
	}
	return managerResponse{State: req.State}, nil
}
