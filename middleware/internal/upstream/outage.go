package upstream

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

const (
	// downInterval is short because each moment of it adds to a recovery.
	downInterval     = 50 * time.Millisecond
	readOnlyInterval = time.Second
	// startup is for how long after a fault a read-only upstream is taken to be starting,
	// as every instance is read-only then. Meanwhile it is asked as often as one that is down.
	startup = 2 * time.Second
	// trialTicks is after how many down intervals a real request is let through.
	trialTicks = 2
)

// Unreachable notes that the request which resolved e could not connect.
func (u *Upstream) Unreachable(e shapecache.Entry) {
	if e.Outdated() || u.State().Holding {
		return
	}
	u.change(func(s *State) {
		if !e.Outdated() {
			u.loseLocked(s, CauseUnreachable, true)
		}
	})
}

// Answered notes that a real request has had an answer.
func (u *Upstream) Answered(e shapecache.Entry, a protocol.Answer, v protocol.Verdict) {
	served := v == protocol.Exists || v == protocol.Moved
	if served {
		u.served.Add(1)
	}
	switch s := u.state.Load(); {
	case s.Health == protocol.Down:
		u.change(func(s *State) {
			blind := u.health.target == nil || s.overruled
			if s.Health == protocol.Down && !e.Outdated() && (served || blind && !a.Unavailable()) {
				s.Health, s.Holding, s.overruled = protocol.Up, false, true
				u.checkLocked()
			}
		})
	case s.overruled:
		u.Refresh(watchInterval) // one that passes restores the target's credit
	}
}

// ServedBefore notes that a client has a handle from this address. Until the upstream has
// been seen to serve, that counts as a health check that has passed: the gate may have
// started while a router had no route.
func (u *Upstream) ServedBefore() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.health.passed = u.health.passed || u.served.Load() == 0
}

// Outage finds out whether a request's failure was the whole upstream's. With
// plain, the answer was one that the upstream itself may well have meant, which is
// worth a check only if the target has been seen to answer otherwise.
func (u *Upstream) Outage(ctx context.Context, e shapecache.Entry, plain bool) bool {
	u.mu.Lock()
	worthwhile := !u.State().overruled && (!plain || u.health.passed)
	u.mu.Unlock()
	if worthwhile && !e.Outdated() && !u.State().Holding {
		u.awaitCheck(ctx, true)
	}
	return e.Outdated() || u.State().Holding
}

// A Need is what a request needs of the upstream.
type Need struct {
	// Create says that a read-only upstream has turned the request away.
	Create bool
	// Repeatable says that the request loses nothing by being sent in vain.
	Repeatable bool
}

// Meets reports whether a request with that need has no cause to wait.
func (s State) Meets(n Need) bool { return !s.Holding && (!n.Create || s.Health != protocol.ReadOnly) }

// Await waits until the upstream meets a need, or until the request is to be sent
// as a trial. It fails with [admission.ErrFull] if maxWaiters are waiting, or with
// the cause of ctx.
func (u *Upstream) Await(ctx context.Context, n Need, maxWaiters int) error {
	h := &u.health
	u.mu.Lock()
	defer u.mu.Unlock()
	if h.waiters >= maxWaiters {
		return admission.ErrFull
	}
	h.waiters++
	defer func() { h.waiters-- }()
	u.scheduleLocked()

	for tried := false; !tried && !u.State().Meets(n); {
		news, trials := h.news, h.trials
		if !n.Repeatable && h.passed {
			trials = nil // the health check can be trusted to end the wait
		}
		u.mu.Unlock()
		select {
		case <-news:
		case <-trials:
			tried = true
		case <-ctx.Done():
		}
		if u.mu.Lock(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Waiters counts the requests in [Upstream.Await].
func (u *Upstream) Waiters() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.health.waiters
}

// loseLocked notes that the upstream is down. Only a request's failure holds other
// requests: on a check alone, the next is sent to see for itself.
func (u *Upstream) loseLocked(s *State, cause string, hold bool) {
	if s.Health != protocol.Down {
		u.doubtLocked(s, cause)
	}
	s.Health, s.Holding = protocol.Down, s.Holding || hold
}

// scheduleLocked keeps a timer running while there is something to wait for.
func (u *Upstream) scheduleLocked() {
	h, s := &u.health, u.state.Load()
	var interval time.Duration
	switch {
	case h.closed, h.target == nil && h.waiters == 0:
	case s.Holding, s.Health == protocol.ReadOnly && !s.Standby:
		interval = downInterval
	case s.Health == protocol.ReadOnly:
		interval = readOnlyInterval
	}
	if interval == h.interval {
		return
	}
	if h.timer != nil {
		h.timer.Stop()
	}
	if h.interval = interval; interval > 0 {
		h.timer = time.AfterFunc(interval, u.tick)
	}
}

func (u *Upstream) tick() {
	h := &u.health
	u.mu.Lock()
	defer u.mu.Unlock()
	// Where the check cannot connect, no other request can.
	if h.ticks++; u.state.Load().Holding && h.ticks%trialTicks == 0 && !h.unreachable {
		select {
		case h.trials <- struct{}{}:
		default:
		}
	}
	u.checkLocked()
	h.interval = 0
	u.scheduleLocked()
}
