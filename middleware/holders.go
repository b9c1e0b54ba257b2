package middleware

import (
	"sync"
	"sync/atomic"
)

// holders is the set of exchanges that hold a permit.
type holders struct {
	lastID atomic.Uint64
	shards [16]holderShard
}

type holderShard struct {
	mu  sync.Mutex
	set []*exchange
	_   [32]byte // keeps neighbors off its cache line
}

// add gives x its ID.
func (h *holders) add(x *exchange) {
	x.info.ID = h.lastID.Add(1)
	s := h.shard(x)
	s.mu.Lock()
	defer s.mu.Unlock()
	x.slot = len(s.set)
	s.set = append(s.set, x)
}

// remove does nothing for an exchange that was never added.
func (h *holders) remove(x *exchange) {
	if x.info.ID == 0 {
		return
	}
	s := h.shard(x)
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.set) - 1
	s.set[last].slot = x.slot
	s.set[x.slot], s.set[last] = s.set[last], nil
	s.set = s.set[:last]
}

func (h *holders) all() (all []*exchange) {
	for i := range h.shards {
		s := &h.shards[i]
		s.mu.Lock()
		all = append(all, s.set...)
		s.mu.Unlock()
	}
	return all
}

func (h *holders) shard(x *exchange) *holderShard {
	return &h.shards[x.info.ID%uint64(len(h.shards))]
}
