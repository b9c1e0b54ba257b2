package admission

import (
	"sync"
	"time"
)

// A Signal tells an adaptive bucket what an answer says of the load behind it.
type Signal uint8

const (
	// Neutral says nothing: the work was not of the expensive kind.
	Neutral Signal = iota
	// Created says that expensive work was done, so its latency counts.
	Created
	// Overloaded says that the work failed. If only its kind fails, that kind's
	// share shrinks; if others do too, the window does.
	Overloaded
)

// A Permit is one unit of a bucket's limit. It is safe for concurrent use.
type Permit struct {
	bucket  *Bucket
	granted time.Time
	among   int           // how many shared the service with it
	work    time.Duration // what they were expected to take in all
	round   uint32        // the window's round
	failing bool          // its kind was, when it was granted

	// The bucket's lock guards the rest.
	kind      *kind   // until the work is done, if kinds matter
	client    *client // until then too, if it waited or the bucket is adaptive
	running   link[*Permit]
	excluded  time.Duration // from its latency
	travel    time.Duration // the part of its latency that is distance
	pending   bool          // the bucket is adaptive, and the work is not done
	scouting  bool          // it passed a full window
	lender    *Permit       // if it has a place that troubled kinds hold too, their oldest
	finished  time.Time     // when its work was done
	lingering bool          // its table's place outlasts it
	released  bool
}

// Answered takes the permit out of the window, while it still counts against
// the limit: a slow download then blocks no creation. Only the first call on an
// adaptive bucket's permit has an effect.
func (p *Permit) Answered(s Signal) {
	b := p.bucket
	b.mu.Lock()
	defer b.mu.Unlock()
	if !p.pending {
		return
	}
	now := time.Now()
	b.relaxLocked(now)
	b.meter.add(p, now)
	switch s {
	case Created:
		// A borrowed place may have spent its time behind the kind that lent it.
		if latency := p.latencyLocked(now); p.lender == nil || latency <= b.settings.Target {
			b.window.observe(p, now, b.schedule.expects(now) && b.queue.waiting == 0)
			p.kind.measure(latency)
		}
		p.kind.succeeded(now)
	case Overloaded:
		if b.overloadedLocked(p.kind, now) {
			b.window.shrink(p)
		}
		p.kind.failed(p.granted, now)
	}
	p.finishLocked(now)
	b.dispatchLocked(now)
}

// Exclude takes d off the permit's latency, for time in which its work had not reached
// whatever the bucket protects. It would otherwise pass for a queue there.
func (p *Permit) Exclude(d time.Duration) {
	p.bucket.mu.Lock()
	defer p.bucket.mu.Unlock()
	p.excluded += d
}

// Travel notes that d of the permit's latency is spent on the way, and not at whatever the
// bucket protects. The window must be larger by that share to keep it as busy.
func (p *Permit) Travel(d time.Duration) {
	p.bucket.mu.Lock()
	defer p.bucket.mu.Unlock()
	p.travel += d
}

func (p *Permit) latencyLocked(now time.Time) time.Duration { return now.Sub(p.granted) - p.excluded }

// silenceLocked returns for how long its work has been under way. The time does not count
// in which that may have waited behind its lender's.
func (p *Permit) silenceLocked(now time.Time) time.Duration {
	switch {
	case p.lender == nil:
		return now.Sub(p.granted)
	case p.lender.pending:
		return 0
	}
	return now.Sub(p.lender.finished)
}

// Failing reports whether the permit's kind had been failing when it was granted.
func (p *Permit) Failing() bool { return p.failing }

// OverShare reports whether the permit's kind has more permits at work than it would be
// granted now, because it has stalled or is failing.
func (p *Permit) OverShare() bool {
	b := p.bucket
	b.mu.Lock()
	defer b.mu.Unlock()
	if !p.pending {
		return false
	}
	b.assessLocked(p.kind.table, time.Now())
	return p.kind.running.len > p.kind.share
}

// Rebuffed shrinks the window, but leaves the permit in it, for a holder that was
// turned away upstream and will try again.
func (p *Permit) Rebuffed() {
	b := p.bucket
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.pending {
		b.window.shrink(p)
	}
}

// Linger keeps the permit's place under its table's limit until done is called,
// even past Answered and Release. It returns nil if the table has no limit, if the
// place has been given back, or if it lingers already.
func (p *Permit) Linger() (done func()) {
	b := p.bucket
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.kind == nil || p.kind.table.limit == unlimited || p.lingering {
		return nil
	}
	p.lingering = true
	k := b.queue.catalog.use(p.kind.Kind)
	return sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		now := time.Now()
		k.table.taken--
		b.assessLocked(k.table, now)
		b.queue.catalog.drop(k)
		b.dispatchLocked(now)
	})
}

// Release returns the permit to its bucket. Further calls do nothing.
func (p *Permit) Release() {
	b := p.bucket
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.released {
		return
	}
	now := time.Now()
	if !b.settings.adaptive() {
		b.meter.add(p, now)
	}
	p.releaseLocked(now)
}

func (p *Permit) releaseLocked(now time.Time) {
	p.released = true
	p.finishLocked(now)
	p.bucket.inUse--
	p.bucket.dispatchLocked(now)
}

// finishLocked gives back all that the permit holds only while its work is under way.
func (p *Permit) finishLocked(now time.Time) {
	b, k := p.bucket, p.kind
	if c := p.client; c != nil {
		p.client = nil
		if c.permits--; c.permits == 0 {
			b.holders--
		}
		b.queue.dropClient(c)
	}
	if k == nil {
		return
	}
	if p.pending {
		k.running.remove(&p.running)
		b.pending--
	}
	if p.scouting {
		b.scouting--
	}
	if !p.lingering {
		k.table.taken--
	}
	p.kind, p.lender, p.pending, p.finished = nil, nil, false, now
	b.assessLocked(k.table, now)
	b.queue.catalog.drop(k)
}
