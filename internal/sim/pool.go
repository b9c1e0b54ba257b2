package sim

import (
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
	onRow, onDone, onFail func()

	queued         time.Time
	step, deadline *time.Timer
	held           func() // the step that came due while the database was frozen
}

// A pool runs queries in order on a fixed number of connections.
type pool struct {
	size int

	mu        *sync.Mutex // the Electric's
	queue     []*query
	running   map[*query]bool
	frozen    bool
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
			p.mu.Lock()
			defer p.mu.Unlock()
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
	p.running[q] = true
	q.deadline = p.whileRunning(q, firstRowLimit, func() {
		q.onFail()
		p.cancelLocked(q)
	})
	finish := func() {
		q.onDone()
		p.cancelLocked(q)
	}
	p.stepLocked(q, q.firstRow, func() {
		q.deadline.Stop()
		q.onRow()
		if q.total > q.firstRow {
			p.stepLocked(q, q.total-q.firstRow, finish)
		} else if p.running[q] {
			finish()
		}
	})
}

// stepLocked runs f after d of the database's time.
func (p *pool) stepLocked(q *query, d time.Duration, f func()) {
	q.step = p.whileRunning(q, d, func() {
		if p.frozen {
			q.held = f
			return
		}
		f()
	})
}

// whileRunning runs f with the lock held after d, unless q has ended by then.
func (p *pool) whileRunning(q *query, d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.running[q] {
			f()
		}
	})
}

// cancelLocked ends q wherever it is, without a callback.
func (p *pool) cancelLocked(q *query) {
	if !p.running[q] {
		p.queue = slices.DeleteFunc(p.queue, func(other *query) bool { return other == q })
		return
	}
	q.step.Stop()
	q.deadline.Stop()
	delete(p.running, q)
	p.dispatchLocked()
}

func (p *pool) thawLocked() {
	p.frozen = false
	for q := range p.running {
		if step := q.held; step != nil {
			q.held = nil
			step()
		}
	}
}

func (p *pool) resetLocked() {
	p.queue = nil
	for q := range p.running {
		p.cancelLocked(q)
	}
}
