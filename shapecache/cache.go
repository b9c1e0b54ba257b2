// Package shapecache knows which resources exist, and lets one request at a time
// find out for each. It knows nothing of HTTP.
//
// A [Cache] is safe to be wrong in one direction: a resource that it doubts or
// has forgotten costs a check or a wait. It therefore never lets a late report
// bring back what was doubted or deleted.
//
// [Flights] groups the requests that need the same creation or the same lookup.
package shapecache

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// A Key names a resource. It must be a hash: its bytes are taken to be uniform.
type Key [16]byte

// A State is what is believed of a resource.
type State uint8

const (
	// Unknown resources have not been seen lately, or were seen to go.
	Unknown State = iota
	// Doubted resources existed before a fault, and most likely still do.
	Doubted
	// Ready resources exist.
	Ready
)

// String returns "unknown", "doubted" or "ready".
func (s State) String() string { return [...]string{"unknown", "doubted", "ready"}[s] }

// MarshalText encodes the state as its name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

const (
	// capacity bounds the keys of a cache.
	capacity = 1_000_000
	// lifetime is how long a resource is remembered after it was last confirmed.
	// Upstreams expire idle resources without a word.
	lifetime = 5 * time.Minute
	// sampled is how many records an insertion examines for one to drop.
	sampled = 4
)

// A Cache remembers up to 1,000,000 resources, each for 5 minutes after it was
// last confirmed. It is safe for concurrent use, and starts no goroutine.
type Cache struct {
	began    time.Time
	seed     maphash.Seed
	capacity int
	// generation counts the calls of Doubt. It is written under mu.
	generation atomic.Uint32

	mu      sync.Mutex
	records map[Key]record
	serial  uint32
	counts  [Ready + 1]int
	// deletedUntil spares Resolve a second lookup while no deleted handle is on record.
	deletedUntil time.Duration
}

// A record holds no pointer, so the collector never scans the map.
type record struct {
	handle     uint64        // a hash of it
	confirmed  time.Duration // since the cache began
	serial     uint32        // tells it from other records of its key
	generation uint16        // the low bits; a record does not live to see them again
	state      State         // within its generation; Unknown marks a deletion
}

// New returns an empty cache.
func New() *Cache {
	return &Cache{began: time.Now(), seed: maphash.MakeSeed(), capacity: capacity, records: make(map[Key]record)}
}

// Resolve looks key up.
func (c *Cache) Resolve(key Key) Entry {
	now := time.Since(c.began)
	c.mu.Lock()
	defer c.mu.Unlock()
	e := Entry{cache: c, key: key, record: c.records[key], generation: c.generation.Load()}
	if now-e.record.confirmed < lifetime && !c.deletedLocked(e.record, now) {
		e.state = c.stateOf(e.record)
	}
	return e
}

// Doubt makes every resource doubted, in constant time. What is reported through
// earlier entries is ignored from now on.
func (c *Cache) Doubt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generation.Add(1)
	c.counts[Doubted] += c.counts[Ready]
	c.counts[Ready] = 0
}

// Delete forgets a resource, whatever the requests under way may yet report.
func (c *Cache) Delete(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.insertLocked(key, record{state: Unknown})
}

// DeleteHandle forgets the resources that have a handle, under whatever key, in
// constant time.
func (c *Cache) DeleteHandle(handle string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.insertLocked(handleKey(maphash.String(c.seed, handle)), record{state: Unknown})
	c.deletedUntil = time.Since(c.began) + lifetime
}

// Count counts the resources in a state, some of which may have expired.
func (c *Cache) Count(s State) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[s]
}

// handleKey is where the deletion of the handle with that hash is recorded.
func handleKey(hash uint64) (key Key) {
	binary.LittleEndian.PutUint64(key[:], hash)
	return key
}

// deletedLocked reports whether r's handle has been deleted since r was made.
func (c *Cache) deletedLocked(r record, now time.Duration) bool {
	if now >= c.deletedUntil {
		return false
	}
	deletion, ok := c.records[handleKey(r.handle)]
	return ok && int32(deletion.serial-r.serial) > 0
}

func (c *Cache) stateOf(r record) State {
	if r.generation != uint16(c.generation.Load()) {
		return min(r.state, Doubted)
	}
	return r.state
}

// insertLocked replaces the key's record with a new one.
func (c *Cache) insertLocked(key Key, r record) {
	c.serial++
	r.serial, r.generation, r.confirmed = c.serial, uint16(c.generation.Load()), time.Since(c.began)
	if !c.removeLocked(key) {
		c.trimLocked(r.confirmed)
	}
	c.records[key] = r
	c.counts[r.state]++
}

func (c *Cache) removeLocked(key Key) bool {
	r, ok := c.records[key]
	if ok {
		delete(c.records, key)
		c.counts[c.stateOf(r)]--
	}
	return ok
}

// trimLocked examines a few records at random. It drops those that have expired,
// and the oldest if the cache is full.
func (c *Cache) trimLocked(now time.Duration) {
	var oldest Key
	oldestAt, seen := now, 0
	for key, r := range c.records {
		if now-r.confirmed >= lifetime {
			c.removeLocked(key)
		} else if r.confirmed <= oldestAt {
			oldest, oldestAt = key, r.confirmed
		}
		if seen++; seen == sampled {
			break
		}
	}
	if len(c.records) >= c.capacity {
		c.removeLocked(oldest)
	}
}
