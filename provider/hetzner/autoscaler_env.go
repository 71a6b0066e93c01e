package hetzner

import (
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// ownVariables decide which servers the autoscaler makes and where, so that the provider
// could no longer find or judge them. Each has the input that sets it.
var ownVariables = map[string]string{
	"HCLOUD_TOKEN": "clusterToken", "HCLOUD_NETWORK": "network", "HCLOUD_CLUSTER_CONFIG": "workerPools", "HCLOUD_CLUSTER_CONFIG_FILE": "workerPools",
}

func readAutoscalerEnv(settings inferx.Input) map[string]string {
	env := map[string]string{}
	for name, value := range settings.Get("env").Entries() {
		text, known := value.Text()
		switch minutes, _ := strconv.Atoi(text); {
		case ownVariables[name] != "":
			value.Failf("the provider sets it; use %s instead", ownVariables[name])
		case len(validation.IsEnvVarName(name)) > 0:
			value.Failf("this cannot name an environment variable; use letters, digits and '_'")
		case name == controllers.CreationTimeout && known && minutes < 1:
			value.Failf("the autoscaler cannot use %s; give a whole number of minutes, such as 20", value.Quoted())
		}
		env[name] = text
	}
	return env
}
