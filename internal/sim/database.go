package sim

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// DatabaseOptions configures a [Database]. With the zero value every query takes
// its [Snapshot.Time], however many run at once.
type DatabaseOptions struct {
	// Cores, if set, is how many queries can run at full speed. Any more share them.
	Cores int
	// Contention is the work that each query beyond Cores adds to all: with 0.01
	// and 50 such queries, the database gets 1/1.5 as much done.
	Contention float64
	// Query, if set, does the work of each snapshot, in place of the times and
	// cores. It calls firstRow when it has one, and returns after the last or when
	// ctx ends. It is called concurrently.
	Query func(ctx context.Context, shape Shape, firstRow func()) error
}

// Database is the PostgreSQL behind one or more instances of [Electric]. They
// share its cores, and its writes reach them all.
type Database struct {
	query func(context.Context, Shape, func()) error

	mu        sync.Mutex // also guards the instances
	cores     cores
	tables    map[string]*table
	lastTick  int64 // of the newest handle
	lsn       int   // of the newest write
	running   []*Electric
	instances uint64  // how many there have ever been
	published []write // the writes that moved the position of every running instance
}

// A table has been written to or altered, or has a shape.
type table struct {
	writes   []write         // those that match every where clause
	logs     map[string]*log // by where clause
	nullable time.Time       // since when its note may be null; zero if it may not
}

// A log lists the writes that match one [Shape]. The nth inserted the row n.
type log struct {
	writes []write
	shapes []*shape // in any instance
}

// A write inserts one row. Its LSN is its place among all of the database's writes.
type write struct {
	at   time.Time
	lsn  int
	null bool // the row's note is null
}

// countUpTo returns how many of the writes, which are in order, have at most that LSN.
func countUpTo(writes []write, lsn int) int {
	return sort.Search(len(writes), func(i int) bool { return writes[i].lsn > lsn })
}

// NewDatabase returns a database with no writes.
func NewDatabase(opts DatabaseOptions) *Database {
	db := &Database{query: opts.Query, tables: make(map[string]*table)}
	db.cores = cores{count: opts.Cores, contention: opts.Contention, mu: &db.mu}
	return db
}

// Change inserts a row into each table, which all of the table's shapes match.
// That answers their parked polls.
func (db *Database) Change(tables ...string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, name := range tables {
		t, w := db.tableLocked(name), db.commitLocked(name, false)
		t.writes = append(t.writes, w)
		var shapes []*shape
		for _, l := range t.logs {
			l.writes = append(l.writes, w)
			shapes = append(shapes, l.shapes...)
		}
		slices.SortFunc(shapes, byAge)
		for _, s := range shapes {
			s.wakeLocked()
		}
	}
}

// Write inserts a row for each shape, which no other shape matches.
func (db *Database) Write(shapes ...Shape) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, s := range shapes {
		db.insertLocked(s, false)
	}
}

// WriteNull is [Database.Write] for a row whose note is null. PostgreSQL would
// allow that only after [Database.DropNotNull].
func (db *Database) WriteNull(s Shape) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.insertLocked(s, true)
}

// DropNotNull lets the table's note column be null. That changes the
// electric-schema of its shapes, which keep their handles.
func (db *Database) DropNotNull(table string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if t := db.tableLocked(table); t.nullable.IsZero() {
		t.nullable = time.Now()
	}
}

// Writes returns how many inserts have matched the shape.
func (db *Database) Writes(s Shape) int { return len(db.writesOf(s)) }

func (db *Database) writesOf(s Shape) []write {
	db.mu.Lock()
	defer db.mu.Unlock()
	switch t := db.tables[s.Table]; {
	case t == nil:
		return nil
	case t.logs[s.Where] == nil:
		return t.writes
	default:
		return t.logs[s.Where].writes
	}
}

// publishedAfter returns the writes past an LSN that moved the position of every
// instance that was running.
func (db *Database) publishedAfter(lsn int) []write {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.published[countUpTo(db.published, lsn):]
}

// nullableSince returns when the table's NOT NULL was dropped, or the zero time.
func (db *Database) nullableSince(table string) time.Time {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.nullableSinceLocked(table)
}

func (db *Database) nullableSinceLocked(table string) time.Time {
	if t := db.tables[table]; t != nil {
		return t.nullable
	}
	return time.Time{}
}

func (db *Database) schemaLocked(table string) string {
	if db.nullableSinceLocked(table).IsZero() {
		return strictSchema
	}
	return nullableSchema
}

func (db *Database) insertLocked(s Shape, null bool) {
	l := db.logLocked(s)
	l.writes = append(l.writes, db.commitLocked(s.Table, null))
	for _, s := range l.shapes {
		s.wakeLocked()
	}
}

// commitLocked gives a write its LSN. An instance publishes only the tables of
// which it has a shape, so only those move its position.
func (db *Database) commitLocked(table string, null bool) write {
	db.lsn++
	w, everywhere := write{time.Now(), db.lsn, null}, true
	for _, e := range db.running {
		if len(e.tables[table]) == 0 {
			everywhere = false
			continue
		}
		e.position = w.lsn
	}
	if everywhere {
		db.published = append(db.published, w)
	}
	return w
}

func (db *Database) tableLocked(name string) *table {
	if db.tables[name] == nil {
		db.tables[name] = &table{logs: make(map[string]*log)}
	}
	return db.tables[name]
}

func (db *Database) logLocked(s Shape) *log {
	t := db.tableLocked(s.Table)
	if t.logs[s.Where] == nil {
		t.logs[s.Where] = &log{writes: slices.Clip(t.writes)}
	}
	return t.logs[s.Where]
}

// pruneLocked drops a log, and then its table, if they hold nothing of their own.
func (db *Database) pruneLocked(s Shape) {
	t := db.tables[s.Table]
	if l := t.logs[s.Where]; len(l.shapes) == 0 && len(l.writes) == len(t.writes) {
		delete(t.logs, s.Where)
	}
	if len(t.logs) == 0 && len(t.writes) == 0 && t.nullable.IsZero() {
		delete(db.tables, s.Table)
	}
}
