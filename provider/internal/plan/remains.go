package plan

import (
	"cmp"
	"maps"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// remains are the etcd member and the Node that are taken for a leaver's.
type remains struct {
	who      Who
	memberID uint64
	nodeUID  string
}

// remainsOf reports false unless the leaver has some, and a blank machine is in its place.
func (s *state) remainsOf(l *inventory.Leaver) (remains, bool) {
	left := remains{who: leaverWho(l), nodeUID: l.Kube.UID}
	if l.Member != nil {
		left.memberID = l.Member.ID
	}
	return left, l.Machine == nil && (l.Member != nil || l.Kube.Name != "") && s.backInMaintenance(l.Stray)
}

func (s *state) noteRemains() {
	since := map[remains]time.Time{}
	for _, l := range s.Leavers {
		if left, beside := s.remainsOf(l); beside {
			since[left] = cmp.Or(s.progress.blankBeside[left], s.Snapshot.Now)
		}
	}
	clear(s.progress.blankBeside)
	maps.Copy(s.progress.blankBeside, since)
}

// mayBeSuccessors reports whether a leaver's remains may belong to the machine in its
// place. They are matched by name and address, and are not read at the instant at which
// that machine is: one that a killed run configured may have joined in between. It would
// not be blank at the next look, so remains that two looks find beside it are not its own.
func (s *state) mayBeSuccessors(l *inventory.Leaver) bool {
	left, beside := s.remainsOf(l)
	// What this run has made blank gets no config until the leaver is forgotten.
	madeBlank := s.progress.has(left.who, Reset) || s.progress.has(Who{Name: l.Name}, Wipe)
	if !beside || madeBlank || s.progress.Offline {
		return false
	}
	since, seen := s.progress.blankBeside[left]
	return !seen || !s.Snapshot.Now.After(since)
}
