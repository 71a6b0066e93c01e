package pause

import "time"

const (
	// briskFor is how long after any news the looks stay at their quickest.
	briskFor = 10 * time.Second
	// longestPause keeps a status line fresh. A look at a control plane is some 20 calls.
	longestPause = 15 * time.Second
)

// Pace spaces out the looks of a long wait. Talos logs three lines for each call,
// and its log is small: at 300 calls a minute, the cause of a failure is gone
// from it before a wait of 10 minutes ends. The zero value is ready for use.
type Pace struct {
	seen map[string]bool
	news time.Time
}

// Reset takes all that follows for news, as it is once a step has acted.
func (p *Pace) Reset() { p.seen = nil }

// Next is the pause after a look that found things in these states. Only a state
// that has not been seen before is news, so a crash loop is none. The pause grows
// with the time since the last news, and so prolongs a wait by an eighth at most.
func (p *Pace) Next(now time.Time, shortest time.Duration, states ...string) time.Duration {
	if p.seen == nil {
		p.seen, p.news = map[string]bool{}, now
	}
	for _, state := range states {
		if !p.seen[state] {
			p.seen[state], p.news = true, now
		}
	}
	return max(shortest, min((now.Sub(p.news)-briskFor)/8, longestPause))
}
