package quarantine

import (
	"container/heap"
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A limiter is a bounded set of token buckets for one rule.
//
// A bucket is a single instant, the one at which it is full again, so refilling
// takes no work. A full bucket says nothing that a missing one does not, and
// only those are evicted. While none is full, newcomers go uncounted: refusing
// them would let whoever fills the table lock out everybody else.
type limiter struct {
	rule     Rule
	capacity int
	seed     maphash.Seed
	refused  atomic.Uint64

	mu        sync.Mutex
	burst     int
	every     time.Duration
	buckets   map[bucketKey]*bucket
	byFull    bucketHeap
	untracked uint64
}

// An account names the owner of a bucket.
type account struct {
	client string
	shape  protocol.Key
	name   string
}

// A bucketKey has a fixed size, however long the client's name is.
type bucketKey struct {
	client uint64
	shape  protocol.Key
}

type bucket struct {
	key          bucketKey
	client, name string // clipped, for display
	full         time.Time
	unsettled    int // tokens taken that may yet come back
	index        int // in limiter.byFull
}

// maxLabel is how many bytes of a client's or a shape's name are kept.
const maxLabel = 128

func newLimiter(rule Rule, capacity int) *limiter {
	return &limiter{rule: rule, capacity: capacity, seed: maphash.MakeSeed(), buckets: map[bucketKey]*bucket{}}
}

// allows reports whether a has a token that is not spent for good, and takes none.
func (l *limiter) allows(a account) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.buckets[l.key(a)]
	return l.burst == 0 || b == nil || !l.untilLocked(b).After(time.Now())
}

// take takes one of a's tokens. It reports ok without taken if the limiter is
// off or has no room for a. A token that was taken must be settled.
func (l *limiter) take(a account) (taken, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.burst == 0 {
		return false, true
	}
	now, key := time.Now(), l.key(a)
	b := l.buckets[key]
	if b != nil && l.nextTokenLocked(b).After(now) {
		return false, false
	}
	if b == nil {
		l.evictLocked(now)
		if len(l.buckets) == l.capacity {
			l.untracked++
			return false, true
		}
		b = &bucket{key: key, client: clip(a.client), name: clip(a.name)}
		l.buckets[key] = b
		heap.Push(&l.byFull, b)
	}
	if b.full.Before(now) {
		b.full = now
	}
	b.full = b.full.Add(l.every)
	b.unsettled++
	heap.Fix(&l.byFull, b.index)
	return true, true
}

// settle gives a token back, unless it is spent.
func (l *limiter) settle(a account, spent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.buckets[l.key(a)]
	if b == nil || b.unsettled == 0 {
		return // the bucket has been refilled since
	}
	b.unsettled--
	if !spent {
		b.full = b.full.Add(-l.every)
		heap.Fix(&l.byFull, b.index)
	}
}

// set changes the budget. Every bucket goes on missing as many tokens as it
// did, but no more than the new burst.
func (l *limiter) set(burst int, every time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, b := range l.byFull {
		missing := max(0, float64(b.full.Sub(now))/float64(l.every))
		b.full = now.Add(time.Duration(min(missing, float64(burst)) * float64(every)))
	}
	heap.Init(&l.byFull)
	l.burst, l.every = burst, every
}

// entries lists the buckets that miss a token, or a part of one.
func (l *limiter) entries() map[bucketKey]Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.evictLocked(time.Now())
	entries := make(map[bucketKey]Entry, len(l.buckets))
	for key, b := range l.buckets {
		entries[key] = Entry{Rule: l.rule, Client: b.client, Key: key.shape, Name: b.name, Until: l.untilLocked(b)}
	}
	return entries
}

func (l *limiter) refill(key bucketKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.buckets[key]; b != nil {
		l.removeLocked(b)
	}
}

func (l *limiter) stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.evictLocked(time.Now())
	return Stats{Rule: l.rule, Tracked: len(l.buckets), Capacity: l.capacity, Refused: l.refused.Load(), Untracked: l.untracked}
}

func (l *limiter) key(a account) bucketKey {
	return bucketKey{client: maphash.String(l.seed, a.client), shape: a.shape}
}

// nextTokenLocked returns the instant from which b holds a whole token.
func (l *limiter) nextTokenLocked(b *bucket) time.Time {
	return b.full.Add(-time.Duration(l.burst-1) * l.every)
}

// untilLocked is nextTokenLocked, were the unsettled tokens all to come back.
func (l *limiter) untilLocked(b *bucket) time.Time {
	return l.nextTokenLocked(b).Add(-time.Duration(min(b.unsettled, l.burst)) * l.every)
}

// evictLocked drops the buckets that are full.
func (l *limiter) evictLocked(now time.Time) {
	for len(l.byFull) > 0 && !l.byFull[0].full.After(now) {
		l.removeLocked(l.byFull[0])
	}
}

func (l *limiter) removeLocked(b *bucket) {
	heap.Remove(&l.byFull, b.index)
	delete(l.buckets, b.key)
}

// clip copies the start of s, so that a bucket keeps no request's memory alive.
func clip(s string) string {
	return strings.Clone(strings.ToValidUTF8(s[:min(len(s), maxLabel)], ""))
}
