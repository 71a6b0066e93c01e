package controllers

import (
	"context"
	"maps"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
)

// CloudControllerManager ties Nodes to servers, and Services to load balancers.
type CloudControllerManager struct {
	Access
	Kubernetes cluster.Version
	Location   string
	PodSubnets []string
	// Env goes over the defaults.
	Env map[string]string
}

func (CloudControllerManager) deployment() string { return "hcloud-cloud-controller-manager" }

func (m CloudControllerManager) image() string {
	const repository = "docker.io/hetznercloud/hcloud-cloud-controller-manager"
	if m.Kubernetes.Minor < 33 {
		// Releases before this one panic on today's API, which has no datacenters.
		return repository + ":v1.30.1"
	}
	return repository + ":v1.35.0"
}

// Objects are what it consists of.
func (m CloudControllerManager) Objects() ([]map[string]any, error) {
	const routes = "HCLOUD_NETWORK_ROUTES_ENABLED"
	// The firewall would stop a load balancer at a server's public address.
	env := m.environment(map[string]string{routes: "false", "HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": "true"})
	if m.Env["HCLOUD_LOAD_BALANCERS_NETWORK_ZONE"] == "" {
		env["HCLOUD_LOAD_BALANCERS_LOCATION"] = m.Location
	}
	maps.Copy(env, m.Env)
	args := []string{"--cloud-provider=hcloud", "--allow-untagged-cloud", "--leader-elect=false", "--webhook-secure-port=0"}
	if routed, _ := strconv.ParseBool(env[routes]); routed {
		args = append(args, "--allocate-node-cidrs=true", "--cluster-cidr="+strings.Join(m.PodSubnets, ","))
	}
	return manifest{Access: m.Access, Image: m.image(), Args: args, Env: env}.objects("cloud-controller-manager.yaml")
}

// obsolete is the binding to cluster-admin that earlier releases made. A binding's
// role cannot change, so the present one has another name.
func (CloudControllerManager) obsolete() []map[string]any {
	return []map[string]any{own("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "system:hcloud-cloud-controller-manager").Object}
}

// problem looks for the taint that only it removes. No health level does:
// CoreDNS tolerates the taint, and the user's pods do not.
func (CloudControllerManager) problem(ctx context.Context, client *kube.Client) (string, error) {
	names, err := client.Tainted(ctx, uninitializedTaint)
	if len(names) == 0 {
		return "", err
	}
	return "it has not initialized " + health.List(names) + "; check its log, and that clusterToken is of the same project", nil
}
