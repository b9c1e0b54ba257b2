package collapse

import (
	"context"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A flight is one upstream request, and the identical ones that share its answer.
type flight struct {
	c              *Collapser
	base, audience *audience
	started        time.Time
	party          middleware.Party
	ctx            context.Context // of the shared request, which outlives any one client
	cancel         context.CancelFunc

	// As they were at the start.
	generation uint64
	gate       *middleware.Gate
	gateKey    protocol.Key

	// Guarded by the collapser's mutex.
	at        position
	done      chan struct{} // made by the first follower, closed when settled
	clients   int           // that still want the answer, the leader's among them
	followers int           // that are waiting for it
	settled   bool
	headers   comparison

	// Set before done is closed.
	answer      *answer // nil: each follower sends its own
	status      int     // of the response, and 0 if there was none
	needsClient bool    // the response may be due to the missing client header
}

func (c *Collapser) newFlightLocked(q *request, base, a *audience, now time.Time) *flight {
	f := &flight{
		c: c, base: base, audience: a, started: now, clients: 1,
		generation: a.resource.generation, gate: a.gate, gateKey: a.gateKey,
	}
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(q.onward().Context()))
	c.audiences.count(a, 1)
	return f
}

// openLocked lets identical requests join f, in place of any flight that was there.
func (f *flight) openLocked(q *request, at position) {
	f.at, f.c.flights[at] = at, f
	if at.live {
		f.compareLocked(q)
	}
}

// closeLocked lets nobody else join.
func (f *flight) closeLocked() {
	if f.c.flights[f.at] == f {
		delete(f.c.flights, f.at)
	}
}

// admitsLocked reports whether an open flight is still of use to a newcomer. An answer
// that has begun is as old as a kept one may be, so the gate must vouch for it too.
func (f *flight) admitsLocked(q *request, belief middleware.Belief) bool {
	switch {
	case f.generation != f.audience.resource.generation:
		return false
	case f.answer == nil:
		return true
	default:
		return f.answer.suits(q) && f.audience.vouchedFor(f.answer, belief) && !f.audience.confirmed.IsZero() &&
			(!belief.Switching || q.read.Expired != "")
	}
}

func (f *flight) joinLocked() {
	f.clients++
	if f.settled {
		f.c.cache.attach(f.answer, 1)
		return
	}
	if f.done == nil {
		f.done = make(chan struct{})
	}
	f.followers++
	f.c.followers.Add(1)
}

// settleLocked gives each follower a place among the readers of a. With nil, each
// sends its own request. Only the first call counts.
func (f *flight) settleLocked(a *answer, status int) {
	if f.settled {
		return
	}
	f.settled, f.answer, f.status = true, a, status
	if a == nil {
		f.closeLocked()
	} else {
		f.c.cache.attach(a, f.followers)
	}
	f.c.followers.Add(-int64(f.followers))
	f.followers = 0
	if f.done != nil {
		close(f.done)
	}
}

// leave notes that a client wants no more of the answer. When the last has left, the
// shared request is canceled, and a newcomer starts a new one.
func (f *flight) leave() {
	f.c.mu.Lock()
	f.clients--
	abandoned := f.clients == 0
	if abandoned {
		f.closeLocked()
	}
	f.c.mu.Unlock()
	if abandoned {
		f.cancel()
	}
}

// landLocked ends the flight, however its request has ended.
func (f *flight) landLocked(status int) {
	f.closeLocked()
	f.settleLocked(nil, status)
	f.uncountLocked()
	f.c.audiences.count(f.audience, -1)
}

// probed takes in the answer to a probe that the gate has sent on behalf of f. If that
// is private, the poll's will be too, and its followers need not wait to find out.
func (f *flight) probed(head protocol.Answer) {
	if head.Status/100 != 2 || scopeOf(head.Header, nil) == public {
		return
	}
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	f.audience.sawPrivate(time.Now())
	f.settleLocked(nil, 0)
}

// follow waits for the flight's answer and sends it. It reports false, having sent
// nothing, if there is none for q.
func (f *flight) follow(next http.Handler, w http.ResponseWriter, q *request) bool {
	defer f.leave()
	a := f.await(q)
	return a != nil && f.c.deliver(next, w, q, a, follower)
}

// await returns the answer among whose readers q has been given a place, if any.
func (f *flight) await(q *request) *answer {
	c := f.c
	c.mu.Lock()
	done, settled := f.done, f.settled
	c.mu.Unlock()
	if settled {
		return f.answer
	}

	defer f.party.Join(q.Request)()
	select {
	case <-done:
		return f.answer
	case <-q.Context().Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !f.settled {
		f.followers--
		c.followers.Add(-1)
	}
	return f.answer
}
