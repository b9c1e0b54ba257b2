// Package upstream holds all that is believed of one instance of the upstream: its
// health, which resources exist, and how far to trust that.
//
// It believes evidence. A fault only makes resources doubted, and [Checks] then
// confirms them as fast as the answers allow. An epoch is declared once a handle
// that was confirmed has been shown to be lost. The health check can say that the
// upstream is down, but a real request's success outranks it.
package upstream

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// Why resources came to be doubted.
const (
	CauseUnreachable = "unreachable"
	CauseUnhealthy   = "unhealthy"
	CauseSurprises   = "surprises"
)

// A State is what changes rarely.
type State struct {
	Health protocol.Health
	Since  time.Time // when Health last changed
	// Standby says that the upstream is read-only, and not because it has just restarted.
	Standby bool
	// Holding says that requests are to wait: one has failed for want of the
	// upstream, and nothing has shown it to be back.
	Holding bool
	// Doubted is when all resources were last doubted. Connections from before
	// may lead to another instance.
	Doubted time.Time
	// Drops are the latest dropped connections after which a check found the upstream active.
	Drops Drops

	Epoch        uint64
	EpochCause   string
	EpochStarted time.Time

	// suspicion is the cause of a doubt under which no loss has shown yet.
	suspicion string
	// overruled says that the health check has failed while requests succeeded.
	overruled bool
}

// Drops are connections that the upstream has dropped, perhaps because it has restarted.
type Drops struct {
	Count int
	// Since is shortly before the first drop, so that any request sent earlier had arrived.
	Since time.Time
}

// An Upstream is safe for concurrent use. It runs a goroutine only for the length
// of a health check.
type Upstream struct {
	// Checks paces the requests for doubted resources, and Wave those for ready ones.
	Checks Checks
	Wave   Wave

	cache   *shapecache.Cache
	changed func(before, after State)
	served  atomic.Uint64 // answers that showed a resource, ever
	state   atomic.Pointer[State]

	mu     sync.Mutex // orders the changes of state, and guards what follows
	losses losses
	health health
}

// New returns an upstream that is taken to be up. It calls changed, with no lock
// held, after each change of its state.
func New(p protocol.Protocol, changed func(before, after State)) *Upstream {
	u := &Upstream{cache: shapecache.New(), changed: changed}
	u.health = health{protocol: p, trials: make(chan struct{}), news: make(chan struct{})}
	u.state.Store(&State{Since: time.Now(), EpochStarted: time.Now()})
	return u
}

// State returns the state as it is now.
func (u *Upstream) State() State { return *u.state.Load() }

// Resolve says what is believed of a resource.
func (u *Upstream) Resolve(key protocol.Key) shapecache.Entry {
	return u.cache.Resolve(shapecache.Key(key))
}

// Delete forgets a resource that the upstream has deleted, and all that have its handle.
func (u *Upstream) Delete(key protocol.Key, handle string) {
	u.cache.Delete(shapecache.Key(key))
	if handle != "" {
		u.cache.DeleteHandle(handle)
	}
}

// Count counts the resources that are ready, or those that are doubted.
func (u *Upstream) Count(s shapecache.State) int { return u.cache.Count(s) }

// Read takes in what the answer to a read, which carried handle, shows of its
// resource. It reports whether that bears out what was believed.
func (u *Upstream) Read(e shapecache.Entry, handle string, lesson protocol.Lesson) (confirmed bool) {
	exists, moved := lesson.Verdict == protocol.Exists, lesson.Verdict == protocol.Moved
	switch {
	case e.State() == shapecache.Ready && (exists || moved) && (lesson.Handle == "" || e.Has(lesson.Handle)):
		e.Confirm() // at most, the client is behind
		return true
	case exists && (e.State() != shapecache.Ready || lesson.Handle == handle):
		e.Learn(lesson.Handle) // two instances may each have it, under their own handles
	case moved && !e.Has(lesson.Handle):
		u.Lost(e)
	case exists, lesson.Verdict == protocol.Gone:
		e.Forget()
	}
	return false
}

// change edits a copy of the state under the lock, and puts it in force.
func (u *Upstream) change(edit func(*State)) {
	u.mu.Lock()
	before := u.State()
	after := before
	edit(&after)
	if after.Health != before.Health {
		after.Since = time.Now()
	}
	if before.Health == protocol.Down {
		u.health.faulted = time.Now()
	}
	after.Standby = after.Health == protocol.ReadOnly && time.Since(u.health.faulted) >= startup
	u.state.Store(&after)
	if after.Health != before.Health || after.Holding != before.Holding {
		close(u.health.news)
		u.health.news = make(chan struct{})
	}
	u.scheduleLocked()
	u.mu.Unlock()

	if after != before {
		u.changed(before, after)
	}
}
