package sim

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Storage says what a restart finds on disk.
type Storage bool

// A restart finds the completed shapes that have no subquery, or none.
const (
	StorageKept Storage = true
	StorageLost Storage = false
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

// Stop kills the service. Unfinished snapshots are lost, and until
// [Electric.Start] every request, old or new, panics with
// [http.ErrAbortHandler]. Stopping twice is harmless.
func (e *Electric) Stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.kill()
	e.pool.resetLocked()
	for _, s := range e.handles {
		if s.creator == e && !closed(s.written) {
			e.removeLocked(s, http.StatusServiceUnavailable)
		}
	}
}

func (e *Electric) stopped() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.life.Err() != nil
}

// Start brings a stopped service back.
func (e *Electric) Start(storage Storage) {
	e.Lose(func(s Shape) bool { return storage == StorageLost || s.Subquery() })
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		e.life, e.kill = context.WithCancel(context.Background())
	}
}

// SetHealth changes what the service reports and serves.
func (e *Electric) SetHealth(h Health) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case h == Active && e.health != Active:
		close(e.healthy)
	case h != Active && e.health == Active:
		e.healthy = make(chan struct{})
	}
	e.health = h
}

// Freeze stops the database from returning rows, until [Electric.Thaw].
func (e *Electric) Freeze() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pool.frozen = true
}

// Thaw lets the queries that [Electric.Freeze] held go on.
func (e *Electric) Thaw() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pool.thawLocked()
}

// Drop removes the tables' shapes. Their parked polls get 409 with no handle.
func (e *Electric) Drop(tables ...string) {
	e.eachShape(tables, func(s *shape) { e.removeLocked(s, http.StatusConflict) })
}

// Rotate replaces the tables' shapes, with a new snapshot each. Their parked
// polls get 409 with the new handle.
func (e *Electric) Rotate(tables ...string) {
	e.eachShape(tables, func(s *shape) {
		e.removeLocked(s, http.StatusConflict)
		s.successor = e.createLocked(s.def, s.cost).handle
	})
}

// Migrate drops every shape, as a change of schema does.
func (e *Electric) Migrate() { e.Lose(func(Shape) bool { return true }) }

// Lose drops the shapes that lost picks. Their parked polls get 409 with no handle.
func (e *Electric) Lose(lost func(Shape) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.handles {
		if lost(s.def.Shape) {
			e.removeLocked(s, http.StatusConflict)
		}
	}
}

// Expire drops the shapes that nobody has asked for in the last idle, and
// returns their number.
func (e *Electric) Expire(idle time.Duration) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := len(e.handles)
	for _, s := range e.handles {
		if s.parked == 0 && closed(s.written) && time.Since(s.used) >= idle {
			e.removeLocked(s, http.StatusConflict)
		}
	}
	return before - len(e.handles)
}

// Cut makes the table's next snapshot or log body end in a dropped connection,
// after the headers and part of the body.
func (e *Electric) Cut(table string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cuts[table] = true
}

// eachShape calls f, with the lock held, on the shapes that the tables have now.
func (e *Electric) eachShape(tables []string, f func(*shape)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, table := range tables {
		for _, s := range slices.Collect(maps.Values(e.tables[table])) {
			f(s)
		}
	}
}
