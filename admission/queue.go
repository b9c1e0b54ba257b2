package admission

import "time"

const (
	// overdue is after how long a job is served for its age, whatever its worth.
	overdue = 10 * time.Second
	// For each part of work that overdue jobs get, the worthiest get overdueOdds.
	overdueOdds = 3
	// For each part of work that lower ranks get, a rank gets rankOdds.
	rankOdds = 9
	// maxRepricings bounds the clients whose votes one grant brings up to date.
	maxRepricings = 8
)

// A queue decides who is served next: see the package's comment. Every operation
// takes logarithmic time.
type queue struct {
	catalog catalog
	jobs    map[uint64]*job
	clients map[clientID]*client
	claims  map[claimID]*claim
	tiers   [ranks]tier

	waiting, background int    // waiters
	serial              uint64 // of the latest job
	prices              uint64 // changes whenever a kind's cost does
}

// A tier holds the lanes of one rank that may be served.
type tier struct {
	byWorth heap[*lane, lanesByWorth]
	byAge   heap[*lane, lanesByAge]
	// clients holds those of this standing that have waiters, served or not.
	clients heap[*client, byWaiters]

	overdue, below reserve
}

// A reserve keeps a part of the work for those who would otherwise get none. It is
// how much work they are owed.
type reserve time.Duration

func (r *reserve) covers(k *kind) bool { return time.Duration(*r) >= k.cost }

// settle notes work that was given to them, or else to the others.
func (r *reserve) settle(theirs bool, work time.Duration, odds int) {
	if theirs {
		*r -= reserve(work)
	} else {
		*r += reserve(work) / reserve(odds)
	}
}

func newQueue() queue {
	return queue{jobs: map[uint64]*job{}, clients: map[clientID]*client{}, claims: map[claimID]*claim{}}
}

// support counts the ticket towards its job, until the claim is given up.
func (q *queue) support(t Ticket) *claim {
	cl := q.claim(t, q.job(t))
	q.place(cl.job)
	return cl
}

// push adds a waiter. If its job has one already, it is a job of its own.
func (q *queue) push(t Ticket, group rank) *waiter {
	if j := q.jobs[t.Job]; j != nil && j.waiter != nil {
		t.Job = 0
	}
	cl := q.claim(t, q.job(t))
	w := &waiter{answer: make(chan *Permit, 1), group: group, claim: cl}
	cl.job.waiter = w
	q.place(cl.job)
	cl.client.waiters.push(&w.place, w)
	q.count(cl.client, +1)
	return w
}

func (q *queue) remove(w *waiter) {
	cl := w.claim
	q.unplace(cl.job)
	cl.job.waiter = nil
	cl.client.waiters.remove(&w.place)
	q.count(cl.client, -1)
	q.unclaim(cl)
}

// count notes that c has gained or lost a waiter.
func (q *queue) count(c *client, delta int) {
	if c.id.standing.group() == background {
		q.background += delta
	} else {
		q.waiting += delta
	}
	if clients := &q.tiers[c.id.standing].clients; c.waiters.len > 0 {
		clients.place(c)
	} else {
		clients.remove(c)
	}
}

// excess returns the waiter that must go if the newest has taken the queue past
// the limit: the newest of the client that has the most, in the lowest priority.
// Background waiters have a limit to themselves, so they crowd out no client.
func (q *queue) excess(newest *waiter, limit int) *waiter {
	own := newest.claim.client
	group, n := own.id.standing.group(), q.waiting
	if group == background {
		n = q.background
	}
	if n <= limit {
		return nil
	}
	lowest := group + priorities - 1
	for q.tiers[lowest].clients.Len() == 0 {
		lowest--
	}
	most := q.tiers[lowest].clients.first()
	if lowest == own.id.standing && most.waiters.len == own.waiters.len {
		return newest
	}
	return most.waiters.last.value
}

// first returns the first rank from r on that has a job to serve and room for it,
// or else ranks.
func (q *queue) first(r rank, room func(group rank) bool) rank {
	for r < ranks && (q.tiers[r].byWorth.Len() == 0 || !room(r.group())) {
		r++
	}
	return r
}

// next returns the waiter to serve now, or nil if there is room for none.
func (q *queue) next(now time.Time, room func(group rank) bool) *waiter {
	if r := q.first(0, room); r < ranks {
		return q.nextFrom(r, now, room).waiter
	}
	return nil
}

func (q *queue) nextFrom(r rank, now time.Time, room func(group rank) bool) *job {
	t := &q.tiers[r]
	lower := q.first(r+1, room)
	if lower == ranks || lower >= background && r < background {
		t.below = 0
		return q.nextIn(t, now)
	}
	var j *job
	yield := t.below.covers(q.tiers[lower].byWorth.first().kind)
	if yield {
		j = q.nextFrom(lower, now, room)
	} else {
		j = q.nextIn(t, now)
	}
	t.below.settle(yield, j.kind.cost, rankOdds)
	return j
}

func (q *queue) nextIn(t *tier, now time.Time) *job {
	j := t.byAge.first().oldest
	if now.Sub(j.since) < overdue {
		t.overdue = 0
		return q.worthiest(t)
	}
	yield := t.overdue.covers(j.kind)
	if !yield {
		j = q.worthiest(t)
	}
	t.overdue.settle(yield, j.kind.cost, overdueOdds)
	return j
}

// worthiest returns the job with the most votes for its cost. A person's votes
// depend on costs that may have changed since, and to tell every person of each
// change would take linear time. So they are brought up to date as they reach the
// front.
func (q *queue) worthiest(t *tier) *job {
	for range maxRepricings {
		c := t.byWorth.first().best.waiter.claim.client
		if c.priced == q.prices {
			break
		}
		q.revote(c, nil)
	}
	return t.byWorth.first().best
}

// assess brings what is known of a table's kinds to bear on the order.
func (q *queue) assess(t *table, now time.Time, s Settings, troubled int) {
	for _, k := range t.kinds() {
		before := k.cost
		k.assess(now, s, troubled)
		if k.cost != before {
			q.prices++
		}
		for _, l := range k.lanes {
			if l != nil {
				q.placeLane(l)
			}
		}
	}
}
