package collapse

import (
	"math"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// maxIdleAudiences bounds the audiences that are remembered with no request in flight.
	maxIdleAudiences = 32_768
	// maxVary bounds the headers by which an audience is divided.
	maxVary = 32
	// waryFor is how long one bad sign keeps an audience from sharing.
	waryFor = time.Minute
)

// An audience is the requests for one resource that have the same credentials and
// headers. It holds what the upstream's answers to them have shown.
type audience struct {
	key      protocol.Key
	resource *resource
	flights  int

	gate    *middleware.Gate // the one that its requests reach, once that is known
	gateKey protocol.Key

	// The upstream served it the resource's handle at this time, in this generation.
	confirmed  time.Time
	generation uint64

	proven       bool      // the answer to a poll could be shared
	private      bool      // the last answer could not
	privateUntil time.Time // and no other changes that before this

	// Ignored headers on which answers have depended. Each set of their values is an
	// audience of its own.
	vary      []string
	varyUntil time.Time // zero is for good
}

// shares reports whether a request may wait for another's answer. If that answer is
// then not for it, a poll has lost up to a whole timeout.
func (a *audience) shares(read protocol.Read) bool {
	return !a.private && (a.proven || read.Public)
}

// belief returns what the gate believes of the resource, or zero if there is no gate.
func (a *audience) belief() middleware.Belief {
	if a.gate == nil {
		return middleware.Belief{}
	}
	return a.gate.Belief(a.gateKey)
}

// sawPrivate notes a good answer that could not be shared.
func (a *audience) sawPrivate(now time.Time) {
	a.private, a.privateUntil, a.confirmed = true, now.Add(waryFor), time.Time{}
	a.resource.private = true
}

// sawPublic notes one that could. Only a poll's at the end of the log proves that
// polls can: some servers mark all but those as public.
func (a *audience) sawPublic(now time.Time, read protocol.Read, page protocol.Page) {
	a.proven = a.proven || read.Mode == protocol.Poll && page.Tail
	a.private = now.Before(a.privateUntil)
	a.resource.private = a.private
}

// divide makes the named headers count from now on, or only until the given time.
func (a *audience) divide(names []string, until time.Time) {
	if len(a.vary) == 0 || !a.varyUntil.IsZero() {
		a.varyUntil = until
	}
	a.vary = union(a.vary, names)
	a.vary = a.vary[:min(len(a.vary), maxVary)]
}

// union returns a new slice, in order.
func union(a, b []string) []string {
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Compact(both)
}

// audienceLocked returns the audience of q's identity, and the one to which q
// belongs. They differ if more headers count for q, which it notes there.
func (c *Collapser) audienceLocked(q *request, now time.Time) (base, own *audience) {
	base = c.audiences.find(q.identity)
	if base == nil {
		// A host's protocol is not called under the lock.
		c.mu.Unlock()
		resource := func() protocol.Key {
			defer c.mu.Lock()
			return c.resourceKey(c.opts.Protocol.Identify(q.Request), q.Request)
		}()
		base = c.audiences.ensure(q.identity, resource)
	}
	if !base.varyUntil.IsZero() && now.After(base.varyUntil) {
		base.vary, base.varyUntil = nil, time.Time{}
	}
	if q.vary = base.vary; q.byClient {
		q.vary = union(q.vary, []string{c.rules.client})
	}
	if len(q.vary) == 0 {
		return base, base
	}
	return base, c.audiences.ensure(base.key.WithHeaders(q.Request, q.vary...), base.resource.key)
}

// audiences is the table of audiences and of their resources.
type audiences struct {
	cache     *cache
	recent    *simplelru.LRU[protocol.Key, *audience]
	busy      int // those with flights, which are never dropped
	resources map[protocol.Key]*resource
}

func (t *audiences) init(cache *cache) {
	t.cache, t.resources = cache, make(map[protocol.Key]*resource)
	t.recent, _ = simplelru.NewLRU[protocol.Key, *audience](math.MaxInt, nil) // it fails only for a size below 1
}

func (t *audiences) find(key protocol.Key) *audience {
	a, _ := t.recent.Get(key)
	return a
}

// ensure returns the audience with the given key, which it adds if there is none.
func (t *audiences) ensure(key, resourceKey protocol.Key) *audience {
	if a := t.find(key); a != nil {
		return a
	}
	t.makeRoom()
	res := t.resources[resourceKey]
	if res == nil {
		res = &resource{key: resourceKey}
		t.resources[resourceKey] = res
	}
	res.audiences++
	a := &audience{key: key, resource: res, private: res.private}
	t.recent.Add(key, a)
	return a
}

// makeRoom drops the idle audience that was asked for longest ago, and with its last
// audience a resource.
func (t *audiences) makeRoom() {
	for t.recent.Len()-t.busy >= maxIdleAudiences {
		key, a, _ := t.recent.GetOldest()
		if a.flights > 0 {
			t.recent.Get(key)
			continue
		}
		t.recent.Remove(key)
		if a.resource.audiences--; a.resource.audiences == 0 {
			a.resource.reset(t.cache)
			delete(t.resources, a.resource.key)
		}
	}
}

// count adds delta, which is 1 or -1, to a's flights.
func (t *audiences) count(a *audience, delta int) {
	if a.flights += delta; a.flights == max(delta, 0) {
		t.busy += delta
	}
}
