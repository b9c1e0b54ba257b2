package proxy

import (
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdle bounds each pool. It is above the default limit on polls, which
	// come back all at once after a change, and are sent again right away.
	maxIdle = 16_384
	// maxAge retires a connection, so that traffic follows a change in DNS.
	maxAge = time.Minute
)

// A pool keeps idle connections, and hands out the one used last.
type pool[C io.Closer] struct {
	maxIdleTime time.Duration

	mu     sync.Mutex
	idle   []idleConn[C] // oldest first
	reaper *time.Timer
	closed bool
}

type idleConn[C io.Closer] struct {
	conn          C
	dialed, since time.Time
}

// get returns a connection dialed at notBefore or later. It closes one that is older
// and looks no further, so that no request can empty the pool.
func (p *pool[C]) get(notBefore time.Time) (c C, ok bool) {
	e, ok := p.pop()
	if ok && e.dialed.Before(notBefore) {
		_ = e.conn.Close()
		return c, false
	}
	return e.conn, ok
}

// getOldest returns the connection that has been idle for longest.
func (p *pool[C]) getOldest() (c C, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return c, false
	}
	c, p.idle[0] = p.idle[0].conn, idleConn[C]{}
	p.idle = p.idle[1:]
	return c, true
}

// countSince counts the connections that have become idle at t or later.
func (p *pool[C]) countSince(t time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, _ := slices.BinarySearchFunc(p.idle, t, func(e idleConn[C], t time.Time) int { return e.since.Compare(t) })
	return len(p.idle) - first
}

// closeOne closes an idle connection, and reports whether there was one.
func (p *pool[C]) closeOne() bool {
	e, ok := p.pop()
	if ok {
		_ = e.conn.Close()
	}
	return ok
}

func (p *pool[C]) pop() (e idleConn[C], ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return e, false
	}
	e, p.idle[last] = p.idle[last], idleConn[C]{}
	p.idle = p.idle[:last]
	return e, true
}

// put keeps c, or closes it if it is too old or there is no room.
func (p *pool[C]) put(c C, dialed time.Time) {
	now := time.Now()
	p.mu.Lock()
	keep := !p.closed && len(p.idle) < maxIdle && now.Sub(dialed) < maxAge
	if keep {
		p.idle = append(p.idle, idleConn[C]{c, dialed, now})
		p.scheduleLocked()
	}
	p.mu.Unlock()
	if !keep {
		_ = c.Close()
	}
}

func (p *pool[C]) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.reap()
}

func (p *pool[C]) scheduleLocked() {
	if p.reaper == nil && len(p.idle) > 0 {
		p.reaper = time.AfterFunc(p.maxIdleTime/4, p.reap)
	}
}

// reap closes the connections that would be idle for too long by its next run.
func (p *pool[C]) reap() {
	p.mu.Lock()
	n := 0
	for n < len(p.idle) && (p.closed || time.Since(p.idle[n].since) >= p.maxIdleTime*3/4) {
		n++
	}
	expired := slices.Clone(p.idle[:n])
	p.idle = slices.Delete(p.idle, 0, n)
	if p.reaper != nil {
		p.reaper.Stop()
		p.reaper = nil
	}
	p.scheduleLocked()
	p.mu.Unlock()

	for _, e := range expired {
		_ = e.conn.Close()
	}
}
