package middleware

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// probe has the resource created, or finds that it exists, with a request whose
// answer comes exactly when that is so. It returns errProbed then. If the upstream
// rejects the probe it returns nil: the client's own request is to follow under
// the same permit, so that the client sees the upstream's own words.
func (x *exchange) probe() error {
	for {
		a, aborted := x.sendProbe()
		if err := x.interruption(); err != nil {
			return err
		}
		switch err := x.review(a, true); {
		case errors.Is(err, errResend):
			continue
		case err != nil:
			return err
		case aborted && a.Status == 0:
			x.failed = true
			return refusal(Upstream)
		}

		lesson := x.gate.opts.Protocol.Learn(a)
		switch {
		case lesson.Verdict == protocol.Exists:
			if x.conclude(a, lesson); x.overtaken() {
				return errAgain
			}
			return cmp.Or(x.r.Context().Err(), errProbed)
		case overloaded(a.Status):
			x.conclude(a, lesson)
			x.failed = true
			return refusal(Upstream)
		default:
			return x.r.Context().Err()
		}
	}
}

func (x *exchange) sendProbe() (a protocol.Answer, aborted bool) {
	ctx, endSpan := x.traceProbe(&x.ctx)
	defer func() { endSpan(a.Status) }()

	r := x.r.Clone(ctx)
	r.Method, r.URL.RawQuery = x.gate.opts.Protocol.Probe(x.r)
	r.RequestURI = r.URL.RequestURI()
	r.Body, r.GetBody, r.ContentLength, r.TransferEncoding, r.Trailer = http.NoBody, nil, 0, nil, nil
	r.Form, r.PostForm, r.MultipartForm = nil, nil, nil
	for name := range r.Header {
		if shapesAnswer(name) && !slices.Contains(x.gate.opts.KeyHeaders, name) {
			delete(r.Header, name)
		}
	}

	var m mark
	m.set(x.r, nil)
	defer m.rewind()
	if m.route != nil {
		m.route.RouteMethod = r.Method
	}
	return record(x.next, r, protocol.Answer.Unavailable)
}

// shapesAnswer reports whether a header is about the client's own body, or about
// the form of the answer that it wants.
func shapesAnswer(name string) bool {
	switch name {
	case "Range", "Expect", "Upgrade", "Connection", "Accept-Encoding":
		return true
	}
	return strings.HasPrefix(name, "If-") || strings.HasPrefix(name, "Content-")
}

// record sends a request of the gate's own to h, and returns the answer, with
// its body if that matters. Its status is 0 if h gave up before it had one.
func record(h http.Handler, r *http.Request, bodyMatters func(protocol.Answer) bool) (a protocol.Answer, aborted bool) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	rec := &recorder{header: make(http.Header), head: r.Method == http.MethodHead, bodyMatters: bodyMatters, enough: cancel}
	if aborted = call(h, rec, r.WithContext(ctx)); !aborted {
		rec.WriteHeader(http.StatusOK)
	}
	return protocol.Answer{Status: rec.status, Header: rec.header, Body: rec.body}, aborted
}

// A recorder keeps the start of an answer. A handler that takes a HEAD for a GET
// may stream for ever, so the recorder calls it off when it has enough.
type recorder struct {
	header http.Header
	status int
	body   []byte
	size   int // of the body, kept or not

	head        bool
	bodyMatters func(protocol.Answer) bool
	enough      func()
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status = status
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.size += len(p); r.size > maxHeld {
		r.enough()
		return 0, errEnded
	}
	if r.bodyMatters(protocol.Answer{Status: r.status}) {
		r.body = append(r.body, p...)
	}
	return len(p), nil
}

func (r *recorder) Flush() {
	if r.WriteHeader(http.StatusOK); r.head {
		r.enough()
	}
}
