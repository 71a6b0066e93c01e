package talos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// incurable matches the failures of a pull that no retry mends. They reach us only
// as containerd's text. A name that does not resolve, a timeout or a rate limit may pass.
var incurable = regexp.MustCompile(`: not found\b|\b401 Unauthorized|\b403 Forbidden|pull access denied|` +
	`certificate signed by unknown authority|failed to parse image reference|image verification failed|verification denied`)

// padding is what Talos and containerd wrap around the cause of a failed pull, and says nothing.
var padding = regexp.MustCompile(`^error pulling image: |1 error\(s\) occurred:\s*|failed to resolve reference "[^"]*": `)

// Pull fetches an image onto a machine that runs the given version, unless it is
// there already. It tells report, from several goroutines, how the pull is going.
// Neither that text nor the error is redacted.
func (c *Client) Pull(ctx context.Context, running cluster.Version, image cluster.NodeImage, report func(string)) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Up to 1.13 Talos retries all but a missing image for 20 minutes within the
	// call, and says why only on its console.
	following.Go(func() {
		c.followConsole(ctx, &machine.DmesgRequest{Follow: true, Tail: true}, func(line string) {
			if text, ok := pullError(line); ok && strings.Contains(text, image.Reference) {
				if report(text); incurable.MatchString(text) {
					stop(&RejectedError{Reason: text})
				}
			}
		})
	})

	err := c.pull(ctx, running, image, report)
	switch cause := context.Cause(ctx); {
	case err == nil:
		return nil
	case errors.As(cause, new(*RejectedError)):
		return cause
	case status.Code(err) == codes.NotFound, incurable.MatchString(Explain(err)):
		return &RejectedError{Reason: padding.ReplaceAllString(status.Convert(err).Message(), "")}
	}
	return verdict(err)
}

func (c *Client) pull(ctx context.Context, running cluster.Version, image cluster.NodeImage, report func(string)) error {
	namespace := common.ContainerdNamespace_NS_SYSTEM
	if image.ForPod {
		namespace = common.ContainerdNamespace_NS_CRI
	}
	if !cluster.HasLifecycleAPI(running) {
		//nolint:staticcheck // Talos 1.12 has no other.
		_, err := c.machine.ImagePull(ctx, &machine.ImagePullRequest{Namespace: namespace, Reference: image.Reference})
		return err
	}
	stream, err := machine.NewImageServiceClient(c.route).Pull(ctx, &machine.ImageServicePullRequest{
		Containerd: &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: namespace}, ImageRef: image.Reference,
	})
	for seen := (layers{}); err == nil; {
		var reply *machine.ImageServicePullResponse
		reply, err = stream.Recv()
		// Only the image's name proves the pull, as a cancelled stream can end as if all were well.
		if reply.GetName() != "" {
			return nil
		}
		if progress := reply.GetPullProgress(); progress != nil {
			report(seen.update(progress))
		}
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the pull was cut short")
	}
	return err
}

// layers holds the bytes that each layer of an image has, and those that have arrived.
type layers map[string]struct{ size, arrived int64 }

// update words the progress of the whole image.
func (l layers) update(event *machine.ImageServicePullProgress) string {
	layer, progress := l[event.GetLayerId()], event.GetProgress()
	if layer.arrived = layer.size; progress.GetStatus() == machine.ImageServicePullLayerProgress_DOWNLOADING {
		layer.size, layer.arrived = progress.GetTotal(), progress.GetOffset()
	}
	l[event.GetLayerId()] = layer

	var size, arrived int64
	for _, layer := range l {
		size, arrived = size+layer.size, arrived+layer.arrived
	}
	if arrived >= size {
		return "extracting"
	}
	return fmt.Sprintf("%d%% of %d MiB", 100*arrived/size, size>>20)
}
