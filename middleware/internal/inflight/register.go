// Package inflight keeps track of who holds a permit, so that holders can be
// listed, swept for those that are stuck, and drained.
package inflight

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// drainInterval is how often a drain looks at the holders that are left.
const drainInterval = 20 * time.Millisecond

// A Register is a set of holders. It is safe for concurrent use. It keeps no
// goroutine, and no timer while it is empty.
type Register[H comparable] struct {
	interval time.Duration
	sweep    func(holders []H)

	mu       sync.Mutex
	holders  list.List
	sweeping bool // a sweep is due
}

// A Place is where one holder stands in the register.
type Place struct{ element *list.Element }

// New returns a register that calls sweep at each interval while it has holders.
// One timer for all costs far less than one for each.
func New[H comparable](interval time.Duration, sweep func(holders []H)) *Register[H] {
	return &Register[H]{interval: interval, sweep: sweep}
}

// Add registers h until its place is given to [Register.Remove].
func (r *Register[H]) Add(h H) Place {
	r.mu.Lock()
	defer r.mu.Unlock()
	place := Place{r.holders.PushBack(h)}
	r.scheduleLocked()
	return place
}

// Remove takes a holder out. It does nothing for the zero Place.
func (r *Register[H]) Remove(p Place) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.element != nil {
		r.holders.Remove(p.element)
	}
}

// All returns the holders, oldest first.
func (r *Register[H]) All() []H {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make([]H, 0, r.holders.Len())
	for e := r.holders.Front(); e != nil; e = e.Next() {
		all = append(all, e.Value.(H))
	}
	return all
}

// Drain calls hasten on each holder, again and again, until none is left. If ctx
// ends first, it returns those that are.
func (r *Register[H]) Drain(ctx context.Context, hasten func(H)) (left []H) {
	for left = r.All(); len(left) > 0 && ctx.Err() == nil; left = r.All() {
		for _, h := range left {
			hasten(h)
		}
		select {
		case <-time.After(drainInterval):
		case <-ctx.Done():
		}
	}
	return left
}

func (r *Register[H]) scheduleLocked() {
	if r.sweeping || r.holders.Len() == 0 {
		return
	}
	r.sweeping = true
	time.AfterFunc(r.interval, func() {
		r.sweep(r.All())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sweeping = false
		r.scheduleLocked()
	})
}
