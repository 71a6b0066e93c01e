package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

const imageLabel = cluster.AnnotationPrefix + "image"

// Image is a Talos release, of which there is one snapshot for each architecture.
type Image struct {
	// Description is what the console shows.
	Description string
	// Offers are the servers that must be able to boot it.
	Offers []Offer
	// URL locates the compressed disk image for amd64 or arm64.
	URL func(arch string) (string, error)
	// Download opens such a URL from here, for a rescue system that cannot.
	Download func(ctx context.Context, url string) (io.ReadCloser, error)
	// Private is set if only Download can, since the factory takes a password.
	Private bool
	// CanWait, if set, reports whether nothing will boot the image in this update.
	CanWait func(ctx context.Context) bool
}

// ErrPostponed says that work is left for the next update, and that this one can go on.
var ErrPostponed = errors.New("it is left for the next update")

// Selector finds the snapshots of the image that ref names.
func Selector(ref Ref) string { return ownedBy(ref.Owner) + "," + imageLabel + "=" + ref.Name }

func (c *Client) snapshots() kind[hcloud.Image] {
	api := &c.api.Image
	return kind[hcloud.Image]{
		noun:   "snapshot",
		object: func(i *hcloud.Image) object { return object{i.ID, i.Description, i.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.Image, error) {
			return api.AllWithOpts(ctx, hcloud.ImageListOpts{ListOpts: options, Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}})
		},
		relabel: func(ctx context.Context, i *hcloud.Image, labels map[string]string) error {
			return errorOf(api.Update(ctx, i, hcloud.ImageUpdateOpts{Labels: labels}))
		},
		remove: func(ctx context.Context, i *hcloud.Image) error { return outcomeOf(api.Delete(ctx, i)) },
	}
}

// findImage takes a snapshot's ID or a label selector, as the autoscaler does.
func (c *Client) findImage(ctx context.Context, source string, arch hcloud.Architecture) (*hcloud.Image, error) {
	if id, err := strconv.ParseInt(source, 10, 64); err == nil {
		return &hcloud.Image{ID: id}, nil
	}
	image, err := c.snapshotFor(ctx, source, arch)
	if err == nil && image == nil {
		err = errors.New("the cluster's Talos snapshot has been deleted, or could not be built; run `pulumi up --refresh` to build it")
	}
	return image, err
}

func (c *Client) snapshotFor(ctx context.Context, selector string, arch hcloud.Architecture) (*hcloud.Image, error) {
	all, err := c.snapshots().list(ctx, labelled(selector))
	if i := slices.IndexFunc(all, func(image *hcloud.Image) bool { return image.Architecture == arch }); i >= 0 {
		return all[i], nil
	}
	return nil, err
}

// need is the smallest server of an architecture that must boot an image.
type need struct {
	*hcloud.ServerType
	location string
}

// needsOf passes over the types that Hetzner has dropped: their servers exist already.
func (c *Client) needsOf(ctx context.Context, offers []Offer) (map[hcloud.Architecture]need, error) {
	types, err := c.allServerTypes(ctx)
	needs := map[hcloud.Architecture]need{}
	for _, offer := range offers {
		for _, serverType := range types {
			if least, ok := needs[serverType.Architecture]; serverType.Name == offer.ServerType && (!ok || serverType.Disk < least.Disk) {
				needs[serverType.Architecture] = need{serverType, offer.Location}
			}
		}
	}
	return needs, err
}

// CheckSnapshot reports whether a snapshot of the user's suits all the offers.
func (c *Client) CheckSnapshot(ctx context.Context, id int64, offers []Offer) error {
	image, _, err := c.api.Image.GetByID(ctx, id)
	if err != nil {
		return explain("read the snapshot", err)
	}
	if image == nil {
		return fmt.Errorf("snapshotId: the project has no snapshot %d; give the ID of a Talos snapshot, or leave it out to have one built", id)
	}
	needs, err := c.needsOf(ctx, offers)
	for arch, least := range needs {
		if arch != image.Architecture {
			return fmt.Errorf("snapshotId: the snapshot is for %s, and a %s is %s; use server types of one architecture, or leave snapshotId out", image.Architecture, least.Name, arch)
		}
		if float32(least.Disk) < image.DiskSize {
			return fmt.Errorf("snapshotId: the snapshot needs a disk of %.0f GB, and a %s has %d; take the snapshot from a smaller server", image.DiskSize, least.Name, least.Disk)
		}
	}
	return err
}

// EnsureImage builds the snapshots that are missing. It fails with ErrPostponed if
// its only fault is that there was no server to build one that can wait.
func (c *Client) EnsureImage(ctx context.Context, ref Ref, image Image, report Reporter) error {
	needs, err := c.needsOf(ctx, image.Offers)
	if err != nil {
		return err
	}
	outcomes := make(chan error)
	for arch, least := range needs {
		b := builder{Client: c, image: image, snapshot: ref, need: least, report: report}
		b.ref = Ref{Name: ref.Name + "-" + string(arch), Owner: ref.Owner, Token: ref.Token}
		go func() { outcomes <- safely.Call(func() error { return b.run(ctx) }) }()
	}
	var postponed error
	for range needs {
		if outcome := <-outcomes; errors.Is(outcome, ErrPostponed) {
			postponed = outcome
		} else {
			err = errors.Join(err, outcome)
		}
	}
	return cmp.Or(err, postponed)
}

// ReadImage reports whether every snapshot that the offers need still exists.
func (c *Client) ReadImage(ctx context.Context, ref Ref, offers []Offer) (bool, error) {
	needs, err := c.needsOf(ctx, offers)
	for arch := range needs {
		if image, err := c.snapshotFor(ctx, Selector(ref), arch); err != nil || image == nil {
			return false, explain("list the cluster's snapshots", err)
		}
	}
	return true, err
}

// DeleteImage deletes an image's snapshots.
func (c *Client) DeleteImage(ctx context.Context, ref Ref) error {
	all, err := c.snapshots().list(ctx, labelled(Selector(ref)))
	if err != nil {
		return explain("list the cluster's snapshots", err)
	}
	return c.snapshots().removeAll(ctx, slices.DeleteFunc(all, func(image *hcloud.Image) bool { return !ref.marks(image.Labels) }))
}
