package sim

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"
	"time"
)

// A definition is everything that tells one shape from another, normalised.
type definition struct {
	Shape
	params, columns          string
	fullReplica, changesOnly bool
}

// A shape is a registered definition and its log.
type shape struct {
	def     definition
	cost    Snapshot
	handle  string
	started chan struct{} // closed at the first row, or at removal
	written chan struct{} // closed at the last row, or at removal

	// Guarded by the Electric's mutex.
	query     *query // until the snapshot has ended
	changes   int    // rows in the log after the snapshot
	parked    int
	used      time.Time
	gone      int             // once removed, the status that readers get
	successor string          // the handle that replaced this one, if any
	quiet     context.Context // ends at the next change or at removal; nil if nobody listens
	wake      context.CancelFunc
}

// offsetAfter is the offset of a client that has the snapshot and n changes.
func offsetAfter(n int) string {
	if n == 0 {
		return "0_inf"
	}
	return strconv.Itoa(n) + "_0"
}

func (e *Electric) registerLocked(def definition, cost Snapshot) *shape {
	e.lastTick = max(e.lastTick+1, time.Now().UnixMicro())
	s := &shape{
		def:     def,
		cost:    cost,
		handle:  fmt.Sprintf("%d-%d", crc32.ChecksumIEEE(fmt.Append(nil, def)), e.lastTick),
		started: make(chan struct{}),
		written: make(chan struct{}),
		used:    time.Now(),
	}
	e.addLocked(s)
	return s
}

func (e *Electric) addLocked(s *shape) {
	if e.tables[s.def.Table] == nil {
		e.tables[s.def.Table] = make(map[definition]*shape)
	}
	e.tables[s.def.Table][s.def] = s
	e.handles[s.handle] = s
}

// createLocked registers a shape and queues its snapshot, which runs whether or
// not anybody waits for it.
func (e *Electric) createLocked(def definition, cost Snapshot) *shape {
	if def.changesOnly {
		cost.Time, cost.FirstRow = 0, 0
	}
	s := e.registerLocked(def, cost)
	fail := func(status int) {
		e.stats.Failed++
		e.removeLocked(s, status)
	}
	s.query = &query{
		firstRow: min(cmp.Or(cost.FirstRow, cost.Time), cost.Time),
		total:    cost.Time,
		onRow: func() {
			if cost.Fail != 0 {
				fail(cost.Fail)
				return
			}
			e.stats.Pending--
			close(s.started)
		},
		onDone: func() {
			e.stats.Done++
			s.query = nil
			close(s.written)
		},
		onFail: func() { fail(http.StatusServiceUnavailable) },
	}
	e.stats.Started++
	e.stats.Pending++
	e.stats.PeakPending = max(e.stats.PeakPending, e.stats.Pending)
	e.pool.submitLocked(s.query)
	return s
}

// removeLocked forgets s and answers everybody who waits on it with status.
func (e *Electric) removeLocked(s *shape, status int) {
	if s.gone != 0 {
		return
	}
	s.gone = status
	delete(e.handles, s.handle)
	delete(e.tables[s.def.Table], s.def)
	if len(e.tables[s.def.Table]) == 0 {
		delete(e.tables, s.def.Table)
	}
	if !closed(s.started) {
		e.stats.Pending--
		close(s.started)
	}
	if s.query != nil {
		close(s.written)
		e.pool.cancelLocked(s.query)
	}
	e.wakeLocked(s)
}

func (e *Electric) wakeLocked(s *shape) {
	if s.quiet != nil {
		s.wake()
		s.quiet, s.wake = nil, nil
	}
}

// A logState is a shape's log at one instant.
type logState struct {
	changes   int
	gone      int
	successor string
	quiet     context.Context // ends when this state is out of date
}

func (e *Electric) state(s *shape) logState {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.quiet == nil {
		s.quiet, s.wake = context.WithCancel(context.Background())
	}
	s.used = time.Now()
	return logState{s.changes, s.gone, s.successor, s.quiet}
}
