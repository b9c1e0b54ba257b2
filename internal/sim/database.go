package sim

import (
	"context"
	"slices"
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

	mu       sync.Mutex // also guards the instances
	cores    cores
	tables   map[string]*table
	lastTick int64 // of the newest handle
}

// A table has been written to, or has a shape.
type table struct {
	writes []time.Time     // those that match every where clause
	logs   map[string]*log // by where clause
}

// A log lists the writes that match one [Shape]. The nth inserted the row n.
type log struct {
	writes []time.Time
	shapes []*shape // in any instance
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
		t := db.tableLocked(name)
		t.writes = append(t.writes, time.Now())
		for _, l := range t.logs {
			l.appendLocked()
		}
	}
}

// Write inserts a row for each shape, which no other shape matches.
func (db *Database) Write(shapes ...Shape) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, s := range shapes {
		db.logLocked(s).appendLocked()
	}
}

// Writes returns how many inserts have matched the shape.
func (db *Database) Writes(s Shape) int {
	db.mu.Lock()
	defer db.mu.Unlock()
	l := db.logLocked(s)
	defer db.pruneLocked(s)
	return len(l.writes)
}

func (l *log) appendLocked() {
	l.writes = append(l.writes, time.Now())
	for _, s := range l.shapes {
		s.wakeLocked()
	}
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
	if len(t.logs) == 0 && len(t.writes) == 0 {
		delete(db.tables, s.Table)
	}
}
