package hetzner

import (
	"context"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// session is what all calls of one configured provider share.
type session struct {
	// client spares Hetzner's rate limit by sharing its polls and its catalog.
	client *cloud.Client
	seen   *seen
}

// sessions has them by the provider's *resources.HcloudProject.
var sessions sync.Map

func sessionOf(ctx context.Context) session {
	project := resources.Hcloud(ctx)
	found, ok := sessions.Load(project)
	if !ok {
		found, _ = sessions.LoadOrStore(project, session{cloud.New(resources.Env(ctx).Dial, project.Token, project.Endpoint), newSeen()})
	}
	return found.(session)
}

func clientOf(ctx context.Context) *cloud.Client { return sessionOf(ctx).client }
