package proxy

import (
	"context"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	// maxSpares bounds the connections that have been made ahead, or are being made.
	maxSpares = 1024
	// spareIdleTime is short, since a server may give each connection a thread.
	spareIdleTime = 3 * time.Second
)

// A spare is a connection for a request that still waits at the gate. After a fault those
// go in rounds, and a round that had to connect first would take twice as long.
type spare struct {
	began  time.Time
	cancel context.CancelFunc
	done   chan struct{} // closed when the rest is set
	link   *link
	err    error
	keep   func() bool // keeps cancel from closing the link
}

// connectAhead sees to it that there are connections for r, and for the requests that are
// expected to follow it.
func (p *Proxy) connectAhead(r *http.Request) {
	expected := middleware.Expected(r.Context())
	if expected == 0 {
		return
	}
	notBefore := p.notBefore(r)
	p.connectingAhead.Lock()
	defer p.connectingAhead.Unlock()
	for range min(1+expected, maxSpares) - p.direct.countSince(notBefore) - p.spares.countSince(notBefore) {
		s := p.newSpare()
		p.spares.put(s, s.began)
	}
}

func (p *Proxy) newSpare() *spare {
	ctx, cancel := context.WithCancel(context.Background())
	s := &spare{began: time.Now(), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		if s.link, s.err = p.connect(ctx); s.err == nil {
			s.keep = context.AfterFunc(ctx, func() { _ = s.link.Close() })
		}
	}()
	return s
}

// await waits for the connection. A request that made its own instead could be left behind
// the spares, by a server that accepts only so many at once.
func (s *spare) await(ctx context.Context) (*link, error) {
	defer s.cancel()
	select {
	case <-s.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.err == nil {
		s.keep()
	}
	return s.link, s.err
}

// ended reports whether the attempt to connect is over.
func (s *spare) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Close has given the descriptor back when it returns, if the connection had been made.
func (s *spare) Close() error {
	s.cancel()
	if s.ended() && s.err == nil {
		return s.link.Close()
	}
	return nil
}

// takeSpare returns the oldest spare, unless it is from before notBefore or has failed. Such
// a failure may be old news.
func (p *Proxy) takeSpare(notBefore time.Time) *spare {
	for {
		s, ok := p.spares.getOldest()
		switch {
		case !ok:
			return nil
		case s.began.Before(notBefore), s.ended() && s.err != nil:
			_ = s.Close()
		default:
			return s
		}
	}
}
