package collapse

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/stall"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// briefWait is the longest that a follower may have waited in vain, and still
// follow again. A second leader's time at the gate would add to it.
const briefWait = 250 * time.Millisecond

// A Collapser is the middleware. It is safe for concurrent use, and keeps no
// goroutine running.
type Collapser struct {
	opts    Options
	rules   headerRules
	monitor *stall.Monitor

	shared, hits, misses, savedBytes atomic.Uint64

	mu        sync.Mutex
	flights   map[position]*flight // those that a newcomer may join
	followers atomic.Int64         // read without it too
	audiences audiences
	cache     cache
	apart     map[string]int // polls in flight, by a header that keeps them apart
}

// New returns a collapser, or an error that names the bad option.
func New(opts Options) (*Collapser, error) {
	opts, err := opts.filled()
	if err != nil {
		return nil, fmt.Errorf("collapse: %w", err)
	}
	rules, err := newHeaderRules(opts)
	if err != nil {
		return nil, fmt.Errorf("collapse: %w", err)
	}
	c := &Collapser{
		opts: opts, rules: rules, monitor: stall.NewMonitor(opts.StallTimeout),
		flights: make(map[position]*flight), apart: make(map[string]int),
	}
	c.cache.init(opts.CacheSize)
	c.audiences.init(&c.cache)
	return c, nil
}

// Handler shares the answers of next.
func (c *Collapser) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			c.serveDelete(next, w, r)
			return
		}
		var q request
		c.aside(r, func() { c.identify(&q, r) })
		if q.read.Mode == protocol.Alone {
			next.ServeHTTP(w, r)
			return
		}
		c.serve(next, w, &q)
	})
}

// serve gives q a kept answer, or that of an identical request, or else passes it
// on. It goes round again if the answer that q was to get turns out not to be for it.
func (c *Collapser) serve(next http.Handler, w http.ResponseWriter, q *request) {
	for round := 0; q.Context().Err() == nil; round++ {
		began := time.Now()
		var way struct {
			flight *flight
			role   role
			kept   *answer
		}
		c.aside(q.Request, func() { way.flight, way.role, way.kept = c.route(q, began) })
		f, done := way.flight, false
		switch way.role {
		case hit:
			done = c.deliver(next, w, q, way.kept, hit)
		case follower:
			done = f.follow(next, w, q)
		case leader:
			done = f.lead(next, w, q)
		}
		if done {
			return
		}
		if q.Context().Err() != nil {
			break
		}
		// The leader did its waiting at the gate for all, so MaxWait is not to start
		// afresh. The time for which a poll was parked is no such waiting.
		if q.read.Mode != protocol.Poll || f.status/100 != 2 {
			q.waited += time.Since(began)
		}
		q.byClient = q.byClient || f.needsClient
		q.alone = round > 0 || q.waited > briefWait || protocol.Overloaded(f.status)
	}
	next.ServeHTTP(w, q.Request) // the gate knows what to tell a canceled request
}

// A role is the way in which a request gets its answer.
type role uint8

const (
	hit role = iota
	follower
	leader
)

// route decides how q is to be answered. After a hit, the caller holds a place among
// the readers of kept. Otherwise it is a client of f.
func (c *Collapser) route(q *request, now time.Time) (f *flight, _ role, kept *answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	base, a := c.audienceLocked(q, now)
	belief := a.belief()
	if kept := c.lookUpLocked(q, a, belief, now); kept != nil {
		c.cache.attach(kept, 1)
		return nil, hit, kept
	}

	at := q.position(a, belief.Switching)
	f = c.flights[at]
	switch open := f != nil && f.admitsLocked(q, belief); {
	case !a.shares(q.read):
		return c.newFlightLocked(q, base, a, now), leader, nil
	case !open:
		f = c.newFlightLocked(q, base, a, now)
		f.openLocked(q, at)
		return f, leader, nil
	case q.alone || int(c.followers.Load()) >= c.opts.MaxFollowers:
		return c.newFlightLocked(q, base, a, now), leader, nil
	default:
		f.joinLocked()
		return f, follower, nil
	}
}

// onward returns q's own request as it is to be passed on.
func (q *request) onward() *http.Request {
	if q.waited == 0 {
		return q.Request
	}
	return q.WithContext(middleware.Waited(q.Context(), q.waited))
}
