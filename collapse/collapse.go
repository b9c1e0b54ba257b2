package collapse

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gatekeeper/gatekeeper/internal/stall"
	"github.com/gatekeeper/gatekeeper/protocol"
)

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
	audiences *simplelru.LRU[protocol.Key, *audience]
	cache     cache
	pollTime  pollTime
	// Each event that puts earlier evidence in doubt has a number. See [evidence].
	doubts, lastDelete uint64

	polls map[position]*flight // for each URL, the one with which others' headers are compared
	apart map[string]int       // polls in flight, by a header that keeps them apart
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
		flights: make(map[position]*flight), polls: make(map[position]*flight), apart: make(map[string]int),
	}
	c.audiences, _ = simplelru.NewLRU[protocol.Key, *audience](maxAudiences, nil) // it fails only for a size below 1
	c.cache.init(opts.CacheSize, &c.mu)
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
// on. It goes round again for as long as the client has been sent nothing.
func (c *Collapser) serve(next http.Handler, w http.ResponseWriter, q *request) {
	for q.Context().Err() == nil {
		var way route
		c.aside(q.Request, func() { way = c.route(q) })
		switch f := way.flight; {
		case f == nil:
			if c.deliver(next, w, q, way.kept, &c.hits, statusHit) {
				return
			}
			q.fetches = true
		case way.leads:
			if f.lead(next, w, q) {
				return
			}
			q.missed(f, way.began)
		default:
			a := f.follow(q)
			if a != nil && c.deliver(next, w, q, a, &c.shared, statusCollapsed) {
				return
			}
			q.missed(f, way.began)
		}
	}
	next.ServeHTTP(w, q.Request) // the gate knows what to tell a canceled request
}

// A route is the way in which a request is to get its answer: it holds one that is
// kept, or is a client of a flight.
type route struct {
	kept   *answer
	flight *flight
	leads  bool
	began  time.Time
}

func (c *Collapser) route(q *request) route {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.findAudienceLocked(q, now)
	belief := q.audience.belief()
	if kept := c.lookUpLocked(q, belief, now); kept != nil {
		c.cache.hold(kept, 1)
		return route{kept: kept}
	}

	at := q.position(belief.Switching)
	f := c.flights[at]
	open := f != nil && f.admitsLocked(q, now)
	if open && q.mayFollow() && int(c.followers.Load()) < c.opts.MaxFollowers {
		f.joinLocked()
		return route{flight: f, began: now}
	}
	f = c.newFlightLocked(q, at, now)
	if !open && q.mayLead() {
		f.openLocked(q)
	}
	return route{flight: f, leads: true, began: now}
}
