package cloud

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// memo keeps the first answer that is not an error.
type memo[T any] struct {
	mu    sync.Mutex
	value *T
}

func (m *memo[T]) get(fetch func() (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.value == nil {
		value, err := fetch()
		if err != nil {
			return value, err
		}
		m.value = &value
	}
	return *m.value, nil
}

// Offer is a server type in a location.
type Offer struct{ ServerType, Location string }

func (c *Client) allServerTypes(ctx context.Context) ([]*hcloud.ServerType, error) {
	return c.serverTypes.get(func() ([]*hcloud.ServerType, error) {
		types, err := c.api.ServerType.AllWithOpts(ctx, hcloud.ServerTypeListOpts{ListOpts: labelled("")})
		return types, explain("list the server types", err)
	})
}

func (c *Client) allLocations(ctx context.Context) ([]*hcloud.Location, error) {
	return c.locations.get(func() ([]*hcloud.Location, error) {
		locations, err := c.api.Location.AllWithOpts(ctx, hcloud.LocationListOpts{ListOpts: labelled("")})
		return locations, explain("list the locations", err)
	})
}

func (c *Client) location(ctx context.Context, name string) (*hcloud.Location, error) {
	locations, err := c.allLocations(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, location := range locations {
		if location.Name == name {
			return location, nil
		}
		names = append(names, location.Name)
	}
	return nil, fmt.Errorf("there is no location %q at Hetzner; use one of %s", name, strings.Join(names, ", "))
}

// soldIn reports whether new servers of a type can be ordered in a location.
func soldIn(serverType *hcloud.ServerType, location string) (sold bool, retired time.Time) {
	for _, offer := range serverType.Locations {
		if offer.Location.Name != location {
			continue
		}
		if offer.IsDeprecated() && time.Now().After(offer.UnavailableAfter()) {
			return false, offer.UnavailableAfter()
		}
		return true, time.Time{}
	}
	return false, time.Time{}
}

// serverType gives a type that can be ordered, or says which can.
func (c *Client) serverType(ctx context.Context, offer Offer) (*hcloud.ServerType, error) {
	types, err := c.allServerTypes(ctx)
	if err != nil {
		return nil, err
	}
	problem := fmt.Sprintf("there is no server type %q at Hetzner", offer.ServerType)
	var others []string
	for _, serverType := range types {
		sold, retired := soldIn(serverType, offer.Location)
		switch {
		case serverType.Name != offer.ServerType && sold:
			others = append(others, serverType.Name)
		case serverType.Name != offer.ServerType:
		case sold:
			return serverType, nil
		case retired.IsZero():
			problem = fmt.Sprintf("the server type %s is not offered in %s", offer.ServerType, offer.Location)
		default:
			problem = fmt.Sprintf("the server type %s was retired in %s on %s", offer.ServerType, offer.Location, retired.Format(time.DateOnly))
		}
	}
	slices.Sort(others)
	return nil, fmt.Errorf("%s; set serverType to one that %s has: %s", problem, offer.Location, strings.Join(others, ", "))
}

// CheckOffers reports each offer that cannot be ordered, or cannot share a
// network with the home location.
func (c *Client) CheckOffers(ctx context.Context, home string, offers []Offer) error {
	centre, err := c.location(ctx, home)
	if err != nil {
		return err
	}
	var errs []error
	for _, offer := range offers {
		location, err := c.location(ctx, offer.Location)
		if err == nil && location.NetworkZone != centre.NetworkZone {
			err = fmt.Errorf("%s is in the network zone %s and the cluster's location %s in %s, and a network spans one zone; keep every pool in %[4]s",
				location.Name, location.NetworkZone, home, centre.NetworkZone)
		}
		if err == nil {
			_, err = c.serverType(ctx, offer)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
