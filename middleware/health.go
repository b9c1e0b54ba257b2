package middleware

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	healthTimeout = 3 * time.Second
	// downInterval is short because each moment of it adds to a recovery.
	downInterval     = 50 * time.Millisecond
	readOnlyInterval = time.Second
)

// A route is a way to the upstream, borrowed from a request that failed on it.
type route struct {
	next http.Handler
	host string
}

func (v *visit) route() route { return route{v.next, v.r.Host} }

// A checker runs one health check at a time, and repeats it while the upstream
// is not well.
type checker struct {
	mu      sync.Mutex
	running chan struct{} // closed at the end of the check; nil between checks
	again   *time.Timer
}

// lose notes that a request of the given epoch has found the upstream down.
func (g *Gate) lose(epoch uint64, cause EpochCause, via route) {
	if g.setHealth(protocol.Down, epoch, cause) {
		g.checkHealth(via)
	}
}

// setHealth records what was found in an epoch, and reports whether that is news.
// While the upstream is down the initial bucket is paused; with the new epoch,
// that holds every request.
func (g *Gate) setHealth(h protocol.Health, epoch uint64, cause EpochCause) (changed bool) {
	g.change(func(s *state) []ChangeKind {
		if changed = h != s.health && epoch == g.cache.Epoch(); !changed {
			return nil
		}
		if s.health = h; h != protocol.Down {
			return []ChangeKind{UpstreamChanged}
		}
		return append([]ChangeKind{UpstreamChanged}, g.endEpochLocked(s, epoch, cause)...)
	})
	return changed
}

// checkHealth starts a check unless one is running, and returns a channel that is
// closed when the gate has acted on its result.
func (g *Gate) checkHealth(via route) <-chan struct{} {
	c := &g.checker
	c.mu.Lock()
	defer c.mu.Unlock()
	if g.draining.Err() != nil {
		return g.draining.Done()
	}
	if c.running == nil {
		c.running = make(chan struct{})
		go g.runCheck(via)
	}
	return c.running
}

func (g *Gate) runCheck(via route) {
	epoch := g.cache.Epoch()
	if health, known := g.askHealth(via); known {
		g.setHealth(health, epoch, CauseUnhealthy)
	}

	c := &g.checker
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.running)
	c.running = nil
	c.cancelLocked()
	switch again := func() { g.checkHealth(via) }; g.state.Load().health {
	case protocol.Down:
		c.again = time.AfterFunc(downInterval, again)
	case protocol.ReadOnly:
		c.again = time.AfterFunc(readOnlyInterval, again)
	}
}

// askHealth sends the protocol's health request, which carries nothing of any
// client's.
func (g *Gate) askHealth(via route) (health protocol.Health, known bool) {
	defer func() {
		// A handler that was not written for this request has not shown the
		// upstream to be down, and has no server here to catch its panic.
		if recover() != nil {
			health, known = protocol.Up, true
		}
	}()
	var fault healthFault
	ctx, cancel := context.WithTimeout(g.draining, healthTimeout)
	defer cancel()
	ctx = context.WithValue(ctx, reporterKey{}, &fault)
	ctx = context.WithValue(ctx, chi.RouteCtxKey, chi.NewRouteContext())

	method, path := g.opts.Protocol.HealthCheck()
	r := &http.Request{
		Method: method, URL: &url.URL{Path: path}, RequestURI: path, Host: via.host,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Body: http.NoBody,
	}
	a, _ := record(via.next, r.WithContext(ctx), func(protocol.Answer) bool { return true })
	switch {
	case Fault(fault) == Exhausted, g.draining.Err() != nil:
		return 0, false
	case a.Status == 0, ctx.Err() != nil:
		return protocol.Down, true
	default:
		return g.opts.Protocol.Health(a), true
	}
}

// stop waits for the last check of a gate that drains.
func (c *checker) stop() {
	c.mu.Lock()
	running := c.running
	c.mu.Unlock()
	if running != nil {
		<-running
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelLocked()
}

func (c *checker) cancelLocked() {
	if c.again != nil {
		c.again.Stop()
	}
}

// A healthFault notes the fault of a health check, and leaves it to the proxy.
type healthFault Fault

func (h *healthFault) report(f Fault) bool {
	*h = healthFault(f)
	return false
}
