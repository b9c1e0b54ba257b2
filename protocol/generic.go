package protocol

import (
	"net/http"
	"slices"
	"strings"
)

// Generic returns the protocol of an API in which the URL names the resource.
//
// A resource's key covers the path and every parameter but the named cursors,
// all as they were sent. Every method but OPTIONS and DELETE is gated. The health
// check is HEAD /.
//
// No request asks for a probe: an unknown API may reject a HEAD, park it, or do
// all the work of a GET for it.
func Generic(cursors ...string) Protocol { return generic{slices.Clone(cursors)} }

type generic struct {
	cursors []string
}

func (g generic) Identify(r *http.Request) Request {
	req := Request{Name: r.URL.Path, Opaque: true}
	switch r.Method {
	case http.MethodOptions:
		return Request{Kind: Pass}
	case http.MethodDelete:
		req.Kind = Delete
	}
	// RawPath is set where the path was not sent in its usual encoding.
	text := make(keyText, 0, keyRoom).add(r.URL.Path).add(r.URL.RawPath)
	for p := range params(r.URL.RawQuery) {
		if g.defines(decode(p.name)) {
			text = text.add(p.pair)
		}
	}
	req.Key = text.key()
	return req
}

func (generic) IsPoll(*http.Request) bool { return false }

func (g generic) defines(name string) bool { return !slices.Contains(g.cursors, name) }

func (g generic) Probe(r *http.Request) (method, rawQuery string) {
	return http.MethodHead, strings.Join(filterQuery(r.URL.RawQuery, g.defines), "&")
}

func (generic) Check(probe, _ string) string { return probe }

func (generic) Follow(string, Answer) (rawQuery string, more bool) { return "", false }

func (generic) Learn(a Answer) Lesson {
	if a.Status == http.StatusConflict {
		return Lesson{Verdict: Gone}
	}
	return Lesson{Verdict: a.verdict()}
}

func (generic) Empty(*http.Request, bool) (_ Answer, ok bool) { return Answer{}, false }

func (generic) Resumable(*http.Request, http.Header, []byte) bool { return true }

func (generic) HealthCheck() (method, path string) { return http.MethodHead, "/" }

func (generic) Health(a Answer) Health {
	if a.Unavailable() {
		return Down
	}
	return Up
}
