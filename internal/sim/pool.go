package sim

import (
	"context"
	"slices"
	"sync"
	"time"
)

// The pool sheds load as Elixir's DBConnection does: once waits have stayed
// above queueTarget for queueInterval, waiters older than twice the target fail.
const (
	queueTarget   = 5 * time.Second
	queueInterval = 10 * time.Second
	queuePoll     = 500 * time.Millisecond
	firstRowLimit = 30 * time.Second
)

// A query is one use of a database connection. Its callbacks run with the lock
// held: onRow and then onDone, or else onFail.
type query struct {
	firstRow, total       time.Duration
	hangs                 bool
	snapshot              *Shape // nil for a subset
	onRow, onDone, onFail func()

	queued             time.Time
	running            bool
	stop, stopDeadline func()
	held               []func() // the steps that came due while the database was frozen
}

// A pool runs queries in order on a fixed number of connections.
type pool struct {
	db   *Database // whose mutex guards the pool
	size int

	queue     []*query
	running   []*query    // in the order in which they began
	frozen    bool        // the database returns no rows
	suspended bool        // the instance reads none
	slowSince time.Time   // zero while waits are under the target
	poll      *time.Timer // set while anybody is queued
}

func (p *pool) submitLocked(q *query) {
	q.queued = time.Now()
	p.queue = append(p.queue, q)
	p.dispatchLocked()
}

func (p *pool) dispatchLocked() {
	p.shedLocked()
	for len(p.queue) > 0 && len(p.running) < p.size {
		p.runLocked(p.popLocked())
	}
	if len(p.queue) > 0 && p.poll == nil {
		p.poll = time.AfterFunc(queuePoll, func() {
			p.db.mu.Lock()
			defer p.db.mu.Unlock()
			p.poll = nil
			p.dispatchLocked()
		})
	}
}

func (p *pool) shedLocked() {
	if len(p.queue) == 0 || time.Since(p.queue[0].queued) <= queueTarget {
		p.slowSince = time.Time{}
		return
	}
	if p.slowSince.IsZero() {
		p.slowSince = p.queue[0].queued.Add(queueTarget)
	}
	if time.Since(p.slowSince) < queueInterval {
		return
	}
	for len(p.queue) > 0 && time.Since(p.queue[0].queued) > 2*queueTarget {
		p.popLocked().onFail()
	}
}

func (p *pool) popLocked() *query {
	q := p.queue[0]
	p.queue[0], p.queue = nil, p.queue[1:]
	return q
}

func (p *pool) runLocked(q *query) {
	q.running, p.running = true, append(p.running, q)
	fail := func() {
		q.onFail()
		p.cancelLocked(q)
	}
	finish := func() {
		q.onDone()
		p.cancelLocked(q)
	}
	q.stopDeadline = after(&p.db.mu, firstRowLimit, func() {
		if q.running {
			fail()
		}
	})
	firstRow := func() {
		q.stopDeadline()
		q.onRow()
	}

	switch {
	case q.hangs:
		q.stop = func() {}
	case q.snapshot != nil && p.db.query != nil:
		q.stop = p.execute(*q.snapshot, p.step(q, firstRow), p.step(q, finish), p.step(q, fail))
	default:
		q.stop = p.db.cores.runLocked(q.firstRow, p.step(q, func() {
			switch firstRow(); {
			case !q.running:
			case q.total > q.firstRow:
				q.stop = p.db.cores.runLocked(q.total-q.firstRow, p.step(q, finish))
			default:
				finish()
			}
		}))
	}
}

// execute runs a real query. The callbacks run with the lock held.
func (p *pool) execute(shape Shape, firstRow, finish, fail func()) (stop func()) {
	locked := func(f func()) {
		p.db.mu.Lock()
		defer p.db.mu.Unlock()
		f()
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		started := sync.OnceFunc(func() { locked(firstRow) })
		if p.db.query(ctx, shape, started) != nil {
			locked(fail)
			return
		}
		started()
		locked(finish)
	}()
	return stop
}

// step guards f, a step of q: it is dropped if q has ended, and held while the
// database is frozen or the instance suspended.
func (p *pool) step(q *query, f func()) func() {
	return func() {
		switch {
		case !q.running:
		case p.frozen || p.suspended:
			q.held = append(q.held, p.step(q, f))
		default:
			f()
		}
	}
}

// cancelLocked ends q wherever it is, without a callback.
func (p *pool) cancelLocked(q *query) {
	if !q.running {
		p.queue = slices.DeleteFunc(p.queue, func(other *query) bool { return other == q })
		return
	}
	q.stop()
	q.stopDeadline()
	q.running, p.running = false, slices.DeleteFunc(p.running, func(other *query) bool { return other == q })
	p.dispatchLocked()
}

// releaseLocked takes the steps that were held, unless they are to be held again.
func (p *pool) releaseLocked() {
	for _, q := range slices.Clone(p.running) {
		held := q.held
		q.held = nil
		for _, step := range held {
			step()
		}
	}
}

func (p *pool) resetLocked() {
	p.queue = nil
	for _, q := range slices.Clone(p.running) {
		p.cancelLocked(q)
	}
}
