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
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// probe has the resource created, or finds that it exists, with a request whose
// answer comes exactly when that is so. Unless its decision is final, the client's
// own request is to follow under the same permit. So if the upstream rejects the
// probe, the client sees the upstream's own words.
func (a *attempt) probe() (_ decision, final bool) {
	r := a.request
	o := new(outcome)
	d := a.exchange(o, func() { a.ask(o, r.probeQuery(r.shape.Handle)) })
	if d.step == deliver && o.lesson.Verdict == protocol.Exists && o.lesson.Handle != "" && !a.survived(o.lesson.Handle) {
		a.mismatched(o.lesson.Handle)
		if a.mustYield() {
			a.permit.Answered(admission.Overloaded)
			a.failed = true
			return decision{step: resolveAgain}, true
		}
		d = a.verify(o)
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
		if r.shape.Tentative {
			return d, false // the client's own request is as quick as a probe
		}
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

// verify finds out whether the creation whose handle o names has succeeded, which a probe
// does not show. It reads the end of the new log, if there is one, and leaves the last
// answer in o.
func (a *attempt) verify(o *outcome) decision {
	r, p := a.request, a.request.gate.opts.Protocol
	if page := p.Page(o.answer); page.Handle != "" {
		d := a.exchange(o, func() { a.ask(o, p.Confirm(r.in, page.Handle, page.End)) })
		if d.step != deliver || o.lesson.Verdict != protocol.Moved {
			return d
		}
		// The read has started the creation again, and that work needs the permit too.
	}
	return a.exchange(o, func() { a.ask(o, r.probeQuery("")) })
}

// mustYield reports whether a creation is to wait for another permit to be verified. After a
// long silence its snapshot may well have timed out. To ask would then start it again, and
// hold a database connection for as long again, beyond its table's share.
func (a *attempt) mustYield() bool {
	silence := time.Since(a.first.Since)
	switch {
	case a.first.Class == admission.Initial:
		return silence >= hangsAfter && a.permit.OverShare()
	case silence >= overdueAfter:
		return true
	case a.bid.second:
		// Unless the leader is lost, it has had the same answer, and may give up its permit now.
		_ = pause.For(a.out.Context(), sameMoment) // an attempt that is called off ends anyway
		return a.bid.member.Role() != shapecache.Second
	}
	return false
}

// ask sends a probe with that query. One that seems to be lost is sent again, twice at most,
// since it is the gate that has put it in its client's way.
func (a *attempt) ask(o *outcome, rawQuery string) {
	r := a.request
	ctx, endSpan := r.gate.traceProbe(a.out.Context())
	defer endSpan(o)

	doubted := a.instance.State().Doubted
	answer, lost := a.sendProbe(ctx, rawQuery, overdueAfter)
	for patience := lostAfter; lost; patience = never {
		r.delayed = true
		answer, lost = a.sendProbe(ctx, rawQuery, patience)
	}
	o.probe, o.repeatable, o.fault, o.aborted = true, true, a.fault, answer.Status == 0
	o.sent, o.err = a.writer.Progress(), ctx.Err()
	if (o.fault == 0 || o.fault == TimedOut) && o.err == nil { // or else the handler was silent
		if r.entry.Outdated() && a.instance.State().Doubted.Equal(doubted) { // the answer is news all the same
			r.entry = a.instance.Resolve(r.shape.Key)
		}
		a.read(o, answer)
		a.instance.Answered(r.entry, answer, o.lesson.Verdict)
		r.party.probed(answer)
	}
}

// sendProbe calls the probe off if it has had no answer within patience.
func (a *attempt) sendProbe(ctx context.Context, rawQuery string, patience time.Duration) (_ protocol.Answer, lost bool) {
	r := a.request
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(patience, cancel)

	a.fault = 0
	r.sending()
	answer := response.Record(a.instance.handler(r), r.probeRequest(ctx, rawQuery))
	r.route.rewind()
	return answer, !timer.Stop()
}

// probeQuery returns the query of a new probe, which carries handle unless that is empty.
func (r *request) probeQuery(handle string) string {
	p := r.gate.opts.Protocol
	_, rawQuery := p.Probe(r.in)
	if handle == "" {
		return rawQuery
	}
	return p.Check(rawQuery, handle)
}

// probeRequest returns a probe with that query, and with r's credentials.
func (r *request) probeRequest(ctx context.Context, rawQuery string) *http.Request {
	opts := &r.gate.opts
	probe := r.in.Clone(ctx)
	probe.Method, _ = opts.Protocol.Probe(r.in)
	probe.URL.RawQuery = rawQuery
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
