package sim

import (
	"context"
	"errors"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// imageAPI is the service that Talos 1.13 added.
type imageAPI struct {
	machine.UnimplementedImageServiceServer
	*boot
}

func (a machineAPI) ImagePull(ctx context.Context, request *machine.ImagePullRequest) (*machine.ImagePullResponse, error) {
	err := a.pullForClient(ctx, inCRI(request.GetNamespace(), request.GetReference()), func(int64) {})
	return &machine.ImagePullResponse{Messages: []*machine.ImagePull{{}}}, err
}

func (a imageAPI) Pull(request *machine.ImageServicePullRequest, stream grpc.ServerStreamingServer[machine.ImageServicePullResponse]) error {
	image := storedImage{request.GetContainerd().GetDriver(), request.GetContainerd().GetNamespace(), request.GetImageRef()}
	err := a.pullForClient(stream.Context(), image, func(arrived int64) {
		_ = stream.Send(&machine.ImageServicePullResponse{Response: &machine.ImageServicePullResponse_PullProgress{
			PullProgress: &machine.ImageServicePullProgress{LayerId: "layer", Progress: &machine.ImageServicePullLayerProgress{
				Status: machine.ImageServicePullLayerProgress_DOWNLOADING, Offset: arrived, Total: imageSize,
			}},
		}})
	})
	if err != nil {
		return err
	}
	return stream.Send(&machine.ImageServicePullResponse{Response: &machine.ImageServicePullResponse_Name{Name: request.GetImageRef()}})
}

// pullForClient fails at once for a missing image. Talos 1.14 retries nothing else either.
func (b *boot) pullForClient(ctx context.Context, image storedImage, progress func(arrived int64)) (err error) {
	switch {
	case image.namespace == common.ContainerdNamespace_NS_UNKNOWN:
		return status.Errorf(codes.InvalidArgument, "invalid containerd namespace %s", image.namespace)
	case b.image.version.minor >= 14:
		err = b.pullOnce(ctx, image, progress)
	default:
		err = b.pull(ctx, image, 0, progress)
	}
	if errors.Is(err, errImageNotFound) {
		return status.Errorf(codes.NotFound, "error pulling image: %s", err)
	}
	return err
}
