package sim

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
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
	creator *Electric
	log     *log
	base    int           // how many of the log's writes are in the snapshot
	started chan struct{} // closed at the first row, or at removal
	written chan struct{} // closed at the last row, or at removal

	// Guarded by the Electric's mutex.
	query     *query // until the snapshot has ended
	parked    int
	used      time.Time
	gone      int             // once removed, the status that readers get
	successor string          // the handle that replaced this one, if any
	quiet     context.Context // ends at the next change or at removal; nil if nobody listens
	wake      context.CancelFunc
}

// hash starts the handles of a definition, in every instance.
func (d definition) hash() string {
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE(fmt.Append(nil, d))), 10)
}

// offsetAfter is the offset of a client that has the first n writes.
func (s *shape) offsetAfter(n int) string {
	if n == s.base {
		return "0_inf"
	}
	return strconv.Itoa(n) + "_0"
}

func (e *Electric) registerLocked(def definition, cost Snapshot) *shape {
	e.db.lastTick = max(e.db.lastTick+1, time.Now().UnixMicro())
	l := e.db.logLocked(def.Shape)
	s := &shape{
		def:     def,
		cost:    cost,
		handle:  fmt.Sprintf("%s-%d", def.hash(), e.db.lastTick),
		creator: e,
		log:     l,
		base:    len(l.writes),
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
	s.log.shapes = append(s.log.shapes, s)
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
		hangs:    cost.Hang,
		snapshot: &def.Shape,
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
		s.creator.stats.Pending--
		close(s.started)
	}
	if s.query != nil {
		close(s.written)
		s.creator.pool.cancelLocked(s.query)
	}
	s.log.shapes = slices.DeleteFunc(s.log.shapes, func(other *shape) bool { return other == s })
	e.db.pruneLocked(s.def.Shape)
	s.wakeLocked()
}

func (s *shape) wakeLocked() {
	if s.quiet != nil {
		s.wake()
		s.quiet, s.wake = nil, nil
	}
}

// A logState is a shape's log at one instant.
type logState struct {
	writes    []time.Time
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
	return logState{s.log.writes, s.gone, s.successor, s.quiet}
}
