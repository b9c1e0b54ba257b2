package middleware

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// probe has the resource created, or finds that it exists, with a request whose
// answer comes exactly when that is so. Unless its decision is final, the client's
// own request is to follow under the same permit. So if the upstream rejects the
// probe, the client sees the upstream's own words.
func (a *attempt) probe() (_ decision, final bool) {
	r := a.request
	o := new(outcome)
	d := a.exchange(o, func() { a.ask(o, r.shape.Handle) })
	if d.step == deliver && o.lesson.Verdict == protocol.Exists && o.lesson.Handle != "" && !a.survived(o.lesson.Handle) {
		// A probe succeeds even if the snapshot failed, and a client's handle can make
		// it return early. A second, with no handle, must name the same one.
		a.mismatched(o.lesson.Handle)
		if r.shape.Tentative {
			return d, false // the client's own request is just that
		}
		if a.mustYield() {
			a.permit.Answered(admission.Overloaded)
			a.failed = true
			return decision{step: resolveAgain}, true
		}
		if r.entry.Outdated() { // as by the start that the first probe waited for; the second is news
			r.entry = r.instance.Resolve(r.shape.Key)
		}
		d = a.exchange(o, func() { a.ask(o, "") })
	}

	switch {
	case errors.Is(d.err, http.ErrAbortHandler):
		d = refused(refusal(Upstream))
	case d.step != deliver:
	case r.mayRenew(o.answer.Status):
		a.conclude(o.answer, o.lesson)
		d = r.denied()
	case o.lesson.Verdict != protocol.Exists && !protocol.Overloaded(o.answer.Status):
		err := r.in.Context().Err()
		return refused(err), err != nil
	case a.conclude(o.answer, o.lesson):
		r.confirmed, r.probed = true, !r.isPoll()
		return decision{step: resolveAgain}, true
	case o.lesson.Verdict == protocol.Exists && r.retries < maxRetries && !a.permit.Failing():
		// The first handle is dead. In a table that is sound, the shape has most likely been
		// dropped, as by a migration, and a client with no gate would simply fetch again.
		r.retries++
		d = decision{step: resolveAgain}
	default:
		d = refused(refusal(Upstream))
	}
	a.failed = true
	return d, true
}

// mustYield reports whether the second probe is to wait for another permit. After a long
// silence the snapshot may well have timed out. The probe would then start it again, and
// hold a database connection for as long again, beyond its table's share.
func (a *attempt) mustYield() bool {
	silence := time.Since(a.first.Since)
	if a.first.Class != admission.Initial {
		return silence >= overdueAfter
	}
	return silence >= 2*overdueAfter && a.permit.OverShare()
}

// ask probes, with handle unless that is empty. A probe that seems to be lost is sent once
// more, since it is the gate that has put it in its client's way.
func (a *attempt) ask(o *outcome, handle string) {
	r := a.request
	ctx, endSpan := r.gate.traceProbe(a.out.Context())
	defer endSpan(o)

	patience := overdueAfter
	if a.bid != nil {
		patience = lostAfter
	}
	answer, lost := a.sendProbe(ctx, handle, patience)
	if lost {
		r.delayed = true
		answer, _ = a.sendProbe(ctx, handle, never)
	}
	o.probe, o.repeatable, o.fault, o.aborted = true, true, a.fault, answer.Status == 0
	o.sent, o.err = a.writer.Progress(), ctx.Err()
	if (o.fault == 0 || o.fault == TimedOut) && o.err == nil { // or else the handler was silent
		a.read(o, answer)
		a.instance.Answered(r.entry, answer, o.lesson.Verdict)
		r.party.probed(answer)
	}
}

// sendProbe calls the probe off if it has had no answer within patience.
func (a *attempt) sendProbe(ctx context.Context, handle string, patience time.Duration) (_ protocol.Answer, lost bool) {
	r := a.request
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(patience, cancel)

	a.fault = 0
	r.sending()
	answer := response.Record(a.instance.handler(r), r.probeRequest(ctx, handle))
	r.route.rewind()
	return answer, !timer.Stop()
}

// probeRequest returns the probe for r's resource, with r's credentials.
func (r *request) probeRequest(ctx context.Context, handle string) *http.Request {
	opts := &r.gate.opts
	probe := r.in.Clone(ctx)
	probe.Method, probe.URL.RawQuery = opts.Protocol.Probe(r.in)
	if handle != "" {
		probe.URL.RawQuery = opts.Protocol.Check(probe.URL.RawQuery, handle)
	}
	probe.RequestURI = probe.URL.RequestURI()
	probe.Body, probe.GetBody, probe.ContentLength, probe.TransferEncoding, probe.Trailer = http.NoBody, nil, 0, nil, nil
	probe.Form, probe.PostForm, probe.MultipartForm = nil, nil, nil
	for name := range probe.Header {
		if shapesAnswer(name) && !slices.Contains(opts.KeyHeaders, name) {
			delete(probe.Header, name)
		}
	}

	if !routedByMethod(r.in) {
		reroute(ctx, probe.Method)
	} else {
		probe.Method = r.in.Method // the route may take no other
	}
	setProbeBody(probe)
	return probe
}

// setProbeBody gives a probe that has to be a POST a body that asks for nothing.
func setProbeBody(probe *http.Request) {
	if probe.Method == http.MethodPost {
		probe.Header.Set("Content-Type", "application/json")
		probe.Body, probe.ContentLength = io.NopCloser(strings.NewReader("{}")), 2
	}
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
