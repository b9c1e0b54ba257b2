package collapse

import (
	"math"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A cache counts the memory of every answer, from its first byte until its last
// reader has left, and keeps answers in what remains. It is guarded by the
// collapser's mutex.
type cache struct {
	mu      *sync.Mutex
	limit   int64
	used    int64
	idle    int64 // the part of used that dropping kept answers would free
	entries *simplelru.LRU[position, *answer]
}

func (c *cache) init(size int64, mu *sync.Mutex) {
	c.mu, c.limit = mu, size
	if size == NoCache {
		c.limit = noCacheBuffer
	}
	// It fails only for a size below 1.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ position, a *answer) { c.dropped(a) })
}

// reserve charges n more bytes to an answer that is being written, if there is room
// or it can make some. No answer may take more than half. Large downloads leave the
// last eighth to polls and small answers, which slow readers must not crowd out.
func (c *cache) reserve(a *answer, n int64, bulk bool) bool {
	limit := c.limit
	if bulk {
		limit -= limit / 8
	}
	if a.size+n > c.limit/2 || c.used-c.idle+n > limit {
		return false
	}
	for c.used+n > limit {
		if at, oldest, _ := c.entries.GetOldest(); oldest.holders > 0 {
			c.entries.Get(at) // dropping it would free nothing
		} else {
			c.entries.Remove(at)
		}
	}
	c.charge(a, n)
	return true
}

// charge adds n bytes, which may be negative, to an answer that is not counted as idle.
func (c *cache) charge(a *answer, n int64) {
	a.size += n
	c.used += n
}

// hold adds n holders of a. Each must release it.
func (c *cache) hold(a *answer, n int) {
	if a.expiry != nil && a.holders == 0 {
		c.idle -= a.size
	}
	a.holders += n
}

// release ends one hold on a: a reader's, or that of the flight that writes it.
func (c *cache) release(a *answer) {
	a.holders--
	switch {
	case a.holders > 0:
	case a.expiry != nil:
		c.charge(a, -int64(a.body.trim()))
		c.idle += a.size
	default:
		c.free(a)
	}
}

// keep adds a whole answer that the caller holds, until it expires.
func (c *cache) keep(a *answer, at position) {
	c.entries.Remove(at)
	// Each is a part of a query, which holds credentials.
	at.handle, at.offset = strings.Clone(at.handle), strings.Clone(at.offset)
	c.entries.Add(at, a)
	a.expiry = time.AfterFunc(time.Until(a.keepUntil), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if a.expiry != nil {
			c.entries.Remove(at)
		}
	})
}

// dropped is called for every answer that leaves the entries.
func (c *cache) dropped(a *answer) {
	a.expiry.Stop()
	a.expiry = nil
	if a.holders == 0 {
		c.idle -= a.size
		c.free(a)
	}
}

func (c *cache) free(a *answer) {
	c.used -= a.size
	a.body.recycle()
}
