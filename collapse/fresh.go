package collapse

import (
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// confirmedFor is how long an answer shows what the upstream would answer now.
	confirmedFor = time.Second
	// slowFor is how long an audience does without kept answers after a confirmation was overdue.
	slowFor = 30 * time.Second
	// maxSmallTail bounds a read that is cheap enough to serve as a confirmation.
	maxSmallTail = 64 << 10
)

// An evidence says when the upstream was asked, and how many doubts had arisen by then. A
// doubt is an event after which no earlier answer counts, such as a 401 or a DELETE.
type evidence struct {
	at     time.Time
	doubts uint64
}

// covers reports whether e is recent enough for a request that came at the given moment.
func (e evidence) covers(moment evidence) bool {
	return e.doubts >= moment.doubts && moment.at.Sub(e.at) < confirmedFor
}

func (c *Collapser) newDoubtLocked() uint64 {
	c.doubts++
	return c.doubts
}

func (c *Collapser) doubtOfLocked(a *audience) uint64 { return max(a.doubt, c.lastDelete) }

// learnPageLocked takes in what a good answer to q shows of the resource.
func (c *Collapser) learnPageLocked(q *request, v *verdict) {
	a, page := q.audience, v.page
	switch {
	case v.asked.at.Before(a.confirmed.at): // it has been overtaken
		return
	case q.read.Mode == protocol.Download && v.status == http.StatusOK:
		a.handle, a.schema, a.confirmed = page.Handle, maphash.String(seed, page.Schema), v.asked
	case page.Handle != a.handle && a.handle != "":
		a.doubt = c.newDoubtLocked()
	}
	switch {
	case page.Tail:
		a.tip = page.End
	case q.read.Offset == a.tip:
		a.tip = ""
	}
	if !page.Tail && page.End != a.afterPage {
		a.afterPage, a.smallTail = page.End, false
	}
}

// shows reports whether the audience was last served that page's handle and schema. A
// poll's answer has no schema, and is compared with none.
func (a *audience) shows(page protocol.Page) bool {
	return page.Handle == a.handle && (page.Schema == "" || maphash.String(seed, page.Schema) == a.schema)
}

// keepsLocked reports whether an answer to q is to be kept once it is whole.
func (c *Collapser) keepsLocked(q *request, v *verdict, followers int) bool {
	a, page := q.audience, v.page
	uncounted := func(header string) bool { return !slices.Contains(q.vary, header) }
	switch {
	case c.opts.CacheSize == NoCache, v.trip.Gate != nil && v.trip.Gate.DryRun(), v.switching, v.trip.Fleeting:
		return false
	case v.status != http.StatusOK, !v.shared, slices.ContainsFunc(v.varies, uncounted), q.personal(), directivesOf(q.Header).noStore:
		return false
	case page.Handle == "", page.End == "", page.End == q.read.Offset, q.read.Offset == "":
		return false // a client whose offset did not advance would ask for it again at once
	case !page.Tail:
		return q.read.Mode == protocol.Download
	}
	// Every newcomer reads the tail after the finished pages. Most others begin where one
	// client happened to stop, and are kept only if a second asks too.
	from := maphash.String(seed, q.read.Offset)
	again := from == a.lastTail
	a.lastTail = from
	return again || followers > 0 || q.read.Offset == a.afterPage
}

// lookUpLocked returns the kept answer to q, unless that is known to be out of date.
func (c *Collapser) lookUpLocked(q *request, belief middleware.Belief, now time.Time) *answer {
	if q.fetches || q.confirms || belief.Switching || c.cache.entries.Len() == 0 {
		return nil
	}
	a := q.audience
	kept, ok := c.cache.entries.Get(q.place())
	switch {
	case !ok, !now.Before(kept.keepUntil), !kept.suits(q), !directivesOf(q.Header).accept(kept, now):
		return nil
	case q.read.Handle != "" && q.read.Handle != kept.page.Handle:
		return nil // the client may have heard of a newer one
	case a.handle != "" && !a.shows(kept.page), now.Before(a.slowUntil) && !a.confirmed.covers(q.arrived):
		return nil
	case a.gate != nil && (belief.State != middleware.Ready || !belief.Has(kept.page.Handle)):
		return nil
	case kept.page.Tail && (kept.page.End != a.tip || kept.asked.doubts < c.doubtOfLocked(a)):
		return nil
	}
	return kept
}

// vouch reports whether the upstream would give q the answer that it gave another
// request. If nothing has shown that lately, it asks, though a tail cannot be confirmed.
func (c *Collapser) vouch(next http.Handler, q *request, given *answer) bool {
	page := given.page
	switch {
	case q.read.Mode == protocol.Poll, page.Refetch, given.asked.covers(q.arrived):
		return true
	case page.Tail, page.Handle == "":
		return false
	}
	known, shown := c.confirmed(q, page)
	for again := true; again && !known; {
		again = c.confirm(next, q, page.Handle)
		known, shown = c.confirmed(q, page)
	}
	return known && shown
}

func (c *Collapser) confirmed(q *request, page protocol.Page) (known, shown bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return q.audience.confirmed.covers(q.arrived), q.audience.shows(page)
}

// confirm has the upstream answer one cheap request of q's audience, which all who need
// one share. Where it can, that is the read that q's client will make next. If that read
// is overdue, one with no rows is worth a try.
func (c *Collapser) confirm(next http.Handler, q *request, handle string) (again bool) {
	check := &request{read: q.read, identity: q.identity, confirms: true, waited: q.waited, byClient: q.byClient}
	check.read.Handle, check.read.Offset, check.read.Fresh, check.read.Uncached = handle, "", false, true
	c.mu.Lock()
	if q.audience.smallTail {
		check.read.Offset = q.audience.afterPage
	}
	c.mu.Unlock()

	target := *q.URL
	target.RawQuery = c.opts.Protocol.Confirm(q.Request, handle, check.read.Offset)
	check.Request = q.WithContext(q.Context())
	check.URL, check.RequestURI, check.Header, check.Form = &target, target.RequestURI(), maps.Clone(q.Header), nil
	delete(check.Header, "If-None-Match")

	way := c.route(check)
	if way.leads {
		way.flight.lead(next, nowhere{make(http.Header)}, check)
	} else if a := way.flight.follow(check); a != nil {
		c.release(a, nil)
	}
	check.missed(way.flight, way.began)
	q.waited, q.audience = check.waited, check.audience
	return check.overdues > 0 && check.read.Offset != ""
}

// nowhere is the http.ResponseWriter of a response that no client is to get.
type nowhere struct{ header http.Header }

func (n nowhere) Header() http.Header       { return n.header }
func (nowhere) WriteHeader(int)             {}
func (nowhere) Write(p []byte) (int, error) { return len(p), nil }
