package collapse

import (
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// maxAudiences bounds the audiences that are remembered. One that is forgotten costs
	// a confirmation.
	maxAudiences = 32_768
	// The client header counts for this long after a sign that it must. The time doubles
	// whenever the sign returns.
	leastByClient, mostByClient = 2 * time.Second, time.Minute
)

// An audience is the requests for one resource that have the same credentials and
// headers. It holds what the upstream's answers to them have shown, and no text of theirs.
type audience struct {
	key     protocol.Key
	gate    *middleware.Gate // the one that its requests reach, once that is known
	gateKey protocol.Key

	// The upstream last served it this handle and schema.
	handle    string
	schema    uint64 // a hash
	confirmed evidence
	doubt     uint64 // the number of its latest

	tip       string    // the end of the log, as last seen
	afterPage string    // where the last finished page ended
	smallTail bool      // the read from there has lately been a short one
	slowUntil time.Time // a confirmation would take as long as the read itself
	lastTail  uint64    // a hash of the offset from which the last tail was read

	proven   bool // the answer to a poll could be shared
	private  bool // the last answer could not
	recalled bool // its last poll was overdue, and was called off

	// Ignored headers that count after all. Each set of their values is an audience of its own.
	vary          []string // as the last answer said
	byClientFor   time.Duration
	byClientUntil time.Time
}

// findAudienceLocked sets q's audiences.
func (c *Collapser) findAudienceLocked(q *request, now time.Time) {
	q.base = c.audienceLocked(q.identity)
	q.audience, q.vary = q.base, q.base.vary
	if q.byClient || now.Before(q.base.byClientUntil) {
		q.vary = sortedSet(append(slices.Clone(q.vary), c.rules.client))
	}
	if len(q.vary) > 0 {
		q.audience = c.audienceLocked(q.identity.WithHeaders(q.Request, q.vary...))
	}
	if q.arrived.at.IsZero() {
		q.arrived = evidence{now, c.doubtOfLocked(q.audience)}
	}
}

func (c *Collapser) audienceLocked(key protocol.Key) *audience {
	a, ok := c.audiences.Get(key)
	if !ok {
		a = &audience{key: key}
		c.audiences.Add(key, a)
	}
	return a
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

// countClient makes the client header count for a while.
func (a *audience) countClient(now time.Time) {
	if !now.Before(a.byClientUntil) {
		a.byClientFor = min(max(2*a.byClientFor, leastByClient), mostByClient)
	}
	a.byClientUntil = now.Add(a.byClientFor)
}

// learnLocked takes in what the upstream's answer to q shows of its audience.
func (c *Collapser) learnLocked(q *request, v *verdict) {
	a := q.audience
	a.gate, a.gateKey, a.recalled = v.trip.Gate, v.trip.Key, false
	switch {
	case protocol.Overloaded(v.status), v.page.Refetch && v.page.Handle == a.handle: // at most, one client is behind
		return
	case !v.good():
		a.doubt = c.newDoubtLocked()
		return
	}

	// Only a poll's answer at the end of the log proves that polls can be shared: some
	// servers mark all but those as public.
	a.private, q.base.vary = !v.shared, v.varies
	a.proven = a.proven || v.shared && q.read.Mode == protocol.Poll && v.page.Tail
	// Something further in goes by the client header if a request fails without it and
	// works with it, or if answers are private.
	switch {
	case len(q.Header[c.rules.client]) > 0 && (q.byClient || !v.shared):
		q.base.countClient(v.received)
	case q.anonymous(c.rules.client):
		q.base.byClientFor = 0
	}
	c.learnPageLocked(q, v)
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
