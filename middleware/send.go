package middleware

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

const (
	// maxRetries is how often a request is sent again for any cause but an outage or
	// a refusal, which only its wait bounds.
	maxRetries = 3
	// The pause before a request that was turned away is sent again.
	minPause, maxPause = 10 * time.Millisecond, time.Second
)

// relay sends the client's request once, and passes on whatever comes.
func (a *attempt) relay() decision {
	var o outcome
	a.forward(&o)
	a.request.gate.resolver.noteFault(a, &o)
	return a.finish(decide(&o))
}

// guard sends the client's request so that it creates nothing out of turn, and so
// that the client is spared what a wait can spare it.
func (a *attempt) guard() decision {
	r := a.request
	if a.bid != nil {
		defer a.watchSilence()()
	}
	if a.bid != nil && (r.shape.Probe || r.shape.Tentative) {
		if d, final := a.probe(); final {
			return d
		}
	}
	if a.bid != nil && r.shape.Lasting && !r.shape.Opaque { // its probe was rejected
		defer time.AfterFunc(a.instance.patience(), a.park).Stop()
	}
	var o outcome
	return a.finish(a.exchange(&o, func() {
		if a.joinWave(&o) {
			a.forward(&o)
		}
	}))
}

// exchange calls send, which fills in o, for as long as the decision is to send
// again under the same permit.
func (a *attempt) exchange(o *outcome, send func()) decision {
	for r := a.request; ; a.writer.Discard() {
		*o = outcome{}
		if a.bid != nil {
			roundTrip := a.instance.RoundTrip()
			a.whileOpen(func() { a.permit.Travel(roundTrip) })
		}
		send()
		r.delayed = r.delayed || !deniesAccess(o.answer.Status)
		a.examine(o)
		d := decide(o)
		if d.step == backOff {
			if o.repeatable = a.pause(o); o.repeatable {
				continue
			}
			d = decide(o)
		}
		if d.step == resend || o.fault == Stale {
			r.notBefore = time.Now()
		}
		if d.step == resend || d.step == resolveAgain && !o.recalled() && a.instance.State().Meets(r.need) {
			r.retries++
		}
		if d.step != resend {
			return d
		}
	}
}

// forward passes the client's request to the next handler.
func (a *attempt) forward(o *outcome) {
	r := a.request
	a.fault = 0
	r.sending()
	if r.shape.Lasting {
		a.sent.Store(new(time.Now()))
	}
	o.aborted = response.Call(a.instance.handler(r), &a.writer, a.out)
	a.writer.AwaitHijacked(o.aborted)
	if o.fault, o.err = a.fault, a.out.Context().Err(); !o.aborted && o.fault == 0 && o.err == nil {
		a.writer.WriteHeader(http.StatusOK) // as net/http takes a handler's silence
	}
	if o.sent = a.writer.Progress(); o.sent.Status == 0 {
		r.route.rewind()
		a.read(o, a.writer.Answer())
		unsent := o.fault == Unreachable || o.fault == Exhausted
		o.repeatable = r.guarded && (r.repeatable() || unsent && r.body.untouched())
	}
}

// read puts an answer that the client has not seen into o.
func (a *attempt) read(o *outcome, answer protocol.Answer) {
	o.answer, o.lesson = answer, a.request.gate.opts.Protocol.Learn(answer)
	o.expired = a.expired(o.lesson)
}

// examine tells the upstream's record of a failure, and finds out what it means.
func (a *attempt) examine(o *outcome) {
	r, u := a.request, a.instance
	r.gate.resolver.noteFault(a, o)
	if o.sent.Status != 0 || o.sent.Cause != "" || o.err != nil {
		return
	}
	o.repeatable = o.repeatable && r.retries < maxRetries
	ctx := a.out.Context()
	read := a.bid == nil && r.entry.State() == shapecache.Ready && r.shape.Kind == protocol.Use
	switch {
	case o.fault == Stale:
		// This may be a restart behind an open port, so only a creation is simply sent again.
		o.outage = r.entry.Outdated() || r.class != admission.Initial && r.hasHandles()
	case o.fault == Cut && !read: // a balancer with no backend may accept and hang up
		o.outage = u.Outage(ctx, r.entry, false)
	case o.fault != 0, !o.answer.Unserved(), o.lesson.Verdict == protocol.Busy:
	case o.answer.Status == http.StatusNotFound && r.shape.Opaque && r.entry.State() == shapecache.Unknown:
		o.outage = u.State().Holding // too common an answer to check each time
	default:
		if o.answer.Status == http.StatusNotFound && r.shape.Handle != "" {
			u.ServedBefore()
		}
		o.outage = u.Outage(ctx, r.entry, !o.answer.Unavailable()) || a.excuseOnce(o)
		o.readOnly = a.bid != nil && o.answer.Unavailable() && u.State().Health == protocol.ReadOnly
		r.need.Create = o.readOnly
		if read && o.answer.Unavailable() && o.repeatable {
			r.entry.Doubt() // it is how a balancer that has other backends tells of a cut
			u.Dropped()
			o.outage = true
		}
	}
	o.err, o.sent = ctx.Err(), a.writer.Progress() // the check took time
}

// excuseOnce reports whether an answer may come from an outage that was over before the
// health check arrived. That is so if one has just ended. It is assumed, once, of an
// answer that the upstream itself would not give to such a request.
func (a *attempt) excuseOnce(o *outcome) bool {
	r := a.request
	if a.instance.State().Since.After(a.first.Since) {
		return true
	}
	foreign := o.answer.Status == http.StatusNotFound && !r.shape.Opaque || o.answer.Unavailable() && (o.probe || r.shape.Kind == protocol.Inert)
	if !foreign || r.excused {
		return false
	}
	r.excused = true
	return true
}

// pause waits for about as long again as the attempt has waited so far, and
// reports false if the request may not wait that long.
func (a *attempt) pause(o *outcome) bool {
	r := a.request
	if a.bid != nil && o.lesson.Verdict == protocol.Busy {
		a.whileOpen(func() { a.permit.Rebuffed() })
	}
	d := min(max(r.wait.spent-r.wait.reported, minPause), maxPause)
	err := r.await(r.in.Context(), 0, func(ctx context.Context) error { return pause.For(ctx, d/2+rand.N(d/2)) })
	o.outdated = errors.Is(err, errWoken) && r.steered()
	return err == nil || errors.Is(err, errWoken) && !o.outdated
}

// finish acts on the last decision about the client's own request.
func (a *attempt) finish(d decision) decision {
	held := a.writer.Answer()
	if d.step == deliver && a.writer.Progress().Status == 0 && a.request.mayRenew(held.Status) {
		a.request.gate.resolver.learn(a, held)
		d = a.request.denied()
	}
	if d.step == deliver && a.writer.Progress().Status == 0 {
		a.writer.Commit()
		d = decide(&outcome{sent: a.writer.Progress()}) // it may have been ended meanwhile
	}
	if a.failed = d.step != deliver; a.failed && a.writer.Progress().Status == 0 {
		a.writer.Discard()
	}
	return d
}
