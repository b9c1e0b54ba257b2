package sim

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// Storage says what a restart finds.
type Storage int

const (
	// StorageLost is an empty disk.
	StorageLost Storage = iota
	// StorageKept has the completed shapes. Those with a subquery are dropped when
	// the start is over.
	StorageKept
	// SlotLost is StorageKept with a new replication slot, so that every shape is
	// dropped when the start is over.
	SlotLost
)

// Health is what /v1/health reports.
type Health string

// Active serves everything, Waiting only the shapes that exist, and Starting
// nothing. What is not served waits 5 s for Active and then gets 503. A Waiting
// instance hears of no write, and finds it only when a poll times out.
const (
	Active   Health = "active"
	Waiting  Health = "waiting"
	Starting Health = "starting"
)

// A life is one run of an instance, and its context ends when that stops. The
// instance's mutex guards it.
type life struct {
	context.Context
	kill     context.CancelFunc
	requests int  // under way
	draining bool // it has had SIGTERM
}

func (l *life) listening() bool { return l.Err() == nil && !l.draining }

// A startup is an instance's way to PostgreSQL's lock. The zero value has arrived.
type startup struct {
	starting bool
	lockFree bool  // only SetHealth or Suspend holds the start up
	slotLost bool  // no shape is to outlast the start
	holder   *life // of the instance that a successor waits for
	known    int64 // the tick of the newest shape that there was at the start
	starts   int   // tells the present start's timer from those of earlier ones
}

// Stop kills the service. Unfinished snapshots are lost, and until
// [Electric.Start] every request, old or new, panics with
// [http.ErrAbortHandler]. Stopping twice is harmless.
func (e *Electric) Stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopLocked(e.life)
}

// Terminate is the slow SIGTERM. New requests are dropped at once, and a [Balancer]
// takes the instance for gone. Those under way go on and hear of writes, and that
// includes polls whose client has left. The instance stops when they have ended or
// after 15 s, and then Terminate returns.
func (e *Electric) Terminate() {
	e.mu.Lock()
	l := e.life
	l.draining = true
	e.stopIfDrainedLocked(l)
	stopTimer := after(e.mu, drainLimit, func() { e.stopLocked(l) })
	e.mu.Unlock()
	defer stopTimer()
	<-l.Done()
}

// Start brings a stopped service back, and returns at once. The service is [Waiting]
// for [Options.Startup], and serves what is on its disk. Only then does it drop the
// shapes that cannot outlast a restart. Their parked polls are not told, and time
// out with a 200.
func (e *Electric) Start(storage Storage) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.life.listening() {
		e.stopLocked(e.life)
		e.liveLocked()
	}
	if storage == StorageLost {
		e.removeAllLocked(http.StatusConflict, func(*shape) bool { return true })
	}
	e.slotLost = e.slotLost || storage == SlotLost
	e.startLocked(e.opts.Startup)
}

// SetHealth changes what the service reports and serves. [Active] does not cut a
// start short, and any other value keeps a start from ending.
func (e *Electric) SetHealth(h Health) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.health = h
	e.settleLocked()
}

// unreachable reports whether the instance has stopped listening.
func (e *Electric) unreachable() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.life.listening()
}

func (e *Electric) currentHealth() Health {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.healthLocked()
}

func (e *Electric) healthLocked() Health {
	if e.health == Active && e.starting {
		return Waiting
	}
	return e.health
}

// knowsLocked reports whether the instance can read s. Until it has the lock, it
// cannot read what another instance has created since it started.
func (e *Electric) knowsLocked(s *shape) bool {
	return !e.starting || s.tick <= e.known || s.creator == e
}

func (e *Electric) liveLocked() {
	ctx, kill := context.WithCancel(context.Background())
	e.life, e.position = &life{Context: ctx, kill: kill}, e.db.lsn
	e.db.running = append(e.db.running, e)
}

// startLocked has the instance wait for the lock, which it gets a delay after the
// holder, if there is one, has stopped.
func (e *Electric) startLocked(delay time.Duration) {
	e.removeAllLocked(http.StatusServiceUnavailable, func(s *shape) bool { return !s.complete() })
	e.starts++
	e.starting, e.lockFree, e.known = true, false, e.db.lastTick
	l, start := e.life, e.starts
	acquireLocked := func() {
		if l.Err() == nil && e.starts == start {
			e.lockFree, e.holder = true, nil
			e.settleLocked()
		}
	}
	switch {
	case e.holder != nil:
		context.AfterFunc(e.holder, func() { after(e.mu, delay, acquireLocked) })
	case delay > 0:
		after(e.mu, delay, acquireLocked)
	default:
		acquireLocked()
	}
	e.settleLocked()
}

// settleLocked ends the start if nothing holds it up, and tells those who wait for
// the instance whether it is Active.
func (e *Electric) settleLocked() {
	if e.starting && e.lockFree && e.health == Active && e.thawed.Load() == nil {
		for _, s := range e.shapesLocked() {
			if e.slotLost || s.def.Subquery() {
				e.removeSilentlyLocked(s)
			}
		}
		e.starting, e.slotLost, e.position = false, false, e.db.lsn
	}
	switch active := e.healthLocked() == Active; {
	case active && !closed(e.healthy):
		close(e.healthy)
	case !active && closed(e.healthy):
		e.healthy = make(chan struct{})
	}
}

func (e *Electric) stopIfDrainedLocked(l *life) {
	if l.draining && l.requests == 0 {
		e.stopLocked(l)
	}
}

// stopLocked ends l, unless that has ended already.
func (e *Electric) stopLocked(l *life) {
	if l.Err() != nil {
		return
	}
	l.kill()
	e.lockFree = false
	e.db.running = slices.DeleteFunc(e.db.running, func(other *Electric) bool { return other == e })
	e.pool.resetLocked()
	e.removeAllLocked(http.StatusServiceUnavailable, func(s *shape) bool { return s.creator == e && !s.complete() })
	e.resumeLocked()
}
