package shapecache

import (
	"hash/maphash"
	"time"
)

// fresh is how recent a confirmation must be to spare the next one its write.
const fresh = time.Second

// An Entry is what the cache believed of a resource when a request was resolved.
// The request reports what it learns through the entry, which lets the cache
// ignore reports that events have overtaken.
type Entry struct {
	cache      *Cache
	key        Key
	record     record
	generation uint32 // the cache's, at the time
	state      State
}

// Key returns the resource's key.
func (e Entry) Key() Key { return e.key }

// State returns what was believed.
func (e Entry) State() State { return e.state }

// Has reports whether the resource was ready or doubted under handle.
func (e Entry) Has(handle string) bool {
	return e.state != Unknown && e.record.handle == maphash.String(e.cache.seed, handle)
}

// Confirmed returns when the resource was last seen to exist, to within a second.
func (e Entry) Confirmed() time.Time {
	if e.state == Unknown {
		return time.Time{}
	}
	return e.cache.began.Add(e.record.confirmed)
}

// Inherited reports whether the resource was doubted along with all others.
func (e Entry) Inherited() bool {
	return e.state == Doubted && e.record.generation != uint16(e.generation)
}

// Outdated reports whether [Cache.Doubt] has been called since the entry was made.
func (e Entry) Outdated() bool { return e.generation != e.cache.generation.Load() }

// Learn records that the resource exists under handle, which is empty where a
// protocol has none. It yields to whatever has been recorded meanwhile.
func (e Entry) Learn(handle string) {
	c := e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if r, ok := c.records[e.key]; !e.Outdated() && (!ok || r.serial == e.record.serial) {
		c.insertLocked(e.key, record{handle: maphash.String(c.seed, handle), state: Ready})
	}
}

// Confirm extends the life of a resource that was ready.
func (e Entry) Confirm() {
	if now := time.Since(e.cache.began); now-e.record.confirmed >= fresh {
		e.update(func(r record) {
			r.confirmed = now
			e.cache.records[e.key] = r
		})
	}
}

// Doubt makes this one resource doubted.
func (e Entry) Doubt() {
	e.update(func(r record) {
		if e.state == Ready {
			e.cache.insertLocked(e.key, record{handle: r.handle, state: Doubted})
		}
	})
}

// Forget drops the resource. It reports false if that was dropped or replaced
// already, so of many requests that find one resource gone, one is told true.
func (e Entry) Forget() bool {
	return e.update(func(record) { e.cache.removeLocked(e.key) })
}

// update calls edit under the cache's lock, if the entry still stands.
func (e Entry) update(edit func(record)) bool {
	c := e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.records[e.key]
	if !ok || e.state == Unknown || r.serial != e.record.serial || e.Outdated() {
		return false
	}
	edit(r)
	return true
}
