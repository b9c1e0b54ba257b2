package proxy

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	// farFrom is the round trip from which it pays to connect ahead.
	farFrom = 10 * time.Millisecond
	// maxSpares bounds the connections that have been made ahead, or are being made.
	maxSpares = 1024
	// spareIdleTime is below the 5s after which some servers answer a connection that has
	// brought no request with a 408.
	spareIdleTime = 3 * time.Second
)

// Spares are connections for the requests that still wait at the gate. After a fault those
// go in rounds, and a round that had to connect first would take twice as long.
type spares struct {
	pool[*conn]
	dialing atomic.Int64
	ctx     context.Context // ends when the proxy is closed
	stop    context.CancelFunc
}

func newSpares() *spares {
	s := &spares{pool: pool[*conn]{maxIdleTime: spareIdleTime}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// connectAhead makes a spare for each request that is expected to follow r.
func (p *Proxy) connectAhead(r *http.Request, notBefore time.Time) {
	if !p.roundTrip.atLeast(farFrom) {
		return
	}
	wanted := min(middleware.Expected(r.Context()), maxSpares)
	if wanted == 0 {
		return
	}
	s := p.spares
	missing := int64(wanted - p.direct.countSince(notBefore) - s.countSince(notBefore))
	for s.dialing.Add(1) <= missing {
		go func() {
			defer s.dialing.Add(-1)
			if l, err := p.connect(s.ctx); err == nil { // a request's own dial reports the failure
				s.put(newConn(l), l.dialed)
			}
		}()
	}
	s.dialing.Add(-1)
}

// idleConn returns a connection that was dialed at notBefore or later, or nil.
func (p *Proxy) idleConn(notBefore time.Time) *conn {
	if c, ok := p.direct.get(notBefore); ok {
		return c
	}
	c, ok := p.spares.get(notBefore)
	if ok && p.tls != nil && !c.takeTickets() {
		_ = c.Close()
		return nil
	}
	return c
}
