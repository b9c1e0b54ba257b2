// Package collapse lets identical long polls share one upstream request.
//
// Mount it before the gate, so that they share one permit too:
//
//	router.Use(collapser.Handler, gate.Handler)
//
// Two polls are identical if they have the same host, URL and headers, apart from
// traceparent, tracestate, X-Request-Id, User-Agent and X-Forwarded-For. Whatever
// decides the answer must therefore be in those, and not only in the request's
// context. The first poll leads: it is served as usual. Those that arrive before
// its headers follow, and get its response if that is public, sets no cookie, does
// not vary on a header in which they differ, and is complete within 1 MiB.
// Otherwise each sends its own request. Nothing is kept after the response, so this
// is no cache.
package collapse

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Collapser is the middleware. It is safe for concurrent use, and keeps no
// goroutine running.
type Collapser struct {
	opts    Options
	shared  atomic.Uint64
	private privateShapes

	mu        sync.Mutex
	groups    map[protocol.Key]*group
	followers int
}

// New returns a collapser, or an error that names the bad option.
func New(opts Options) (*Collapser, error) {
	opts, err := opts.filled()
	if err != nil {
		return nil, fmt.Errorf("collapse: %w", err)
	}
	return &Collapser{opts: opts, groups: make(map[protocol.Key]*group), private: privateShapes{protocol: opts.Protocol}}, nil
}

// Handler collapses the long polls that go to next.
func (c *Collapser) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch g, leads := c.join(r); {
		case g == nil:
			next.ServeHTTP(w, r)
		case leads:
			g.lead(next, w, r)
		default:
			c.follow(g, next, w, r)
		}
	})
}

// Stats returns the collapser's counters.
func (c *Collapser) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{Followers: c.followers, Shared: c.shared.Load()}
}

// follow waits for the leader's response, and sends r itself if that is not for r.
func (c *Collapser) follow(g *group, next http.Handler, w http.ResponseWriter, r *http.Request) {
	joined := time.Now()
	select {
	case <-g.done:
	case <-r.Context().Done():
		g.leave(follower)
		next.ServeHTTP(w, r) // the gate knows what to tell a canceled request
		return
	}
	switch resp := g.response; {
	case resp != nil && resp.suits(r):
		c.shared.Add(1)
		resp.write(w, c.opts.StallTimeout)
	case g.refused:
		// The leader did its waiting at the gate for all, so MaxWait is not to
		// start afresh.
		next.ServeHTTP(w, r.WithContext(middleware.Waited(r.Context(), time.Since(joined))))
	default:
		next.ServeHTTP(w, r)
	}
}
