package collapse

import (
	"hash/maphash"
	"net/http"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// seed is for hashes that stand for a client's text, where a collision does no harm.
var seed = maphash.MakeSeed()

// A resource is what all audiences of one shape or stream have in common.
type resource struct {
	key       protocol.Key
	audiences int
	private   bool // the last answer was, so new audiences start out so

	// The generation rises when the handle dies. Flights of an earlier one take no
	// newcomers, and confirmations from it no longer count.
	generation uint64
	handle     string // empty while it is not known
	dead       string // the handle before
	tip        string // the end of the log, as last seen

	// Hashes of two offsets from which a tail is worth keeping: where the last finished
	// page ended, and where the last tail began.
	afterPage, lastTail uint64

	finished, tails map[*answer]struct{} // the kept answers; all tails end at the tip

	poll *flight // the one with which other polls' headers are compared
}

// resourceKey returns the key by which the gate knows r's resource.
func (c *Collapser) resourceKey(req protocol.Request, r *http.Request) protocol.Key {
	if len(c.rules.key) == 0 {
		return req.Key
	}
	return req.Key.WithHeaders(r, c.rules.key...)
}

// learn takes in the page with which a request was answered, and reports whether
// that page is of the living handle. The request was sent in the given generation.
func (res *resource) learn(cache *cache, read protocol.Read, page protocol.Page, generation uint64) (current bool) {
	switch {
	case page.Refetch:
		res.refetched(cache, read.Handle, page.Handle)
		return false
	case page.Handle == "":
		return false
	case page.Handle == res.handle:
	case generation != res.generation:
		return false // it was overtaken
	case res.handle == "":
		res.handle = page.Handle
	default:
		res.replace(cache, res.handle, page.Handle)
	}
	if page.Tail && page.End != res.tip {
		res.tip = page.End
		cache.dropAll(res.tails)
	}
	return true
}

// noteDemand notes a page that was fetched, and reports whether others are likely to ask
// for it. Every newcomer reads the finished pages and the tail after them. Most other
// tails begin where one client happened to stop.
func (res *resource) noteDemand(read protocol.Read, page protocol.Page) (likely bool) {
	if !page.Tail {
		res.afterPage = maphash.String(seed, page.End)
		return true
	}
	from := maphash.String(seed, read.Offset)
	likely, res.lastTail = from == res.afterPage || from == res.lastTail, from
	return likely
}

// refetched takes in that a handle is dead. Clients bring the news one by one, and
// some bring it of a handle that died long ago. Only the first of it counts.
func (res *resource) refetched(cache *cache, dead, successor string) {
	if successor == dead {
		successor = ""
	}
	switch {
	case res.handle == "" && dead == res.dead:
		res.handle = successor
	case res.handle == "", res.handle == dead:
		res.replace(cache, dead, successor)
	case successor != "" && successor != res.handle:
		res.replace(cache, res.handle, successor)
	}
}

func (res *resource) replace(cache *cache, dead, successor string) {
	res.reset(cache)
	res.dead, res.handle = dead, successor
}

// reset ends all that is known and kept of the present handle.
func (res *resource) reset(cache *cache) {
	res.generation++
	res.dead, res.handle, res.tip = res.handle, "", ""
	res.dropAnswers(cache)
}

func (res *resource) dropAnswers(cache *cache) {
	cache.dropAll(res.finished)
	cache.dropAll(res.tails)
}

// keptLike returns the set in which an answer with that page is listed while it is kept.
func (res *resource) keptLike(page protocol.Page) map[*answer]struct{} {
	set := &res.finished
	if page.Tail {
		set = &res.tails
	}
	if *set == nil {
		*set = make(map[*answer]struct{})
	}
	return *set
}
