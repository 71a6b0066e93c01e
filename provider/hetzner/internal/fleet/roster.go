package fleet

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Entry says which server has one number of a pool.
type Entry struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	Private  bool   `json:"private,omitempty"`
	// Type is what the program last asked of it.
	Type string `json:"type"`
	// Found is the type that it was last seen to have, if that is another.
	Found string `json:"found,omitempty"`
}

// Roster has an Entry for each server of the pools with a count. A name ends in a
// digest of the type that its server was made with, so it no longer follows from the
// pool once that server has been resized.
type Roster []Entry

// Existing is a server that the cloud holds.
type Existing struct {
	Name, Location, Type string
	Private              bool
}

// Assumed is what a preview takes to exist.
func (r Roster) Assumed() []Existing {
	existing := make([]Existing, len(r))
	for i, entry := range r {
		existing[i] = Existing{entry.Name, entry.Location, cmp.Or(entry.Found, entry.Type), entry.Private}
	}
	return existing
}

// slotOf is a server's name without its digest, or empty for a name of another form.
func slotOf(name string) string {
	server, _ := Recall(name)
	return server.FloatingIP
}

func (r Roster) entry(name string) Entry {
	if i := slices.IndexFunc(r, func(e Entry) bool { return slotOf(e.Name) == slotOf(name) }); i >= 0 {
		return r[i]
	}
	return Entry{}
}

// Servers is Pool.Servers under the names of the roster.
func (r Roster) Servers(p Pool, prefix string) []Server {
	servers := p.Servers(prefix)
	for i, server := range servers {
		if listed, ok := Recall(r.entry(server.Name).Name); ok {
			servers[i].Name, servers[i].PlacementGroup = listed.Name, listed.PlacementGroup
		}
	}
	return servers
}

// Next chooses the servers of the pools. existing has the oldest first.
func (r Roster) Next(prefix string, pools []Pool, existing []Existing) Roster {
	var next Roster
	for _, p := range pools {
		// A new server takes the digest of its pool's others, and so shares their placement group.
		digests := map[string]string{}
		for _, server := range p.Servers(prefix) {
			last := r.entry(server.Name)
			entry := Entry{Name: keep(p, server, last, existing), Location: server.Location, Private: p.Private, Type: p.ServerType}
			if entry.Name == "" {
				entry.Name = freshName(server, last, digests[server.Location], existing)
			}
			digests[server.Location] = cmp.Or(digests[server.Location], entry.Name[len(slotOf(entry.Name)):])
			// What a resize is about to change is not worth keeping.
			if found := typeOf(existing, entry.Name); found != entry.Type && !p.Resize {
				entry.Found = found
			}
			next = append(next, entry)
		}
	}
	return next
}

// Seen is the roster with the types that a refresh has found.
func (r Roster) Seen(existing []Existing) Roster {
	seen := slices.Clone(r)
	for i, entry := range seen {
		if seen[i].Found = typeOf(existing, entry.Name); seen[i].Found == entry.Type {
			seen[i].Found = ""
		}
	}
	return seen
}

func typeOf(existing []Existing, name string) string {
	if i := slices.IndexFunc(existing, func(e Existing) bool { return e.Name == name }); i >= 0 {
		return existing[i].Type
	}
	return ""
}

// keep names the server that serves on, or is empty if a new one must be made.
// Whatever a preview keeps from the roster alone is kept by the update too.
func keep(p Pool, server Server, last Entry, existing []Existing) string {
	// No server changes its location, or whether it has public addresses.
	stays := last.Location == server.Location && last.Private == p.Private && (p.Resize || last.Type == p.ServerType || last.Found == p.ServerType)
	if stays && typeOf(existing, last.Name) != "" {
		return last.Name
	}
	for _, suits := range []func(Existing) bool{
		func(e Existing) bool { return e.Name == last.Name && e.Type == p.ServerType },
		// The rest are from before a roll that failed, or before there was a roster.
		func(e Existing) bool { return e.Name == server.Name && e.Name != last.Name },
		func(e Existing) bool { return e.Type == p.ServerType },
		func(Existing) bool { return p.Resize },
	} {
		for _, e := range existing {
			// The usual name says how a server was made, even if its address has since been unassigned.
			alike := e.Name == server.Name || e.Location == server.Location && e.Private == p.Private
			if slotOf(e.Name) == slotOf(server.Name) && alike && suits(e) {
				return e.Name
			}
		}
	}
	if stays {
		return last.Name
	}
	return ""
}

// freshName is one that no server has. The usual one is taken if a server was made
// with this type, has been resized, and is now to be replaced.
func freshName(server Server, last Entry, digest string, existing []Existing) string {
	name := server.Name
	if digest != "" && last.Name == "" {
		name = slotOf(name) + digest
	}
	for try := 1; name == last.Name || typeOf(existing, name) != ""; try++ {
		name = slotOf(name) + "-" + cluster.Digest(server.Name[len(slotOf(name)):], strconv.Itoa(try))[:6]
	}
	return name
}
