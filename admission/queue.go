package admission

import (
	"sort"
	"time"
)

// A queue serves its clients in turn, and each client's waiters in order. Every
// operation takes constant time, but for a binary search among the clients.
type queue struct {
	lanes      map[string]*lane
	turns      list[*lane] // whose turn is next
	bySize     []*lane     // longest first
	clients    int         // waiters in lanes
	background list[*waiter]
}

// A lane holds the waiters of one client. It exists while it has any.
type lane struct {
	client  string
	waiters list[*waiter]
	turn    link[*lane]
	rank    int // index in bySize
}

type waiter struct {
	answer chan *Permit // receives once, as the waiter is taken out: nil refuses
	since  time.Time
	lane   *lane // nil in the background
	place  link[*waiter]
}

func (q *queue) len() int { return q.clients + q.background.len }

// push adds w. If that leaves more than limit waiting, it takes out and returns
// the newest waiter of the client that has the most, which may be w itself.
// Background waiters have a limit to themselves, so they crowd out no client.
func (q *queue) push(w *waiter, t Ticket, limit int) (loser *waiter) {
	if t.Background {
		if q.background.len >= limit {
			return w
		}
		q.background.push(&w.place, w)
		return nil
	}
	l := q.lanes[t.Client]
	if q.clients >= limit {
		own := 0
		if l != nil {
			own = l.waiters.len
		}
		if q.clients == 0 || q.bySize[0].waiters.len <= own+1 {
			return w
		}
		loser = q.bySize[0].waiters.last.value
		q.remove(loser)
	}
	if l == nil {
		l = q.open(t.Client)
	}
	q.swap(l, q.firstWith(l.waiters.len))
	w.lane = l
	l.waiters.push(&w.place, w)
	q.clients++
	return loser
}

// pop takes out the waiter whose turn it is. The queue must not be empty.
func (q *queue) pop() *waiter {
	line := &q.background
	if q.clients > 0 {
		l := q.turns.first.value
		q.turns.remove(&l.turn)
		q.turns.push(&l.turn, l)
		line = &l.waiters
	}
	w := line.first.value
	q.remove(w)
	return w
}

func (q *queue) remove(w *waiter) {
	l := w.lane
	if l == nil {
		q.background.remove(&w.place)
		return
	}
	q.swap(l, q.firstWith(l.waiters.len-1)-1)
	l.waiters.remove(&w.place)
	q.clients--
	if l.waiters.len == 0 {
		q.turns.remove(&l.turn)
		delete(q.lanes, l.client)
		q.bySize[l.rank] = nil
		q.bySize = q.bySize[:l.rank]
	}
}

func (q *queue) open(client string) *lane {
	if q.lanes == nil {
		q.lanes = make(map[string]*lane)
	}
	l := &lane{client: client, rank: len(q.bySize)}
	q.lanes[client] = l
	q.bySize = append(q.bySize, l)
	q.turns.push(&l.turn, l)
	return l
}

// firstWith returns the rank of the first lane with at most n waiters. A lane
// only ever changes by one, so swapping it to the edge of its equals beforehand
// keeps bySize sorted.
func (q *queue) firstWith(n int) int {
	return sort.Search(len(q.bySize), func(i int) bool { return q.bySize[i].waiters.len <= n })
}

func (q *queue) swap(l *lane, rank int) {
	other := q.bySize[rank]
	q.bySize[l.rank], q.bySize[rank] = other, l
	other.rank, l.rank = l.rank, rank
}
