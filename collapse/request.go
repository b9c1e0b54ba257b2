package collapse

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/protocol"
)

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

// identify fills in q, and reports whether r may share an answer at all. All that
// can decide that answer must be in r's head, and a client certificate is not.
func (c *Collapser) identify(q *request, r *http.Request) bool {
	if r.Method != http.MethodGet || r.ContentLength != 0 || len(r.Header["Upgrade"]) > 0 ||
		r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		return false
	}
	q.Request, q.read = r, protocol.ReadOf(c.opts.Protocol, r)
	if q.read.Mode == protocol.Alone {
		return false
	}
	names := append(make([]string, 0, 16), "Host")
	for name := range r.Header {
		if name != "If-None-Match" && !c.rules.ignores(name, q.read) {
			names = append(names, name)
		}
	}
	slices.Sort(names[1:])
	q.identity = q.read.Query.WithHeaders(r, names...)
	return true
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

// headerRules says in which headers identical requests may differ.
type headerRules struct {
	known   map[string]bool // whether a header is ignored, for those that need no search
	ignored headerSet       // beside the harmless ones
	key     []string
	client  string // empty if it counts like any other
}

func newHeaderRules(opts Options) (headerRules, error) {
	rules := headerRules{ignored: newHeaderSet(opts.IgnoreHeaders...), client: canonical(opts.ClientHeader)}
	for _, name := range opts.IgnoreHeaders {
		if err := CheckIgnoreHeader(name); err != nil {
			return rules, fmt.Errorf("option IgnoreHeaders: %w", err)
		}
	}
	for _, name := range opts.KeyHeaders {
		if name = canonical(name); !httpguts.ValidHeaderFieldName(name) {
			return rules, fmt.Errorf("option KeyHeaders: %q is not a header's name", name)
		}
		rules.key = append(rules.key, name)
	}
	if rules.client != "" && !httpguts.ValidHeaderFieldName(rules.client) {
		return rules, fmt.Errorf("option ClientHeader: %q is not a header's name", rules.client)
	}
	if !rules.ignorable(rules.client) {
		rules.client = ""
	}
	rules.known = make(map[string]bool)
	for _, names := range []map[string]bool{harmless.names, decisive.names, rules.ignored.names, {"Accept": true}} {
		for name := range names {
			rules.known[name] = rules.search(name)
		}
	}
	return rules, nil
}

// ignorable reports whether an option can have the header ignored.
func (rules *headerRules) ignorable(name string) bool {
	return !decisive.has(name) && !slices.Contains(rules.key, name)
}

// ignores reports whether the header is left out of a request's identity.
func (rules *headerRules) ignores(name string, read protocol.Read) bool {
	if name == rules.client {
		return read.Named
	}
	if ignored, ok := rules.known[name]; ok {
		return ignored
	}
	return rules.search(name)
}

func (rules *headerRules) search(name string) (ignored bool) {
	if harmless.has(name) {
		return !slices.Contains(rules.key, name)
	}
	return rules.ignored.has(name) && rules.ignorable(name)
}
