package middleware

import (
	"cmp"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

// watch makes sure that the holders will be swept. One timer for the gate costs
// far less than a deadline for each write, and leaves the deadlines of the
// connection to the host.
func (g *Gate) watch() {
	if !g.watching.Load() && g.watching.CompareAndSwap(false, true) {
		interval := min(time.Second, g.opts.StallTimeout/8, g.opts.ResponseTimeout/8)
		time.AfterFunc(max(interval, time.Millisecond), g.sweep)
	}
}

// sweep takes permits back from holders that are stuck.
func (g *Gate) sweep() {
	g.watching.Store(false) // before looking: a holder added later sets the timer
	holders := g.holders.all()
	if len(holders) == 0 {
		return
	}
	defer g.watch()

	now := time.Now()
	stalled := func(o *outlet) bool { return o.stalledLocked(now, g.opts.StallTimeout) }
	var overdue []*exchange
	for _, x := range holders {
		if x.end(CutStalled, stalled) || g.opts.DryRun {
			continue
		}
		if x.info.Class == admission.Initial && now.Sub(x.info.Since) >= g.opts.ResponseTimeout &&
			!x.end(CutTimeout, (*outlet).silentLocked) {
			overdue = append(overdue, x)
		}
	}
	g.evict(overdue)
}

// evict cuts the oldest of the overdue downloads, one for each request that lacks
// a permit because of them.
func (g *Gate) evict(overdue []*exchange) {
	if len(overdue) == 0 {
		return
	}
	stats := g.buckets[admission.Initial].Stats()
	limit := g.state.Load().settings(admission.Initial).Limit
	if limit == 0 || stats.InUse < limit {
		return
	}
	slices.SortFunc(overdue, func(a, b *exchange) int { return cmp.Compare(a.info.ID, b.info.ID) })
	for _, x := range overdue[:min(len(overdue), stats.Waiters+stats.Returning)] {
		x.end(CutEvicted, always)
	}
}
