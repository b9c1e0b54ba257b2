package collapse

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// trustedMark stands among the names of the headers that count, and is none.
const trustedMark = ":trusted"

// A request is a poll or a download on its way to an answer.
type request struct {
	*http.Request
	read     protocol.Read
	identity protocol.Key // of its audience, unless answers have varied on more headers

	vary     []string      // ignored headers that count for it after all
	waited   time.Duration // for answers that were not for it
	alone    bool          // it follows no more
	byClient bool          // its client header counts, since a request without it has failed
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

	// These two keep flights apart, but not kept answers.
	etags   string // a 304 is no answer for the others
	expired string // during a switch it selects the instance
}

// place returns the position under which an answer to q is kept.
func (q *request) place(a *audience) position {
	at := position{audience: a.key, offset: q.read.Offset, live: q.read.Mode == protocol.Poll}
	if !q.read.Fresh {
		at.handle = q.read.Handle
	}
	return at
}

// position returns the position of the flight that q may join.
func (q *request) position(a *audience, switching bool) position {
	at := q.place(a)
	at.etags = strings.Join(q.Header["If-None-Match"], ",")
	if switching {
		at.expired = q.read.Expired
	}
	return at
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

// reloads reports whether q asks not to be answered from a cache.
func (q *request) reloads() bool {
	return httpguts.HeaderValuesContainsToken(q.Header["Cache-Control"], "no-cache")
}
