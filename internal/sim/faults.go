package sim

import (
	"maps"
	"net/http"
	"slices"
	"time"
)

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
	e.pool.frozen = false
	e.pool.releaseLocked()
}

// Suspend freezes the whole instance, as SIGSTOP does. Connections are accepted,
// but nothing is answered, and parked polls neither wake nor time out. It lasts
// until [Electric.Resume] or [Electric.Stop].
func (e *Electric) Suspend() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() == nil && e.thawed.CompareAndSwap(nil, new(make(chan struct{}))) {
		e.pool.suspended = true
	}
}

// Resume ends [Electric.Suspend]. What was held is answered from the log as it is now.
func (e *Electric) Resume() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.resumeLocked()
}

func (e *Electric) resumeLocked() {
	if thawed := e.thawed.Swap(nil); thawed != nil {
		close(*thawed)
		e.pool.suspended = false
		e.pool.releaseLocked()
		e.settleLocked()
	}
}

// SlowReads makes every snapshot read, log read and subset of the table wait d
// before it looks at the log. A poll waits when it arrives, and not when it wakes.
// A plain offset=now does not wait. A d of 0 ends that.
func (e *Electric) SlowReads(table string, d time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.slow[table] = d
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
	e.removeAllLocked(http.StatusConflict, func(s *shape) bool { return lost(s.def.Shape) })
}

// Expire drops the shapes that nobody has asked for in the last idle, and
// returns their number.
func (e *Electric) Expire(idle time.Duration) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := len(e.handles)
	e.removeAllLocked(http.StatusConflict, func(s *shape) bool {
		return s.parked == 0 && closed(s.written) && time.Since(s.used) >= idle
	})
	return before - len(e.handles)
}

// eachShape calls f, with the lock held, on the shapes that the tables have now.
func (e *Electric) eachShape(tables []string, f func(*shape)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, table := range tables {
		for _, s := range slices.SortedFunc(maps.Values(e.tables[table]), byAge) {
			f(s)
		}
	}
}
