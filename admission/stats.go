package admission

import (
	"cmp"
	"slices"
	"time"
)

// maxKindStats bounds what [Bucket.Kinds] returns.
const maxKindStats = 100

// Stats is the state of a bucket at one instant.
type Stats struct {
	// InUse counts the permits that are out.
	InUse int
	// Window is the adaptive limit, and Pending counts the permits under it.
	// Both are zero if the bucket is not adaptive.
	Window, Pending int
	// Waiters counts the clients' requests that are queued for a permit, and
	// Background the others.
	Waiters, Background int
	// Returning counts those who were told to come back, and are not due yet.
	Returning int
	// Rate is how many permits a second the bucket serves when it is busy.
	Rate float64
	// Congested says that the last work to succeed had queued past the target.
	Congested bool
}

// Stats returns the bucket's state.
func (b *Bucket) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	s := Stats{
		InUse: b.inUse, Waiters: b.queue.waiting, Background: b.queue.background,
		Returning: b.schedule.due(now), Rate: b.rateLocked(),
	}
	if b.settings.adaptive() {
		b.relaxLocked(now)
		s.Pending, s.Congested = b.pending, b.window.congested()
		// While the work under way holds the window back, it is as large as what it holds.
		s.Window = min(b.window.limit(), max(b.window.limitFor(b.pending, b.load.work), b.pending))
	}
	return s
}

// Kinds returns up to 100 kinds that are waited for, running or failing, those
// with the most of that first. It takes time in proportion to the kinds in use.
func (b *Bucket) Kinds() []KindStats {
	all := b.activeKinds()
	slices.SortFunc(all, func(a, b KindStats) int {
		return cmp.Or(b.activity()-a.activity(), cmp.Compare(a.Table, b.Table))
	})
	return slices.Clone(all[:min(len(all), maxKindStats)])
}

func (s KindStats) activity() int { return s.Clients + s.Running + s.Failures }

func (b *Bucket) activeKinds() (all []KindStats) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, t := range b.queue.catalog.tables {
		for _, k := range t.kinds() {
			k.expire(now)
			if s := k.stats(); s.activity() > 0 {
				all = append(all, s)
			}
		}
	}
	return all
}

// TableStats is the state of a table that has a limit.
type TableStats struct {
	// Taken counts the places under the limit, those that linger too.
	Taken int
	// Waiting counts the jobs that are queued, those in the background too.
	Waiting int
}

// LimitedTables returns the state of each table that has a limit, or nil if none has.
func (b *Bucket) LimitedTables() map[string]TableStats {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &b.queue.catalog
	if len(c.limits) == 0 {
		return nil
	}
	all := make(map[string]TableStats, len(c.limits))
	for name := range c.limits {
		var s TableStats
		if t := c.tables[name]; t != nil {
			s = TableStats{Taken: t.taken, Waiting: t.plain.stats().Waiting + t.subquery.stats().Waiting}
		}
		all[name] = s
	}
	return all
}

func (b *Bucket) rateLocked() float64 {
	if b.settings.adaptive() {
		return b.meter.rate(b.settings.Floor)
	}
	return b.meter.rate(max(b.settings.Limit, 1))
}
