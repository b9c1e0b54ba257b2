package collapse

import (
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A verdict is what the head of a response says of who else may have it.
type verdict struct {
	status int
	page   protocol.Page
	public bool
	varies []string // the headers on which it depends, and in which followers may differ

	gate    *middleware.Gate // through which it came, if any
	gateKey protocol.Key
	belief  middleware.Belief
}

// judge reads the head of the response to sent, which is f's request for q. The fields in
// outer were set before the collapser.
func (f *flight) judge(sent *http.Request, q *request, head protocol.Answer, outer http.Header) verdict {
	v := verdict{status: head.Status, page: f.c.opts.Protocol.Page(head), gate: f.gate, gateKey: f.gateKey}
	if reached := f.party.Trip().Gate; reached != nil && reached != v.gate {
		v.gate, v.gateKey = reached, reached.Identify(sent).Key
	}
	depends := func(name string) {
		if f.c.rules.ignores(name, q.read) && !slices.Contains(q.vary, name) {
			v.varies = append(v.varies, name)
		}
	}
	for name := range tokens(head.Header["Vary"]) {
		depends(http.CanonicalHeaderKey(name))
	}
	if v.gate != nil {
		v.belief = v.gate.Belief(v.gateKey)
		for _, name := range v.gate.KeyHeaders() {
			depends(name)
		}
	}
	// The gate marks the 409s of a switch no-store for the sake of caches further out.
	// Those who are waiting for one now are to have it.
	scope := scopeOf(head.Header, outer)
	v.public = scope == public || scope == noStore && v.page.Refetch && v.belief.Switching
	return v
}

// good reports whether the upstream served the request.
func (v *verdict) good() bool { return v.status/100 == 2 || v.status == http.StatusNotModified }

// learnLocked takes in what an answer shows of f's audience and resource, and reports
// whether it is of the resource's living handle.
func (f *flight) learnLocked(q *request, v *verdict, now time.Time) (current bool) {
	a := f.audience
	a.gate, a.gateKey = v.gate, v.gateKey
	if len(v.varies) > 0 {
		f.base.divide(v.varies, time.Time{})
	}
	// Something further in goes by the client header if a request fails without it and
	// works with it, or if answers are private. That may pass, so it has to be seen again.
	if client := f.c.rules.client; v.good() && (q.byClient || !v.public) && len(q.Header[client]) > 0 {
		f.base.divide([]string{client}, now.Add(waryFor))
	}
	if v.good() || v.page.Refetch {
		current = a.resource.learn(&f.c.cache, q.read, v.page, f.generation)
	}
	switch {
	case protocol.Overloaded(v.status), v.page.Refetch:
	case !v.good():
		a.confirmed = time.Time{}
	case !v.public:
		a.sawPrivate(now)
	default:
		a.sawPublic(now, q.read, v.page)
		if a.confirmed = (time.Time{}); current {
			a.confirmed, a.generation = now, a.resource.generation
		}
	}
	return current
}

// A scope is who may have a response.
type scope uint8

const (
	private scope = iota
	noStore       // nothing marks it as personal, but it is not to be kept
	public
)

// scopeOf reads a response's header. Cookies that were set before the collapser stay
// with the leader anyway.
func scopeOf(header, outer http.Header) scope {
	if !slices.Equal(header["Set-Cookie"], outer["Set-Cookie"]) || len(header["Trailer"]) > 0 {
		return private
	}
	for name := range tokens(header["Vary"]) {
		// A proxy further in adds each client's address to X-Forwarded-For.
		if name == "*" || strings.EqualFold(name, "X-Forwarded-For") {
			return private
		}
	}
	found, quoted := private, false
	for directive := range tokens(header["Cache-Control"]) {
		switch name, _, _ := strings.Cut(strings.ToLower(directive), "="); {
		case name == "private", name == "no-cache":
			return private
		case name == "no-store":
			found = noStore
		case name == "public" && !quoted && found == private:
			found = public
		}
		quoted = quoted || strings.Contains(directive, `"`) // its commas may not be the list's
	}
	return found
}

// tokens yields the members of a header's comma-separated list.
func tokens(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for token := range strings.SplitSeq(value, ",") {
				if !yield(strings.TrimSpace(token)) {
					return
				}
			}
		}
	}
}
