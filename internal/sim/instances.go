package sim

import "time"

// Database returns the database that the instance follows.
func (e *Electric) Database() *Database { return e.db }

// Change is [Database.Change].
func (e *Electric) Change(tables ...string) { e.db.Change(tables...) }

// Write is [Database.Write].
func (e *Electric) Write(shapes ...Shape) { e.db.Write(shapes...) }

// Sibling returns a second instance on the same database, with the same options
// and empty storage of its own.
func (e *Electric) Sibling() *Electric {
	opts := e.opts
	opts.Database, opts.SnapshotOf = e.db, *e.snapshotOf.Load()
	return New(opts)
}

// Replica returns a sibling that starts from a copy of e's storage.
func (e *Electric) Replica() *Electric {
	replica := e.Sibling()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.handles {
		if closed(s.written) {
			replica.addLocked(&shape{
				def: s.def, cost: s.cost, handle: s.handle, started: s.started, written: s.written,
				log: s.log, base: s.base, used: s.used,
			})
		}
	}
	return replica
}

// Successor returns a second instance on the same database and the same storage.
// It is [Waiting] until takeover has passed since e was stopped. Then it drops the
// shapes with subqueries, as every start does, and is [Active].
func (e *Electric) Successor(takeover time.Duration) *Electric {
	next := e.Sibling()
	next.SetHealth(Waiting)
	e.mu.Lock()
	defer e.mu.Unlock()
	next.storage = e.storage
	go next.succeed(e.life.Done(), next.life.Done(), takeover)
	return next
}

func (e *Electric) succeed(vacant, stopped <-chan struct{}, takeover time.Duration) {
	select {
	case <-vacant:
	case <-stopped:
		return
	}
	select {
	case <-time.After(max(takeover, time.Nanosecond)):
		e.Lose(Shape.Subquery)
		e.SetHealth(Active)
	case <-stopped:
	}
}
