package hetzner

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/internal/rescue"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/factory"
)

const (
	imageSystem   = "system"
	imageSnapshot = "snapshot"
	imageBackup   = "backup"
)

type image struct {
	base

	kind, arch, description string
	diskSize                int
	creating                bool
	source                  *schema.ImageCreatedFrom
	talos                   *rescue.Image
}

func (i *image) status() string {
	if i.creating {
		return "creating"
	}
	return "available"
}

func (i *image) view(*Cloud) any {
	shown := schema.Image{
		ID: i.id, Type: i.kind, Status: i.status(), Description: i.description, Labels: i.labels, Created: &i.created,
		Architecture: i.arch, DiskSize: float32(i.diskSize), CreatedFrom: i.source, OSFlavor: "unknown",
		Protection: schema.ImageProtection{Delete: i.protected},
	}
	switch i.kind {
	case imageSystem:
		flavor, version, _ := strings.Cut(i.name, "-")
		shown.Name, shown.OSFlavor, shown.OSVersion = &i.name, flavor, &version
	case imageBackup:
		shown.BoundTo = &i.source.ID
	}
	return shown
}

func (c *Cloud) addSystemImages() {
	for _, name := range []string{"debian-12", "debian-13", "ubuntu-22.04", "ubuntu-24.04"} {
		for _, arch := range []string{x86, arm} {
			c.images.add(&image{base: c.newBase(name, map[string]string{}), kind: imageSystem, arch: arch, description: name, diskSize: 5})
		}
	}
}

// Snapshot describes a snapshot of Talos.
type Snapshot struct {
	// TalosVersion defaults to sim.DefaultTalosVersion.
	TalosVersion string
	// Schematic defaults to the one with no customisation.
	Schematic string
	// Arch is "amd64", the default, or "arm64".
	Arch        string
	Description string
	Labels      map[string]string
}

// AddSnapshot puts a ready snapshot into the project, and returns its ID.
func (c *Cloud) AddSnapshot(snapshot Snapshot) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()

	i := &image{
		base: c.newBase("", map[string]string{}), kind: imageSnapshot, arch: x86, description: snapshot.Description, diskSize: 40,
		talos: &rescue.Image{
			Version: cmp.Or(snapshot.TalosVersion, sim.DefaultTalosVersion), Schematic: cmp.Or(snapshot.Schematic, factory.VanillaID),
			Platform: "hcloud", Arch: cmp.Or(snapshot.Arch, goArch[x86]),
		},
	}
	if snapshot.Arch == goArch[arm] {
		i.arch = arm
	}
	maps.Copy(i.labels, snapshot.Labels)
	c.images.add(i)
	return i.id
}

// SnapshotContent says what an image's disk holds. It is false for anything but
// a whole image of Talos for Hetzner.
func (c *Cloud) SnapshotContent(id int64) (Snapshot, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()

	i, err := c.images.get(id)
	if err != nil || i.talos == nil || i.talos.Platform != "hcloud" {
		return Snapshot{}, false
	}
	return Snapshot{
		TalosVersion: i.talos.Version, Schematic: i.talos.Schematic, Arch: i.talos.Arch,
		Description: i.description, Labels: maps.Clone(i.labels),
	}, true
}

func (c *Cloud) routeImages() {
	c.images.route(c, "image", func(r *call, i *image) bool {
		var boundTo string
		if i.kind == imageBackup {
			boundTo = fmt.Sprint(i.source.ID)
		}
		return r.asksFor("type", i.kind) && r.asksFor("status", i.status()) && r.asksFor("architecture", i.arch) && r.asksFor("bound_to", boundTo)
	})
	c.images.routeProtection(c)

	c.images.routeUpdate(c, func(i *image, change edit) error {
		if i.kind == imageSystem {
			return failure(Forbidden, "system images cannot be changed")
		}
		if or(change.Type, imageSnapshot) != imageSnapshot {
			return invalid("type", "must be snapshot")
		}
		i.kind, i.description = or(change.Type, i.kind), or(change.Description, i.description)
		return nil
	})
	c.images.routeDelete(c, func(i *image) (reply, error) {
		if i.kind == imageSystem {
			return nil, failure(Forbidden, "system images cannot be deleted")
		}
		c.images.remove(i)
		return nil, nil
	})
}

func (c *Cloud) createImage(s *server, body schema.ServerActionCreateImageRequest) (reply, error) {
	labels, err := checkLabels(body.Labels)
	kind := or(body.Type, imageSnapshot)
	switch {
	case err != nil:
	case kind == imageSnapshot:
		err = c.withinQuota(Snapshots, len(filter(c.images.rows, func(i *image) bool { return i.kind == imageSnapshot })))
	case kind != imageBackup || !s.backups:
		err = invalid("type", "must be snapshot, or backup for a server with backups enabled")
	}
	if err != nil {
		return nil, err
	}

	i := &image{
		base: c.newBase("", labels), kind: kind, arch: s.kind.arch, description: or(body.Description, ""), diskSize: s.diskSize,
		creating: true, source: &schema.ImageCreatedFrom{ID: s.id, Name: s.name}, talos: s.disk,
	}
	c.images.add(i)
	a := c.act("create_image", s, func() { i.creating = false }).orUndo(func() { c.images.remove(i) })
	a.Resources = append(a.Resources, schema.ActionResourceReference{ID: i.id, Type: c.images.kind})
	return reply{"image": i.view(c), "action": a.view()}, nil
}

// imageFor finds an image that the server can boot.
func (c *Cloud) imageFor(s *server, reference schema.IDOrName) (*image, error) {
	named := filter(c.images.rows, func(i *image) bool { return refersTo(reference, i.id, i.name) })
	i, ok := first(named, func(i *image) bool { return i.arch == s.kind.arch })
	switch {
	case len(named) == 0:
		return nil, invalid("image", "image not found")
	case !ok:
		return nil, invalid("image", "image has the wrong architecture for the server type")
	case i.creating:
		return nil, invalid("image", "image is not available yet")
	case i.diskSize > s.diskSize:
		return nil, invalid("image", "image disk is bigger than server type disk")
	}
	return i, nil
}
