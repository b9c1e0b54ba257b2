package sim

import (
	"net/http"
	"time"
)

// Database returns the database that the instance follows.
func (e *Electric) Database() *Database { return e.db }

// Change is [Database.Change].
func (e *Electric) Change(tables ...string) { e.db.Change(tables...) }

// Write is [Database.Write].
func (e *Electric) Write(shapes ...Shape) { e.db.Write(shapes...) }

// Sibling returns a second instance on the same database, with the same options
// and empty storage of its own. It has started already.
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
	for _, s := range e.shapesLocked() {
		if s.complete() {
			replica.addLocked(&shape{
				def: s.def, cost: s.cost, handle: s.handle, tick: s.tick, started: s.started, written: s.written,
				log: s.log, base: s.base, used: s.used,
			})
		}
	}
	return replica
}

// Successor starts a second instance on the same database and the same storage.
// That deletes the snapshots that e is still writing, whose readers get 503.
//
// It is [Waiting] until takeover has passed since e was stopped, and until then
// cannot read the shapes that e creates from now on. Then it drops the shapes with
// subqueries, as every start does, and is [Active].
func (e *Electric) Successor(takeover time.Duration) *Electric {
	next := e.Sibling()
	e.mu.Lock()
	defer e.mu.Unlock()
	next.storage = e.storage
	next.succeedLocked(e, takeover)
	return next
}

// SuccessorOfAnotherVersion is a [Electric.Successor] that cannot read e's storage,
// and so deletes the whole directory as it starts. The parked polls of e get 409
// with no handle, and the successor has no shape when it takes over.
func (e *Electric) SuccessorOfAnotherVersion(takeover time.Duration) *Electric {
	next := e.Sibling()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.removeAllLocked(http.StatusConflict, func(*shape) bool { return true })
	next.succeedLocked(e, takeover)
	return next
}

func (e *Electric) succeedLocked(holder *Electric, takeover time.Duration) {
	e.holder = holder.life
	e.startLocked(max(takeover, time.Nanosecond))
}
