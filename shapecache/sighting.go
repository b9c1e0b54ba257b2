package shapecache

import (
	"hash/maphash"
	"time"
)

// A Sighting is what the cache knew of a resource when a request was resolved.
// The request reports what it learns through the sighting, which lets the cache
// ignore reports that events have overtaken.
type Sighting struct {
	epoch *epoch
	key   Key
	entry entry
	ready bool
}

// Ready reports whether the resource was known to exist.
func (s Sighting) Ready() bool { return s.ready }

// Epoch returns the number of the epoch in which the sighting was made.
func (s Sighting) Epoch() uint64 { return s.epoch.number }

// Has reports whether the resource was known to exist under handle.
func (s Sighting) Has(handle string) bool {
	return s.ready && s.entry.handle == maphash.String(s.epoch.seed, handle)
}

// Learn records that the resource exists under handle, which is empty where a
// protocol has none, and returns a sighting of it.
func (s Sighting) Learn(handle string) Sighting {
	s.entry = entry{handle: maphash.String(s.epoch.seed, handle), confirmed: time.Since(s.epoch.began)}
	s.ready = true
	s.epoch.put(s.key, s.entry)
	return s
}

// Confirm extends the life of what was seen, unless that has since been
// forgotten or replaced.
func (s Sighting) Confirm() {
	now := time.Since(s.epoch.began)
	if now-s.entry.confirmed < fresh {
		return
	}
	shard := s.epoch.shard(s.key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if s.standsLocked(shard) {
		shard.entries[s.key] = entry{handle: s.entry.handle, confirmed: now}
	}
}

// Forget drops what was seen. It reports false if that was forgotten or replaced
// already, so of many requests that find one resource gone, one is told true.
func (s Sighting) Forget() bool {
	shard := s.epoch.shard(s.key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if !s.standsLocked(shard) {
		return false
	}
	s.epoch.deleteLocked(shard, s.key)
	return true
}

func (s Sighting) standsLocked(shard *shard) bool {
	n, ok := shard.entries[s.key]
	return s.ready && ok && n.handle == s.entry.handle
}
