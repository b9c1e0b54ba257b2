package edge

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// maxSpare is how many descriptors are kept out of the budget, where the limit
// allows. A quarter is for the admin address, an eighth for each listener to tell
// connections that they are refused, and the rest for the store and the runtime.
const maxSpare = 1024

// A Budget shares a process's file descriptors between its clients' connections and
// its connections to upstreams, so that the system's limit is never met: an accept
// that fails answers nobody, not even on the admin address. An idle upstream
// connection gives way to any other. It is safe for concurrent use.
type Budget struct {
	files, spare int
	free         atomic.Int64

	mu    sync.Mutex
	pools map[*func() bool]struct{}
}

// NewBudget returns the budget of a process that may open that many files.
func NewBudget(files int) *Budget {
	b := &Budget{files: files, spare: min(maxSpare, files/4), pools: make(map[*func() bool]struct{})}
	b.free.Store(int64(files - b.spare))
	return b
}

// Files returns how many files the process may open.
func (b *Budget) Files() int { return b.files }

// Fit returns how many of clients to admit, and how many files the process would
// need for all of them and for upstream connections too.
//
// Clients that took the whole budget could not be served. Keeping a descriptor for
// every permit would waste most, as shared polls need none, so at most an eighth is
// kept from them.
func (b *Budget) Fit(clients, upstream int) (limit, needed int) {
	return max(min(clients, b.files-b.spare-min(upstream, b.files/8)), 1), clients + upstream + maxSpare
}

// AdminConnections returns how many connections the admin address may have. They
// are not taken from the budget.
func (b *Budget) AdminConnections() int { return max(b.spare/4, 1) }

// RefusedConnections returns how many connections over its limit a listener may
// hold. They are not taken from the budget.
func (b *Budget) RefusedConnections() int { return b.spare / 8 }

// Take reports whether one more connection may be opened, and closes an idle one
// if that makes room.
func (b *Budget) Take() bool {
	for b.free.Add(-1) < 0 {
		b.free.Add(1)
		if !b.closeIdle() {
			return false
		}
	}
	return true
}

// Return says that a connection is closed.
func (b *Budget) Return() { b.free.Add(1) }

// OnShortage names a function that closes one idle connection, and reports whether
// there was one. Take may call it until stop is called.
func (b *Budget) OnShortage(closeIdle func() bool) (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pools[&closeIdle] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.pools, &closeIdle)
	}
}

func (b *Budget) closeIdle() bool {
	b.mu.Lock()
	pools := slices.Collect(maps.Keys(b.pools))
	b.mu.Unlock()
	return slices.ContainsFunc(pools, func(closeIdle *func() bool) bool { return (*closeIdle)() })
}
