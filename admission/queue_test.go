package admission

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

// The queue is checked against a count of each client's waiters.
func TestQueueKeepsItsOrderUnderRandomUse(t *testing.T) {
	const limit = 40
	rng := rand.New(rand.NewPCG(1, 2))
	var (
		q       queue
		waiting []*waiter // in order of arrival
		client  = map[*waiter]string{}
		counts  = map[string]int{}
	)
	drop := func(w *waiter) {
		waiting = slices.DeleteFunc(waiting, func(o *waiter) bool { return o == w })
		counts[client[w]]--
	}
	for range 20_000 {
		switch op := rng.IntN(5); {
		case op < 3 || len(waiting) == 0:
			w, name := new(waiter), strconv.Itoa(rng.IntN(1+rng.IntN(12)))
			waiting, client[w] = append(waiting, w), name
			counts[name]++
			if loser := q.push(w, Ticket{Client: name}, limit); loser != nil {
				for other, n := range counts {
					if n > counts[client[loser]] {
						t.Fatalf("client %s lost a waiter, though %s has more", client[loser], other)
					}
				}
				drop(loser)
			}
		case op == 3:
			w := q.pop()
			if first := slices.IndexFunc(waiting, func(o *waiter) bool { return client[o] == client[w] }); waiting[first] != w {
				t.Fatalf("client %s was served out of its order", client[w])
			}
			drop(w)
		default:
			w := waiting[rng.IntN(len(waiting))]
			q.remove(w)
			drop(w)
		}
		sorted := slices.IsSortedFunc(q.bySize, func(a, b *lane) int { return b.waiters.len - a.waiters.len })
		if q.len() != len(waiting) || q.len() > limit || !sorted || len(q.lanes) != len(q.bySize) || len(q.lanes) != q.turns.len {
			t.Fatalf("queue holds %d of %d waiters in %d lanes, sorted %t", q.len(), len(waiting), len(q.lanes), sorted)
		}
	}
}
