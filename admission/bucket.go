package admission

import (
	"context"
	"errors"
	"iter"
	"maps"
	"sync"
	"time"
)

// ErrFull says that a bucket's queue had no room for a waiter, or gave its
// place to a higher priority, or to a client with fewer waiters.
var ErrFull = errors.New("admission: the queue is full")

// Settings sizes one bucket.
type Settings struct {
	// Limit bounds the permits that are out. At zero the bucket is paused:
	// everybody waits.
	Limit int
	// PerTable, if above zero, bounds those of each table that has no limit of its own.
	PerTable int
	// MaxWaiters bounds the queue.
	MaxWaiters int
	// Floor, if above zero, makes the bucket adaptive: permits that have not
	// been answered are held to a window between Floor and Limit.
	Floor int
	// Target is how much later than the quickest an answer may come before the
	// window shrinks.
	Target time.Duration
}

func (s Settings) adaptive() bool { return s.Floor > 0 }

// A Bucket is a resizable set of permits with a bounded, ordered queue. It is safe
// for concurrent use, and needs no closing.
type Bucket struct {
	mu       sync.Mutex
	settings Settings
	inUse    int
	holders  int // clients that have permits
	queue    queue
	ages     ages
	meter    meter
	schedule schedule

	// The rest serves an adaptive bucket.
	window   window
	pending  int            // permits whose work has not been answered
	scouting int            // those of them that passed a full window
	busy     map[*kind]load // the kinds that have any
	load     load           // the sum of theirs
	watch    *time.Timer    // set while somebody waits behind them
	suspect  Kind           // of the latest failure
	failed   time.Time
}

// NewBucket returns a bucket with no permit out.
func NewBucket(s Settings) *Bucket {
	b := &Bucket{queue: newQueue(), busy: map[*kind]load{}}
	b.Configure(s)
	return b
}

// Configure changes the settings. Permits that are out stay out, and waiters
// keep their places.
func (b *Bucket) Configure(s Settings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = s
	b.window.bound(s)
	c := &b.queue.catalog
	if c.perTable != s.PerTable {
		c.perTable = s.PerTable
		b.relimitLocked(maps.Keys(c.tables))
	}
	b.dispatchLocked(time.Now())
}

// SetTableLimits bounds the permits of each table that are at work at once. A limit
// of zero holds the table's jobs, and a table that is not listed has none.
func (b *Bucket) SetTableLimits(limits map[string]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &b.queue.catalog
	before := c.limits
	c.limits = maps.Clone(limits)
	b.relimitLocked(maps.Keys(before))
	b.relimitLocked(maps.Keys(limits))
	b.dispatchLocked(time.Now())
}

// relimitLocked puts the limits of the named tables in force.
func (b *Bucket) relimitLocked(names iter.Seq[string]) {
	now, c := time.Now(), &b.queue.catalog
	for name := range names {
		if t := c.tables[name]; t != nil {
			t.limit = c.limit(name)
			b.assessLocked(t, now)
		}
	}
}

// Reset returns the window to its floor, and makes it deaf to the permits that
// are out. Call it when the work behind the bucket has changed its nature.
func (b *Bucket) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.window.reset()
}

// TryAcquire is [Bucket.Try] for the zero ticket.
func (b *Bucket) TryAcquire() *Permit { return b.Try(Ticket{}) }

// Try returns a permit, or nil if that would take waiting. Only an adaptive bucket
// needs to know the client.
func (b *Bucket) Try(t Ticket) *Permit {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tryLocked(t, time.Now())
}

// Full reports whether TryAcquire would fail, and like it counts as demand.
func (b *Bucket) Full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.demandLocked(time.Now())
	return b.roomLocked(short) <= 0
}

// Overdraw returns a permit even past the limit, and by how many permits it is
// past. It serves a dry run, which counts what it does not enforce.
func (b *Bucket) Overdraw() (p *Permit, over int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.demandLocked(now)
	over = max(1-b.roomLocked(short), 0)
	return b.grantLocked(Kind{}, short, now), over
}

// Acquire returns a permit, waiting for one if it must. It fails with [ErrFull]
// or with the cause of ctx, and then has taken nothing.
func (b *Bucket) Acquire(ctx context.Context, t Ticket) (*Permit, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p, w := b.enter(t)
	if p != nil {
		return p, nil
	}
	select {
	case p := <-w.answer:
		if p == nil {
			return nil, ErrFull
		}
		return p, nil
	case <-ctx.Done():
		b.leave(w)
		return nil, context.Cause(ctx)
	}
}

// Support counts a request that waits for t.Job while another acquires the permit
// for it. The request's client, priority and age then weigh as if it were queued
// itself, for every acquirer of the job until withdraw is called. Further calls of
// withdraw do nothing. The caller bounds the number of supporters.
func (b *Bucket) Support(t Ticket) (withdraw func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	t.Since = b.ages.earliest(t.Job, t.Since, now)
	cl := b.queue.support(t)
	b.dispatchLocked(now)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if cl != nil {
			b.queue.unclaim(cl)
			cl = nil
			b.dispatchLocked(time.Now())
		}
	}
}

// Refused notes that t was turned away. If its job returns within a minute, it
// counts as having waited all along.
func (b *Bucket) Refused(t Ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ages.keep(t.Job, t.Since, time.Now())
}

// RetryAfter books a return for one who was turned away, and says how long they
// should stay away: 1 to 30 whole seconds. Those who want the same piece of work
// done pass the same job, a hash of it, and add to the backlog once. Zero is a job
// like no other.
func (b *Bucket) RetryAfter(job uint64) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.schedule.book(time.Now(), b.rateLocked(), job)
}

// enter returns a permit or a waiter. A waiter for which the queue has no room
// is answered at once.
func (b *Bucket) enter(t Ticket) (*Permit, *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if p := b.tryLocked(t, now); p != nil {
		return p, nil
	}
	t.Since = b.ages.earliest(t.Job, t.Since, now)
	w := b.queue.push(t, t.group(b.settings))
	if loser := b.queue.excess(w, b.settings.MaxWaiters); loser != nil {
		b.queue.remove(loser)
		loser.answer <- nil
	}
	b.dispatchLocked(now)
	return nil, w
}

// leave takes w out of the queue. A grant that raced it is handed back.
func (b *Bucket) leave(w *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case p := <-w.answer:
		if p != nil {
			p.releaseLocked(time.Now())
		}
	default:
		b.queue.remove(w)
		b.dispatchLocked(time.Now())
	}
}
