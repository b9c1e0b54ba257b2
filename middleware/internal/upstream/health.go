package upstream

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	checkTimeout = 3 * time.Second
	// watchInterval is how often a watched upstream is checked when all is well.
	watchInterval = 2 * time.Second
	// inTransit is how many round trips a request may need to reach the upstream, on a
	// new connection with TLS.
	inTransit = 4
)

// What a [Target] returns in place of an answer.
var (
	ErrUnreachable  = errors.New("no connection could be made")
	ErrInconclusive = errors.New("the check could not be sent")
)

// A Target sends the health request. An answer with status 0 is none.
type Target func(context.Context) (protocol.Answer, error)

// health is the part of an Upstream that asks, and that holds requests meanwhile.
type health struct {
	protocol protocol.Protocol
	target   Target
	closed   bool

	running *check // one at a time, even if the target ignores its context
	again   bool   // another is to follow it
	checked time.Time
	faulted time.Time // when the upstream was last down, or dropped a connection
	drops   Drops     // since a check last found it active
	// quickest is the least time in which a check has passed, or zero.
	quickest time.Duration
	// passed says that the target has answered well before, so that a 404 or a 500
	// from it is news.
	passed      bool
	served      uint64 // by the upstream, when the last check began
	unreachable bool   // at the last check

	timer    *time.Timer
	interval time.Duration // of the timer; 0 while none is due
	ticks    int
	waiters  int
	trials   chan struct{} // lets one waiter go
	news     chan struct{} // closed when Health or Holding changes
}

type check struct {
	began    time.Time
	stop     context.CancelFunc
	judged   chan struct{} // closed when the state shows the result
	returned chan struct{} // closed when the target has returned
	accuser  bool          // a request has failed, so bad news holds the others
}

// SetTarget says where health is asked. With nil, it is not.
func (u *Upstream) SetTarget(t Target) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.health.target = t
}

// Check asks for the upstream's health now, and waits for the result.
func (u *Upstream) Check(ctx context.Context) { u.awaitCheck(ctx, false) }

// Refresh starts a check unless there was one within age, and does not wait.
func (u *Upstream) Refresh(age time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.health.checked.IsZero() || time.Since(u.health.checked) > age {
		u.checkLocked()
	}
}

// Dropped notes that a connection has been dropped. It starts a check now, or as soon as
// the one under way has ended, and does not wait.
func (u *Upstream) Dropped() {
	h := &u.health
	u.mu.Lock()
	defer u.mu.Unlock()
	h.again, h.faulted = h.running != nil, time.Now()
	if h.drops.Count == 0 {
		h.drops.Since = h.faulted
	}
	h.drops.Count++
	u.checkLocked()
}

// RoundTrip returns how far away the upstream is, or zero if no check has shown that.
func (u *Upstream) RoundTrip() time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.health.quickest
}

// Watch checks at intervals until ctx ends. Each time it asks current which
// upstream that is.
func Watch(ctx context.Context, current func() *Upstream) {
	for ticker := time.Tick(watchInterval); ctx.Err() == nil; {
		current().Refresh(0)
		select {
		case <-ticker:
		case <-ctx.Done():
		}
	}
}

// Close stops the checks, and waits for the last one for as long as ctx lasts.
func (u *Upstream) Close(ctx context.Context) {
	u.mu.Lock()
	c := u.health.running
	u.health.closed = true
	u.scheduleLocked()
	u.mu.Unlock()
	if c != nil {
		c.stop()
		await(ctx, c.returned)
	}
}

// awaitCheck waits for a check that begins after the call. One that is under way
// may bring news from before the caller's failure.
func (u *Upstream) awaitCheck(ctx context.Context, accuser bool) {
	u.mu.Lock()
	c := u.health.running
	if c != nil {
		c.accuser = c.accuser || accuser
		u.mu.Unlock()
		if await(ctx, c.judged); u.State().Holding {
			return
		}
		u.mu.Lock()
	}
	if c = u.checkLocked(); c != nil {
		c.accuser = c.accuser || accuser
	}
	u.mu.Unlock()
	if c != nil {
		await(ctx, c.judged)
	}
}

// checkLocked returns the check under way, which it starts if it can.
func (u *Upstream) checkLocked() *check {
	h := &u.health
	if h.running != nil || h.target == nil || h.closed {
		return h.running
	}
	ctx, stop := context.WithTimeout(context.Background(), checkTimeout)
	c := &check{began: time.Now(), stop: stop, judged: make(chan struct{}), returned: make(chan struct{})}
	h.running, h.checked = c, c.began
	served := h.served
	h.served = u.served.Load()
	inTime := context.AfterFunc(ctx, func() {
		u.change(func(s *State) { u.judgeLocked(s, c, served, protocol.Answer{}, nil) })
		close(c.judged)
	})
	go func(target Target) {
		defer close(c.returned)
		defer stop()
		a, err := target(ctx)
		judge := inTime()
		u.change(func(s *State) {
			h.running = nil
			if judge {
				u.judgeLocked(s, c, served, a, err)
			}
			if h.again {
				h.again = false
				u.checkLocked()
			}
		})
		if judge {
			close(c.judged)
		}
	}(h.target)
	return c
}

// judgeLocked acts on the result of a check. Bad news that no request has asked for
// is disregarded if more have been served than at the start of the check before.
func (u *Upstream) judgeLocked(s *State, c *check, served uint64, a protocol.Answer, err error) {
	h := &u.health
	if h.closed || errors.Is(err, ErrInconclusive) {
		return
	}
	h.unreachable = errors.Is(err, ErrUnreachable)
	found := protocol.Down
	if a.Status != 0 && !h.unreachable && (!a.Unserved() || !h.passed) {
		found = h.protocol.Health(a)
	}
	switch {
	case found != protocol.Down:
		if s.Health == protocol.ReadOnly && found == protocol.Up { // only now does it drop what it cannot keep
			u.distrustLocked(s, s.unlessDeclared(CauseUnhealthy))
		}
		if found == protocol.Up && h.drops.Count > 0 && !h.again {
			s.Drops = Drops{h.drops.Count, h.drops.Since.Add(-inTransit * time.Since(c.began))}
			h.drops = Drops{}
		}
		h.quickest = min(cmp.Or(h.quickest, checkTimeout), max(time.Since(c.began), time.Nanosecond))
		u.Wave.setRoundTrip(h.quickest)
		h.passed, s.overruled = h.passed || !a.Unserved(), false
		s.Health, s.Holding = found, false
	case s.overruled && !h.unreachable:
		s.Health, s.Holding = protocol.Up, false
	case c.accuser || u.served.Load() == served:
		u.loseLocked(s, CauseUnhealthy, c.accuser)
	}
}

func await(ctx context.Context, event <-chan struct{}) {
	select {
	case <-event:
	case <-ctx.Done():
	}
}
