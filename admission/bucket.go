package admission

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// ErrFull says that a bucket's queue had no room for a waiter, or gave its
// place to a client with fewer waiters.
var ErrFull = errors.New("admission: the queue is full")

// Settings sizes one bucket.
type Settings struct {
	// Limit bounds the permits that are out. At zero the bucket is paused:
	// everybody waits.
	Limit int
	// MaxWaiters bounds the queue.
	MaxWaiters int
	// Floor, if above zero, makes the bucket adaptive: permits that have not
	// been answered are held to a window between Floor and Limit.
	Floor int
	// Target is how much later than the quickest an answer may come before the
	// window shrinks.
	Target time.Duration
}

// easy is how many permits come and go without the lock or the clock. Up to half
// of a fixed limit, nobody waits and the rate of service does not matter.
func (s Settings) easy() int {
	if s.Floor > 0 {
		return 0
	}
	return s.Limit / 2
}

// A Ticket says who waits.
type Ticket struct {
	// Client names the lane to wait in. Lanes are served in turn.
	Client string
	// Background waiters are served only when no client waits.
	Background bool
}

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

// A Bucket is a resizable set of permits with a bounded, fair queue. It is safe
// for concurrent use, and starts no goroutine.
type Bucket struct {
	// slack is the number of easy permits, less all the permits that are out.
	slack atomic.Int64

	mu       sync.Mutex
	settings Settings
	pending  int
	queue    queue
	window   window
	meter    meter
	diary    diary
}

// NewBucket returns a bucket with no permit out.
func NewBucket(s Settings) *Bucket {
	b := new(Bucket)
	b.Configure(s)
	return b
}

// Configure changes the settings. Permits that are out stay out, and waiters
// keep their places.
func (b *Bucket) Configure(s Settings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.slack.Add(int64(s.easy() - b.settings.easy()))
	b.settings = s
	b.window.bound(s)
	b.dispatchLocked()
}

// Reset returns the window to its floor, and makes it deaf to the permits that
// are out. Call it when the work behind the bucket has changed its nature.
func (b *Bucket) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.window.reset()
}

// TryAcquire returns a permit, or nil if that would take waiting.
func (b *Bucket) TryAcquire() *Permit {
	if b.shift(-1) {
		return &Permit{bucket: b}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tryLocked()
}

// Full reports whether TryAcquire would fail, and like it counts as demand.
func (b *Bucket) Full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fullLocked()
}

// Overdraw returns a permit even past the limit, and by how many permits it is
// past. It serves a dry run, which counts what it does not enforce.
func (b *Bucket) Overdraw() (p *Permit, over int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.tryLocked(); p != nil {
		return p, 0
	}
	over = 1 - b.roomLocked()
	return b.grantLocked(0), over
}

// Acquire returns a permit, waiting for one if it must. It fails with [ErrFull]
// or with the cause of ctx, and then has taken nothing.
func (b *Bucket) Acquire(ctx context.Context, t Ticket) (*Permit, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if b.shift(-1) {
		return &Permit{bucket: b}, nil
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

// RetryAfter books a return for one who was turned away, and says how long they
// should stay away: 1 to 30 whole seconds. Those who want the same piece of work
// done pass the same job, a hash of it, and add to the backlog once. Zero is a job
// like no other.
func (b *Bucket) RetryAfter(job uint64) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.diary.book(time.Now(), b.rateLocked(), job)
}

// Stats returns the bucket's state.
func (b *Bucket) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	s := Stats{
		InUse: b.inUseLocked(), Waiters: b.queue.clients, Background: b.queue.background.len,
		Returning: b.diary.due(now), Rate: b.rateLocked(),
	}
	if b.adaptiveLocked() {
		b.relaxLocked(now)
		s.Window, s.Pending, s.Congested = b.window.limit(), b.pending, b.window.congested
	}
	return s
}

// shift changes the slack by delta, unless it is or would be negative.
func (b *Bucket) shift(delta int64) bool {
	for {
		slack := b.slack.Load()
		if slack < 0 || slack+delta < 0 {
			return false
		}
		if b.slack.CompareAndSwap(slack, slack+delta) {
			return true
		}
	}
}

// enter returns a permit or a waiter. A waiter for which the queue has no room
// is answered at once.
func (b *Bucket) enter(t Ticket) (*Permit, *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.tryLocked(); p != nil {
		return p, nil
	}
	w := &waiter{answer: make(chan *Permit, 1), since: time.Now()}
	if loser := b.queue.push(w, t, b.settings.MaxWaiters); loser != nil {
		loser.answer <- nil
	}
	return nil, w
}

// leave takes w out of the queue. A grant that raced it is handed back.
func (b *Bucket) leave(w *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case p := <-w.answer:
		if p != nil {
			p.sample.taken = true // it measured nothing
			p.releaseLocked()
		}
	default:
		b.queue.remove(w)
	}
}

func (b *Bucket) tryLocked() *Permit {
	if b.fullLocked() {
		return nil
	}
	return b.grantLocked(0)
}

func (b *Bucket) fullLocked() bool {
	if b.adaptiveLocked() {
		now := time.Now()
		b.relaxLocked(now)
		if b.pending >= b.window.limit() {
			b.window.press(now)
		}
	}
	return b.roomLocked() <= 0
}

// dispatchLocked restores the promise that nobody waits while there is room.
func (b *Bucket) dispatchLocked() {
	for b.queue.len() > 0 && b.roomLocked() > 0 {
		w := b.queue.pop()
		w.answer <- b.grantLocked(time.Since(w.since))
	}
}

// grantLocked may follow a check for room although others take permits without
// the lock: they stop at easy, which is below the limit.
func (b *Bucket) grantLocked(waited time.Duration) *Permit {
	b.slack.Add(-1)
	s := &sample{granted: time.Now(), waited: waited, among: b.settings.Limit}
	if b.adaptiveLocked() {
		b.pending++
		s.pending, s.among, s.round = true, max(b.pending, b.settings.Floor), b.window.round
	}
	return &Permit{bucket: b, sample: s}
}

func (b *Bucket) inUseLocked() int { return b.settings.easy() - int(b.slack.Load()) }

func (b *Bucket) roomLocked() int {
	room := b.settings.Limit - b.inUseLocked()
	if b.adaptiveLocked() {
		return min(room, b.window.limit()-b.pending)
	}
	return room
}

func (b *Bucket) adaptiveLocked() bool { return b.settings.Floor > 0 }

// relaxLocked lets an idle window fall to its floor. Those who were refused and
// are due back count as demand: dropping the window while they are away would
// make it climb all over again in the middle of a recovery.
func (b *Bucket) relaxLocked(now time.Time) {
	if b.queue.len() > 0 && b.pending >= b.window.limit() {
		b.window.press(now)
	}
	if !b.diary.expects(now) {
		b.window.relax(now)
	}
}

func (b *Bucket) rateLocked() float64 {
	if b.adaptiveLocked() {
		return b.meter.rate(b.settings.Floor)
	}
	return b.meter.rate(max(b.settings.Limit, 1))
}
