package talos

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

// hardware uses only resources that Talos 1.12 also serves in maintenance
// mode, where it has no Version call.
func (c *Client) hardware(ctx context.Context) (cluster.Hardware, error) {
	var seen cluster.Hardware
	group, ctx := safely.WithContext(ctx)
	group.Go(func() error {
		return get(ctx, c, "version", func(r *runtime.Version) {
			// A development build has no release number, and stays unknown.
			seen.Talos, _ = cluster.ParseVersion(r.TypedSpec().Version)
		})
	})
	if c.healthOnly {
		err := group.Wait()
		return seen, err
	}
	group.Go(func() error {
		return get(ctx, c, runtime.PlatformMetadataID, func(r *runtime.PlatformMetadata) { seen.Installer.Platform = r.TypedSpec().Platform })
	})
	group.Go(func() error {
		return get(ctx, c, runtime.SecurityStateID, func(r *runtime.SecurityState) { seen.Installer.SecureBoot = new(r.TypedSpec().SecureBoot) })
	})
	group.Go(func() (err error) { seen.Installer.Schematic, err = c.schematic(ctx); return err })
	group.Go(func() error {
		return each(ctx, c, func(r *network.LinkStatus) {
			seen.Links = append(seen.Links, link(r))
			for _, raw := range [][]byte{r.TypedSpec().PermanentAddr, r.TypedSpec().HardwareAddr} {
				if mac := net.HardwareAddr(raw).String(); r.TypedSpec().Physical() && mac != "" && !slices.Contains(seen.MACs, mac) {
					seen.MACs = append(seen.MACs, mac)
				}
			}
		})
	})
	group.Go(func() error {
		return each(ctx, c, func(r *block.Disk) { seen.Disks = append(seen.Disks, disk(r)) })
	})
	group.Go(func() error {
		return get(ctx, c, block.SystemDiskID, func(r *block.SystemDisk) { seen.SystemDisk = r.TypedSpec().DevPath })
	})
	if c.server.presence != cluster.Blank {
		group.Go(func() (err error) { seen.Partitions, err = c.partitions(ctx); return err })
	}
	err := group.Wait()
	return seen, err
}

func (c *Client) schematic(ctx context.Context) (string, error) {
	var id string
	extensions := 0
	err := each(ctx, c, func(r *runtime.ExtensionStatus) {
		extensions++
		if info := r.TypedSpec().Metadata; info.Name == "schematic" {
			id = info.Version
		}
	})
	if extensions == 0 {
		id = cluster.PlainSchematic
	}
	return id, err
}

func disk(r *block.Disk) cluster.Disk {
	spec := r.TypedSpec()
	virtual := len(spec.SecondaryDisks) > 0 || strings.HasPrefix(spec.DevPath, "/dev/loop") || strings.HasPrefix(spec.DevPath, "/dev/zram")
	return cluster.Disk{
		Path:        spec.DevPath,
		Links:       spec.Symlinks,
		Summary:     strings.Join(strings.Fields(spec.PrettySize+" "+spec.Transport+" "+spec.Model), " "),
		Installable: !spec.Readonly && !spec.CDROM && !virtual && spec.Transport != "usb" && spec.Size > 0,
		Status:      asProto(r, &cluster.DiskStatus{}),
	}
}
