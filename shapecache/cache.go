// Package shapecache knows which resources exist, and lets one creation at a
// time run for each. It knows nothing of HTTP.
//
// A [Cache] is safe to be wrong in one direction: a resource that it has
// forgotten is treated as new, which costs a wait. It therefore forgets on any
// doubt, and never lets a late report bring back what was forgotten.
//
// [Flights] elects, among the requests for a resource that is not known to
// exist, the one that goes and creates it.
package shapecache

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// A Key names a resource. It must be a hash: its bytes are taken to be uniform.
type Key [16]byte

const (
	// capacity bounds the keys of a cache.
	capacity = 1_000_000
	// lifetime is how long a resource counts as existing after it was last
	// confirmed. Upstreams expire idle resources without a word.
	lifetime = 5 * time.Minute
	// fresh is how recent a confirmation must be to spare the next one its write.
	fresh = time.Second

	shards = 64
	// sampled is how many entries an insertion examines for one to drop.
	sampled = 4
)

// A Cache remembers up to 1,000,000 resources, each for 5 minutes after it was
// last confirmed. It is safe for concurrent use, and starts no goroutine.
type Cache struct {
	current atomic.Pointer[epoch]
}

// An epoch holds all that was learned since the upstream may last have lost its
// resources. Reports go to the epoch in which their request was resolved, so
// those that come too late land where nobody looks.
type epoch struct {
	number   uint64
	began    time.Time
	seed     maphash.Seed
	capacity int64
	size     atomic.Int64
	shards   [shards]shard
}

type shard struct {
	mu      sync.Mutex
	entries map[Key]entry
}

// An entry holds no pointer, so the collector never scans the maps.
type entry struct {
	handle    uint64        // a hash of it
	confirmed time.Duration // since the epoch began
}

// New returns an empty cache in epoch 0.
func New() *Cache {
	c := new(Cache)
	c.current.Store(&epoch{began: time.Now(), seed: maphash.MakeSeed(), capacity: capacity})
	return c
}

// Resolve looks key up.
func (c *Cache) Resolve(key Key) Sighting {
	e := c.current.Load()
	s := e.shard(key)
	s.mu.Lock()
	found, ok := s.entries[key]
	s.mu.Unlock()
	return Sighting{epoch: e, key: key, entry: found, ready: ok && e.age(found) < lifetime}
}

// Epoch returns the number of the current epoch.
func (c *Cache) Epoch() uint64 { return c.current.Load().number }

// Len counts the keys held, some of which may have expired.
func (c *Cache) Len() int { return int(c.current.Load().size.Load()) }

// EndEpoch forgets everything, in constant time, and starts the next epoch. It
// reports false, and does nothing, if epoch number has ended already.
func (c *Cache) EndEpoch(number uint64) bool {
	e := c.current.Load()
	return e.number == number && c.current.CompareAndSwap(e,
		&epoch{number: number + 1, began: time.Now(), seed: e.seed, capacity: e.capacity})
}

func (e *epoch) shard(key Key) *shard { return &e.shards[key[0]%shards] }

func (e *epoch) age(n entry) time.Duration { return time.Since(e.began) - n.confirmed }

func (e *epoch) put(key Key, n entry) {
	s := e.shard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.entries[key]; !ok {
		e.trimLocked(s, n.confirmed)
		if e.size.Add(1) > e.capacity {
			e.size.Add(-1) // another shard took the room; not knowing is safe
			return
		}
	}
	if s.entries == nil {
		s.entries = make(map[Key]entry)
	}
	s.entries[key] = n
}

// trimLocked examines a few entries at random. It drops those that have expired,
// and the oldest if the cache is full.
func (e *epoch) trimLocked(s *shard, now time.Duration) {
	var oldest Key
	oldestAt, seen := now, 0
	for key, n := range s.entries {
		if now-n.confirmed >= lifetime {
			e.deleteLocked(s, key)
		} else if n.confirmed <= oldestAt {
			oldest, oldestAt = key, n.confirmed
		}
		if seen++; seen == sampled {
			break
		}
	}
	if e.size.Load() >= e.capacity {
		e.deleteLocked(s, oldest)
	}
}

func (e *epoch) deleteLocked(s *shard, key Key) {
	if _, ok := s.entries[key]; ok {
		delete(s.entries, key)
		e.size.Add(-1)
	}
}
