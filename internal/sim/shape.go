package sim

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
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
	tick    int64 // ends the handle, and is larger for a newer shape
	creator *Electric
	log     *log
	base    int           // how many of the log's writes are in the snapshot
	started chan struct{} // closed at the first row, or at removal
	written chan struct{} // closed at the last row, or at removal

	// Guarded by the Electric's mutex.
	query     *query // until the snapshot has ended
	parked    int
	used      time.Time
	gone      int             // once failed or removed, the status that readers get
	silent    bool            // it was removed without a word to its parked polls
	successor string          // the handle that replaced this one, if any
	quiet     context.Context // ends at the next change or at removal; nil if nobody listens
	wake      context.CancelFunc
}

// hash starts the handles of a definition, in every instance.
func (d definition) hash() string {
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE(fmt.Append(nil, d))), 10)
}

func byAge(a, b *shape) int { return cmp.Compare(a.tick, b.tick) }

// offsetAfter is the offset of a client that has these writes, the first of the log.
func (s *shape) offsetAfter(writes []write) string {
	if len(writes) == s.base {
		return "0_inf"
	}
	return strconv.Itoa(writes[len(writes)-1].lsn) + "_0"
}

// complete reports whether the whole snapshot is on disk. It needs the lock.
func (s *shape) complete() bool { return s.gone == 0 && closed(s.written) }

// endLocked ends the snapshot, if that still runs, and gives its readers status.
func (s *shape) endLocked(status int) {
	if s.gone != 0 {
		return
	}
	s.gone = status
	if !closed(s.started) {
		s.creator.stats.Pending--
		close(s.started)
	}
	if s.query != nil {
		close(s.written)
		s.creator.pool.cancelLocked(s.query)
	}
}

func (s *shape) wakeLocked() {
	if s.quiet != nil {
		s.wake()
		s.quiet, s.wake = nil, nil
	}
}

// shapesLocked returns the registered shapes, oldest first.
func (e *Electric) shapesLocked() []*shape { return slices.SortedFunc(maps.Values(e.handles), byAge) }

func (e *Electric) registerLocked(def definition, cost Snapshot) *shape {
	e.db.lastTick = max(e.db.lastTick+1, time.Now().UnixMicro())
	l := e.db.logLocked(def.Shape)
	s := &shape{
		def:     def,
		cost:    cost,
		handle:  fmt.Sprintf("%s-%d", def.hash(), e.db.lastTick),
		tick:    e.db.lastTick,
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
		s.endLocked(status)
		s.wakeLocked()
		after(e.mu, removalDelay, func() { e.forgetLocked(s) })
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
	s.endLocked(status)
	e.forgetLocked(s)
	s.wakeLocked()
}

func (e *Electric) removeAllLocked(status int, picks func(*shape) bool) {
	for _, s := range e.shapesLocked() {
		if picks(s) {
			e.removeLocked(s, status)
		}
	}
}

// removeSilentlyLocked forgets s, and leaves its parked polls to time out on a log
// that no longer grows.
func (e *Electric) removeSilentlyLocked(s *shape) {
	s.endLocked(http.StatusConflict)
	e.forgetLocked(s)
	s.silent, s.log = true, &log{writes: s.log.writes}
}

// forgetLocked takes s out of the storage, if it is still there.
func (e *Electric) forgetLocked(s *shape) {
	if e.handles[s.handle] != s {
		return
	}
	delete(e.handles, s.handle)
	delete(e.tables[s.def.Table], s.def)
	if len(e.tables[s.def.Table]) == 0 {
		delete(e.tables, s.def.Table)
	}
	s.log.shapes = slices.DeleteFunc(s.log.shapes, func(other *shape) bool { return other == s })
	e.db.pruneLocked(s.def.Shape)
}

// A logState is a shape's log at one instant.
type logState struct {
	writes    []write
	position  int // the instance's
	schema    string
	gone      int
	silent    bool
	successor string
	quiet     context.Context // ends when this state is out of date
}

// end returns the LSN of the last write, or 0.
func (l logState) end() int {
	if len(l.writes) == 0 {
		return 0
	}
	return l.writes[len(l.writes)-1].lsn
}

func (e *Electric) state(s *shape) logState {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.quiet == nil {
		s.quiet, s.wake = context.WithCancel(context.Background())
	}
	s.used = time.Now()
	return logState{
		writes: s.log.writes, position: e.position, schema: e.db.schemaLocked(s.def.Table),
		gone: s.gone, silent: s.silent, successor: s.successor, quiet: s.quiet,
	}
}
