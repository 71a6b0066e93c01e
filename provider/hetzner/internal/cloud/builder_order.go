package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// noServer is Hetzner's refusal to sell a server now, which is no fault of the image.
type noServer struct{ error }

func (e noServer) Unwrap() error { return e.error }

// candidate is a server on which a snapshot could be built.
type candidate struct {
	serverType *hcloud.ServerType
	location   *hcloud.Location
}

// candidates lists the best first. A snapshot serves every location, but fits only
// disks as large as the one that it came from, so a small disk counts for more than
// the very location. Hetzner's word that a type is sold out may be stale, so it is tried last.
func candidates(types []*hcloud.ServerType, locations []*hcloud.Location, least need, home *hcloud.Location) []candidate {
	var all []candidate
	for _, serverType := range types {
		for _, location := range locations {
			if sold, _ := soldIn(serverType, location.Name); sold && serverType.Architecture == least.Architecture && serverType.Disk <= least.Disk {
				all = append(all, candidate{serverType, location})
			}
		}
	}
	first := map[bool]int{true: 0, false: 1}
	rank := func(c candidate) []int {
		inStock := slices.ContainsFunc(c.serverType.Locations, func(at hcloud.ServerTypeLocation) bool { return at.Location.Name == c.location.Name && at.Available })
		return []int{first[inStock], first[c.location.NetworkZone == home.NetworkZone], c.serverType.Disk, first[c.location.Name == home.Name], int(c.serverType.Memory)}
	}
	slices.SortStableFunc(all, func(a, b candidate) int {
		return cmp.Or(slices.Compare(rank(a), rank(b)), cmp.Compare(a.serverType.ID, b.serverType.ID))
	})
	return all
}

// order creates the temporary server, stopped.
func (b builder) order(ctx context.Context, keys []*hcloud.SSHKey) (*hcloud.Server, error) {
	types, err := b.allServerTypes(ctx)
	if err != nil {
		return nil, err
	}
	locations, err := b.allLocations(ctx)
	if err != nil {
		return nil, err
	}
	home, err := b.location(ctx, b.need.location)
	if err != nil {
		return nil, err
	}
	// The system on its disk never boots, so any will do.
	systems, err := b.api.Image.AllWithOpts(ctx, hcloud.ImageListOpts{
		ListOpts: labelled(""), Type: []hcloud.ImageType{hcloud.ImageTypeSystem}, Architecture: []hcloud.Architecture{b.need.Architecture},
	})
	if err != nil {
		return nil, err
	}
	choices := candidates(types, locations, b.need, home)
	if len(choices) == 0 || len(systems) == 0 {
		return nil, noServer{fmt.Errorf("no location offers a server as small as a %s to build it on; change that serverType, or give snapshotId", b.need.Name)}
	}
	var refusal error
	for _, choice := range choices {
		server, err := b.createServer(ctx, hcloud.ServerCreateOpts{
			Name: b.ref.Name, Labels: b.ref.labels(), ServerType: choice.serverType, Location: &hcloud.Location{Name: choice.location.Name},
			Image: systems[0], SSHKeys: keys, StartAfterCreate: new(false),
		})
		if is(err, hcloud.ErrorCodeResourceLimitExceeded) {
			return nil, noServer{err}
		}
		if !noCapacity(err) {
			return server, err
		}
		if refusal == nil {
			refusal = err
		}
		if err := discard(ctx, b.servers(), b.ref); err != nil {
			return nil, err
		}
	}
	return nil, noServer{fmt.Errorf("no location has a server as small as a %s: %w", b.need.Name, refusal)}
}
