package talos

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"fmt"
	"io"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Kubeconfig has a control plane issue an administrator's kubeconfig.
func (c *Client) Kubeconfig(ctx context.Context) ([]byte, error) {
	stream, err := c.machine.Kubeconfig(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	archive, err := client.ReadStream(stream)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	if _, err := files.Next(); err != nil {
		return nil, fmt.Errorf("unpack the kubeconfig: %w", err)
	}
	return io.ReadAll(io.LimitReader(files, 1<<20))
}
