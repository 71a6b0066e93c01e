package hetzner

import (
	"context"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// clients has one client for each configured provider, by its *resources.HcloudProject.
var clients sync.Map

// clientOf is the client of the configured project. All calls of a run get the
// same one, since sharing its polls and its catalog spares Hetzner's rate limit.
func clientOf(ctx context.Context) *cloud.Client {
	project := resources.Hcloud(ctx)
	client, ok := clients.Load(project)
	if !ok {
		client, _ = clients.LoadOrStore(project, cloud.New(resources.Env(ctx).Dial, project.Token, project.Endpoint))
	}
	return client.(*cloud.Client)
}
