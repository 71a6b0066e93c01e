package hetzner_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
)

func TestABadAutoscalerVariableIsRefused(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	for variable, says := range map[string]string{
		`HCLOUD_TOKEN: x`:                     "use clusterToken instead",
		`HCLOUD_NETWORK: x`:                   "use network instead",
		`HCLOUD_CLUSTER_CONFIG: x`:            "use workerPools instead",
		`HCLOUD_SERVER_CREATION_TIMEOUT: 20m`: "give a whole number of minutes",
		`"A B": x`:                            "this cannot name an environment variable",
	} {
		require.ErrorContains(t, newEngine(t, cloud).up(`autoscaler: {env: {`+variable+`}}`), says)
	}
	require.Zero(t, cloud.RequestCount())
}

func TestANewServerHasFifteenMinutesToStartUnlessEnvSaysOtherwise(t *testing.T) {
	t.Parallel()
	for minutes, env := range map[string]map[string]string{"15": nil, "20": {"HCLOUD_SERVER_CREATION_TIMEOUT": "20"}} {
		objects, err := controllers.Autoscaler{Access: controllers.Access{Token: "token"}, Env: env}.Objects()
		require.NoError(t, err)
		require.Contains(t, fmt.Sprint(objects), "name:HCLOUD_SERVER_CREATION_TIMEOUT value:"+minutes+"]")
	}
}
