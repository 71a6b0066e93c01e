package cloud

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

// builder makes one architecture's snapshot, on a server that lives only for that.
type builder struct {
	*Client
	image  Image
	need   need
	report Reporter
	// snapshot names the image, and ref the temporary server and its SSH key.
	snapshot, ref Ref
}

// run starts over after an interruption, unless the snapshot was already ordered.
func (b builder) run(ctx context.Context) error {
	failure := converge(ctx, "build the snapshot "+b.image.Description+" for "+string(b.need.Architecture), func() error {
		if built, err := b.awaitSnapshot(ctx); built || err != nil {
			return err
		}
		if err := b.clear(ctx); err != nil {
			return err
		}
		return b.build(ctx)
	})
	ctx, cancel := afterwards(ctx, 5*time.Minute)
	defer cancel()
	if err := b.clear(ctx); err != nil {
		return errors.Join(failure, fmt.Errorf("the temporary server may still bill, until the next `pulumi up` or `pulumi destroy`: %w", err))
	}
	if errors.As(failure, new(noServer)) && b.image.CanWait != nil && b.image.CanWait(ctx) {
		b.report.Warn("This update boots no server, and goes on without a snapshot that the next one will try again to build. It could not " + failure.Error() + ".")
		return ErrPostponed
	}
	return failure
}

// awaitSnapshot retakes a snapshot that exists or is being made.
func (b builder) awaitSnapshot(ctx context.Context) (built bool, err error) {
	var image *hcloud.Image
	err = until(ctx, actionPatience, func() (bool, error) {
		image, err = b.snapshotFor(ctx, Selector(b.snapshot), b.need.Architecture)
		return image == nil || image.Status != hcloud.ImageStatusCreating, err
	})
	switch {
	case err != nil || image == nil:
		return false, err
	case image.Status != hcloud.ImageStatusAvailable:
		return false, b.snapshots().remove(ctx, image)
	case b.snapshot.marks(image.Labels):
		return true, nil
	}
	return true, b.snapshots().relabel(ctx, image, merged(image.Labels, b.snapshot.labels()))
}

// clear removes the temporary server and key, of this run or of an earlier one.
func (b builder) clear(ctx context.Context) error {
	return errors.Join(discard(ctx, b.servers(), b.ref), discard(ctx, b.sshKeys(), b.ref))
}

func discard[T any](ctx context.Context, k kind[T], ref Ref) error {
	found, err := k.read(ctx, ref)
	if err == nil {
		return k.removeAll(ctx, []*T{found})
	}
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}

func (b builder) build(ctx context.Context) error {
	arch := map[hcloud.Architecture]string{hcloud.ArchitectureX86: "amd64", hcloud.ArchitectureARM: "arm64"}[b.need.Architecture]
	url, err := b.image.URL(arch)
	if err != nil {
		return err
	}
	signer, public, err := newKey()
	if err != nil {
		return err
	}
	key := b.ref
	if err := b.ensureKey(ctx, &key, public, nil, nil); err != nil {
		return err
	}
	keys := []*hcloud.SSHKey{{ID: key.ID}}

	b.report.Show(status.Of("1 of 3: start an image builder", "a temporary "+arch+" server in the rescue system"))
	server, err := b.order(ctx, keys)
	if err != nil {
		return err
	}
	rescue, _, err := b.api.Server.EnableRescue(ctx, server, hcloud.ServerEnableRescueOpts{Type: hcloud.ServerRescueTypeLinux64, SSHKeys: keys})
	if err := b.finish(ctx)(rescue.Action, nil, err); err != nil {
		return err
	}
	if err := b.finish(ctx)(b.api.Server.Poweron(ctx, server)); err != nil {
		return err
	}

	b.report.Show(status.Of("2 of 3: write the image", b.image.Description+" for "+arch))
	if err := b.writeDisk(ctx, server.PublicNet.IPv4.IP.String(), signer, url); err != nil {
		return err
	}
	if err := b.finish(ctx)(b.api.Server.Poweroff(ctx, server)); err != nil {
		return err
	}

	b.report.Show(status.Of("3 of 3: take the snapshot", arch))
	taken, _, err := b.api.Server.CreateImage(ctx, server, &hcloud.ServerCreateImageOpts{
		Type: hcloud.ImageTypeSnapshot, Description: &b.image.Description,
		Labels: merged(b.snapshot.labels(), map[string]string{imageLabel: b.snapshot.Name}),
	})
	return b.finish(ctx)(taken.Action, nil, err)
}
