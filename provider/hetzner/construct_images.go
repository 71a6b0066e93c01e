package hetzner

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// release is what a snapshot holds. Either part may be unknown.
type release struct{ version, schematic property.Value }

func (r release) isKnown() bool { return r.version.IsString() && r.schematic.IsString() }

// releaseOf is the cluster's release, but for what the pool sets. The zero pool sets nothing.
func (d declaration) releaseOf(p pool) release {
	version, schematic := d.in.Get("talosVersion"), d.in.Get("schematic")
	if own := p.in.Get("talosVersion"); own.IsSet() {
		version = own
	}
	if own := p.in.Get("schematic"); own.IsSet() {
		schematic = own
	}
	return release{
		derived(version.Value(), cmp.Or(p.template.TalosVersion, d.spec.TalosVersion).String()),
		derived(schematic.Value(), cmp.Or(p.template.Installer.Schematic, d.spec.Installer.Schematic, cluster.PlainSchematic)),
	}
}

// hasOwnImage reports whether a pool's servers may boot another snapshot than the
// cluster's. What a user's snapshot holds is not known, so it cannot be built again
// for another version: numbered servers boot it, and are then upgraded.
func (d declaration) hasOwnImage(p pool) bool {
	switch {
	case p.in.IsUnknown():
		return false
	case d.in.Get("snapshotId").IsSet():
		return p.in.Get("schematic").IsSet() || p.Autoscaled && p.mayDiffer()
	}
	own, shared := d.releaseOf(p), d.releaseOf(pool{})
	if own.isKnown() && shared.isKnown() {
		return own.version.AsString() != shared.version.AsString() || own.schematic.AsString() != shared.schematic.AsString()
	}
	return p.in.Get("schematic").IsSet() || p.mayDiffer()
}

// mayDiffer reports whether the pool's talosVersion may be another than the cluster's.
func (p pool) mayDiffer() bool {
	return !p.template.TalosVersion.IsZero() || p.in.Get("talosVersion").IsUnknown()
}

// snapshot is one Image child, with the pools that boot it.
type snapshot struct {
	release
	pools []pool
}

// imageName follows from the release alone. So pools of one release share a snapshot,
// and a pool's canary is not built again when the cluster follows it.
func (c *construction) imageName(p pool) string {
	name, r := c.prefix+"-image", c.releaseOf(p)
	switch {
	case r.isKnown():
		return name + "-" + cluster.Digest(r.version.AsString(), r.schematic.AsString())[:8]
	case p.Name != "":
		return name + "-" + p.Name
	}
	return name
}

// snapshots are the Image children, by name. The cluster's is there even if no pool
// boots it, for the autoscaler's default; with no offers it builds nothing.
func (c *construction) snapshots() map[string]snapshot {
	all := map[string]snapshot{}
	add := func(owner pool, users ...pool) {
		name := c.imageName(owner)
		found, shared := all[name]
		if !shared {
			found.release = c.releaseOf(owner)
		}
		all[name] = snapshot{found.release, append(found.pools, users...)}
	}
	if !c.in.Get("snapshotId").IsSet() {
		add(pool{}, slices.DeleteFunc(slices.Clone(c.pools), c.hasOwnImage)...)
	}
	for _, p := range c.pools {
		if c.hasOwnImage(p) {
			add(p, p)
		}
	}
	return all
}

func (c *construction) makeImagesAndBalancer() error {
	b := batch{}
	c.add(b, loadBalancerToken, c.prefix, values{
		"location": c.location(), "networkId": c.networkID, "public": c.publicBalancer(), "loadBalancer": c.in.Get("loadBalancer").Value(),
	})
	for name, s := range c.snapshots() {
		offers := inferx.After(c.ofAllPools(c.layout(texts(offersOf(s.pools)))), c.networkID)
		c.add(b, imageToken, name, with(c.bootedBy(s), values{"talosVersion": s.version, "schematic": s.schematic, "offers": offers}))
	}
	return c.run(b)
}

// bootedBy are the inputs by which an Image knows whether its build can wait.
func (c *construction) bootedBy(s snapshot) values {
	var servers []string
	for _, m := range c.members {
		if slices.ContainsFunc(s.pools, func(p pool) bool { return p.Name == m.pool.Name }) {
			servers = append(servers, m.Name)
		}
	}
	autoscaled := slices.ContainsFunc(s.pools, func(p pool) bool { return p.Autoscaled && p.Most() > 0 })
	return values{"servers": c.ofAllPools(texts(servers)), "autoscaled": c.ofAllPools(c.layout(property.New(autoscaled)))}
}

// imageNames are those of the Image children, unless one of them is not known.
func (c *construction) imageNames() (names []string, known bool) {
	all := c.snapshots()
	for _, s := range all {
		if !s.isKnown() {
			return nil, false
		}
	}
	return slices.Collect(maps.Keys(all)), c.unknown == ""
}

// imageOf is what a pool's new servers boot. The zero pool gives the cluster's.
func (c *construction) imageOf(p pool) property.Value {
	if !c.hasOwnImage(p) {
		if given := c.in.Get("snapshotId"); given.IsSet() {
			return derived(given.Value(), given.TextOr(""))
		}
		p = pool{}
	}
	// Servers take the selector and not an ID, since it is known in a preview.
	name, selector := c.imageName(p), inferx.Unknown
	if c.releaseOf(p).isKnown() {
		selector = property.New(cloud.Selector(cloud.Ref{Name: name, Owner: c.owner}))
	}
	return inferx.After(selector, c.output(imageToken, name, "mark"))
}
