package collapse

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// trustedMark stands among the names of the headers that count, and is none.
	trustedMark = ":trusted"
	// briefWait is the longest that a follower may have waited at the gate in vain, and
	// still follow again. A second leader's time there would add to it.
	briefWait = 250 * time.Millisecond
)

// A request is a poll or a download on its way to an answer.
type request struct {
	*http.Request
	read     protocol.Read
	identity protocol.Key // of its audience, unless answers have varied on more headers
	confirms bool         // it is the collapser's own, and asks only for evidence

	// These are set each time that it is routed.
	base, audience *audience // of its identity, and its own; they differ if vary is set
	vary           []string  // ignored headers that count for it after all
	arrived        evidence  // when that was first done

	// These sum up the answers that it has not got.
	waited   time.Duration // at the gate
	failures int
	overdues int
	alone    bool // it follows no more
	fetches  bool // it takes no kept answer
	byClient bool // its client header counts, since a request without it has failed
}

// identify fills in q, whose mode says whether r may share an answer at all. All that
// can decide that answer must be in r's head, and a client certificate is not.
func (c *Collapser) identify(q *request, r *http.Request) {
	if r.Method != http.MethodGet || r.ContentLength != 0 || len(r.Header["Upgrade"]) > 0 ||
		r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		q.read.Mode = protocol.Alone
		return
	}
	q.Request, q.read = r, protocol.ReadOf(c.opts.Protocol, r)
	if q.read.Mode == protocol.Alone {
		return
	}
	names := append(make([]string, 0, 16), "Host")
	for name, values := range r.Header {
		if c.rules.counts(name, values, q.read) {
			names = append(names, name)
		}
	}
	slices.Sort(names[1:])
	if c.rules.trusted.HasPeer(r.RemoteAddr) {
		names = append(names, trustedMark)
	}
	q.identity = q.read.Query.WithHeaders(r, names...)
}

// A position is a place in a resource's log, as one audience asks for it. Requests
// for one position are identical.
type position struct {
	audience       protocol.Key
	handle, offset string
	live           bool

	// These keep flights apart, but not kept answers.
	confirms bool
	etags    string // a 304 is no answer for the others
	expired  string // during a switch it selects the instance
}

// place returns the position under which an answer to q is kept.
func (q *request) place() position {
	at := position{audience: q.audience.key, offset: q.read.Offset, live: q.read.Mode == protocol.Poll}
	if !q.read.Fresh {
		at.handle = q.read.Handle
	}
	return at
}

// position returns the position of the flight that q may join.
func (q *request) position(switching bool) position {
	at := q.place()
	at.confirms, at.etags = q.confirms, strings.Join(q.Header["If-None-Match"], ",")
	if switching {
		at.expired = q.read.Expired
	}
	return at
}

// mayFollow reports whether q may wait for another's answer.
func (q *request) mayFollow() bool { return !q.alone && q.audience.shares(q.read) }

// mayLead reports whether others may wait for q's. One that the host has sent in the
// background waits at the gate behind every client, and without limit.
func (q *request) mayLead() bool {
	return q.audience.shares(q.read) && !middleware.IsBackground(q.Context())
}

// missed notes that f, whose client q has been since began, had no answer for it.
func (q *request) missed(f *flight, began time.Time) {
	q.waited += min(time.Since(began), f.party.Trip().Waited) // the leader did its waiting for all
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	q.byClient = q.byClient || f.needsClient
	if f.overdue {
		q.overdues++
		return
	}
	q.failures++
	q.alone = q.failures > 1 || q.waited > briefWait || f.noRoom || protocol.Overloaded(f.status)
}

// anonymous reports whether q goes upstream without the client header, because its
// followers may differ in that.
func (q *request) anonymous(clientHeader string) bool {
	return len(q.Header[clientHeader]) > 0 && q.read.Named && !slices.Contains(q.vary, clientHeader)
}

// personal reports whether q has a credential for which nothing is kept.
func (q *request) personal() bool {
	return len(q.Header["Authorization"]) > 0 || len(q.Header["Cookie"]) > 0
}
