package collapse

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A flight is one upstream request, and the identical ones that wait for its answer.
type flight struct {
	c        *Collapser
	audience *audience
	at       position
	started  evidence
	party    middleware.Party
	ctx      context.Context // of the shared request, which outlives any one client
	cancel   context.CancelCauseFunc

	silence  silence
	lastSign atomic.Int64 // how long after the start it came

	// Guarded by the collapser's mutex.
	done      chan struct{} // made by the first follower, closed when settled
	clients   int           // that still want the answer, the leader's among them
	followers int           // that are waiting for it
	begun     *answer       // once its body is being read into memory
	settled   bool
	headers   comparison

	// What has become of it, once it is settled.
	answer      *answer // nil: each follower asks again
	status      int     // of the response, and 0 if there was none
	overdue     bool
	noRoom      bool // for its answer
	needsClient bool // the response may be due to the missing client header
}

func (c *Collapser) newFlightLocked(q *request, at position, now time.Time) *flight {
	f := &flight{c: c, audience: q.audience, at: at, started: evidence{now, c.doubts}, clients: 1}
	ctx := context.WithoutCancel(q.Context())
	if q.waited > 0 {
		ctx = middleware.Waited(ctx, q.waited)
	}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	f.party.Resent = q.failures+q.overdues > 0
	f.watchLocked(q)
	return f
}

// openLocked lets identical requests join f, in place of any flight that was there.
func (f *flight) openLocked(q *request) {
	f.c.flights[f.at] = f
	if f.at.live {
		f.compareLocked(q)
	}
}

// closeLocked lets nobody else join.
func (f *flight) closeLocked() {
	if f.c.flights[f.at] == f {
		delete(f.c.flights, f.at)
	}
}

// admitsLocked reports whether an open flight is of use to a newcomer.
func (f *flight) admitsLocked(q *request, now time.Time) bool {
	trip := f.party.Trip()
	switch {
	case trip.Superseded():
		return false
	case f.at.live:
		return true
	case q.overdues == 0 && f.silentLocked(trip, now) >= maxSilence: // its followers are giving it longer
		return false
	case f.begun != nil:
		return f.begun.suits(q) && !q.fetches && directivesOf(q.Header).accept(f.begun, now)
	default: // only the first page is sure to be a finished one, which can be confirmed later
		return q.read.Fresh || evidence{f.sent(trip, now), f.started.doubts}.covers(q.arrived)
	}
}

// sent returns when the request went to the upstream, and now if it has yet to go.
func (f *flight) sent(trip middleware.Trip, now time.Time) time.Time {
	switch {
	case trip.Gate == nil:
		return f.started.at
	case trip.Sent.IsZero():
		return now
	default:
		return trip.Sent
	}
}

func (f *flight) joinLocked() {
	if f.done == nil {
		f.done = make(chan struct{})
	}
	f.clients++
	f.followers++
	f.c.followers.Add(1)
}

// settleLocked makes each follower a holder of a whole answer. With nil, each asks
// again. Only the first call counts.
func (f *flight) settleLocked(a *answer, status int) {
	if f.settled {
		return
	}
	f.closeLocked()
	f.settled, f.answer, f.status = true, a, status
	if a != nil {
		f.c.cache.hold(a, f.followers)
	}
	f.c.followers.Add(-int64(f.followers))
	f.followers = 0
	if f.done != nil {
		close(f.done)
	}
}

// heirLocked returns the flight whose followers are to have f's answer. Those of an
// overdue download have moved on, and yet take whichever answer comes first.
func (f *flight) heirLocked() *flight {
	if newer := f.c.flights[f.at]; f.overdue && !f.at.live && newer != nil && !f.party.Trip().Superseded() {
		return newer
	}
	return f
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
		f.cancel(nil)
	}
}

// probed takes in the answer to a probe that the gate has sent on behalf of f. If that
// is private, the poll's will be too, and its followers need not wait to find out.
func (f *flight) probed(head protocol.Answer) {
	if head.Status != http.StatusOK || lifetimeOf(head.Header, nil, time.Now()) > 0 {
		return
	}
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	f.audience.private = true
	f.settleLocked(nil, 0)
}

// follow waits for the flight's answer. If there is one, the caller holds it.
func (f *flight) follow(q *request) *answer {
	defer f.leave()
	defer f.party.Join(q.Request)()
	select {
	case <-f.done:
		return f.answer
	case <-q.Context().Done():
	}
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	if !f.settled {
		f.followers--
		f.c.followers.Add(-1)
	}
	return f.answer
}
