package quarantine

import (
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// recent is how long a success shows that the upstream is able to create.
	recent = 10 * time.Second
	// streakGap is the pause that ends a shape's streak of failures. It is above
	// the time that a 504 and the client's backoff take by default.
	streakGap = 5 * time.Minute
	// streakSlots bounds the streaks that are remembered.
	streakSlots = 1024
)

// blame decides whether a failed creation is the shape's fault.
//
// A 500 is. A 503 or 504 is what an upstream in trouble answers for any shape,
// so it counts only when the shape has failed before, and fails again although
// another was created since. A success just before the first failure would not
// do as proof, for that is how every outage begins.
type blame struct {
	seed maphash.Seed

	mu          sync.Mutex
	lastCreated time.Time
	streaks     map[uint64]streak // by slot; a collision forgives
}

// A streak is a run of failures of one shape, whoever asked for it.
type streak struct {
	shape       protocol.Key
	first, last time.Time
}

// judge records the outcome of a creation that was asked for at began, and
// reports whether the shape is at fault.
func (b *blame) judge(shape protocol.Key, began time.Time, o middleware.Outcome) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	slot := maphash.Comparable(b.seed, shape) % streakSlots
	s := b.streaks[slot]
	switch {
	case o.Created:
		b.lastCreated = now
		if s.shape == shape {
			delete(b.streaks, slot)
		}
		return false
	case o.Excused:
		return false
	case o.Status != http.StatusServiceUnavailable && o.Status != http.StatusGatewayTimeout:
		return o.Status == http.StatusInternalServerError
	case s.shape != shape || now.Sub(s.last) > streakGap:
		b.streaks[slot] = streak{shape: shape, first: now, last: now}
		return false
	}
	s.last = now
	b.streaks[slot] = s
	return b.lastCreated.After(s.first) && began.Sub(b.lastCreated) < recent
}
