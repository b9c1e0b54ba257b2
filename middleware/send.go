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
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

const (
	// maxRetries is how often a request is sent again for any cause but an outage,
	// which only its wait bounds.
	maxRetries = 3
	// The pause before a request that was turned away is sent again.
	minPause, maxPause = 10 * time.Millisecond, time.Second
)

// relay sends the client's request once, and passes on whatever comes.
func (a *attempt) relay() decision {
	o := a.forward()
	a.request.gate.resolver.noteFault(a, o)
	return a.finish(decide(o))
}

// guard sends the client's request so that it creates nothing out of turn, and so
// that the client is spared what a wait can spare it.
func (a *attempt) guard() decision {
	r := a.request
	if a.bid != nil && (r.shape.Probe || r.shape.Tentative) {
		if d, final := a.probe(); final {
			return d
		}
	}
	if a.bid != nil && (r.shape.Opaque || r.shape.Lasting) {
		defer time.AfterFunc(a.instance.patience(), a.park).Stop()
	}
	_, d := a.exchange(func() outcome {
		if o, ok := a.joinWave(); !ok {
			return o
		}
		return a.forward()
	})
	return a.finish(d)
}

// exchange sends a request for as long as the decision is to send it again.
func (a *attempt) exchange(send func() outcome) (outcome, decision) {
	r := a.request
	for {
		o := send()
		a.examine(&o)
		d := decide(o)
		if d.step == backOff {
			a.rebuffed(o)
			if o.repeatable = a.pause(); !o.repeatable {
				d = decide(o)
			}
		}
		if d.step == resend || o.fault == Stale {
			r.notBefore = time.Now()
		}
		if (o.expired || d.step == resolveAgain && o.sent.Cause == "") && a.instance.State().Meets(r.need) {
			r.retries++
		}
		if d.step != resend && d.step != backOff {
			return o, d
		}
		a.writer.Discard()
	}
}

// forward passes the client's request to the next handler.
func (a *attempt) forward() outcome {
	r := a.request
	a.fault = 0
	aborted := response.Call(a.instance.handler(r), &a.writer, a.out)
	a.writer.AwaitHijacked(aborted)
	o := outcome{fault: a.fault, aborted: aborted, err: a.out.Context().Err()}
	if !aborted && o.fault == 0 && o.err == nil {
		a.writer.WriteHeader(http.StatusOK) // as net/http takes a handler's silence
	}
	if o.answer, o.sent = a.writer.Answer(), a.writer.Progress(); o.sent.Status == 0 {
		r.route.rewind()
		o.lesson = r.gate.opts.Protocol.Learn(o.answer)
		o.expired = a.expired(o.lesson)
		unsent := o.fault == Unreachable || o.fault == Exhausted
		o.repeatable = r.gate.guards && (r.repeatable() || unsent && r.body.untouched())
	}
	return o
}

// examine tells the upstream's record of a failure, and finds out what it means.
func (a *attempt) examine(o *outcome) {
	r, u := a.request, a.instance
	r.gate.resolver.noteFault(a, *o)
	if o.sent.Status != 0 || o.sent.Cause != "" || o.err != nil {
		return
	}
	o.repeatable = o.repeatable && r.retries < maxRetries
	ctx, read := a.out.Context(), a.bid == nil && r.entry.State() == shapecache.Ready && r.shape.Kind != protocol.Inert
	switch {
	case o.fault == Stale:
		// A check must earn its lane again: this may be a restart behind an open port.
		o.outage = r.entry.Outdated() || a.bid != nil && r.class != admission.Initial
	case o.fault == Cut && !read: // a balancer with no backend may accept and hang up
		o.outage = u.Outage(ctx, r.entry, false)
	case o.fault != 0, !o.answer.Unserved(), o.lesson.Verdict == protocol.Busy, r.asksForHealth():
	case o.answer.Status == http.StatusNotFound && r.shape.Opaque && r.entry.State() == shapecache.Unknown:
		o.outage = u.State().Holding // too common an answer to check each time
	default:
		o.outage = u.Outage(ctx, r.entry, !o.answer.Unavailable())
		o.readOnly = a.bid != nil && o.answer.Unavailable() && u.State().Health == protocol.ReadOnly
		r.need.Create = o.readOnly
		if read && o.answer.Unavailable() && !o.outage && o.repeatable {
			// It is how a balancer that has other backends tells of a cut.
			o.fault = Cut
			r.gate.resolver.noteFault(a, *o)
		}
	}
	o.err = ctx.Err()
	o.sent = a.writer.Progress()
}

// finish acts on the last decision about the client's own request.
func (a *attempt) finish(d decision) decision {
	if d.step == deliver && a.writer.Progress().Status == 0 {
		a.writer.Commit()
		d = decide(outcome{sent: a.writer.Progress()}) // it may have been ended meanwhile
	}
	if d.step != deliver {
		a.failed = true
		if a.writer.Progress().Status == 0 {
			a.writer.Discard()
		}
	}
	return d
}

// Review implements [response.Reviewer].
func (a *attempt) Review(answer protocol.Answer) response.Treatment {
	r := a.request
	switch {
	case !r.gate.guards:
		return response.Pass
	case r.shape.Expired != "" && a.expired(r.gate.opts.Protocol.Learn(answer)):
		return response.Drop
	case answer.Unserved():
		return response.Hold
	default:
		return response.Pass
	}
}

// Passing implements [response.Reviewer].
func (a *attempt) Passing(answer protocol.Answer) {
	r := a.request
	if answer.Status == http.StatusConflict && r.gate.steering.Load().choose != nil {
		answer.Header.Set("Cache-Control", "no-store") // a CDN would replay it after a switch back
	}
	r.gate.resolver.learn(a, answer)
	if a.bid != nil {
		a.attach()
		if r.gate.resolver.onlyWaitsOnClient(answer) && r.in.Context().Err() == nil {
			a.instance.offer(a)
		}
	}
}

// expired reports whether an answer comes from an instance that the client has
// left. Electric's client gives up for good if it is sent back and forth. If new
// connections lead there too, that instance is all that there is.
func (a *attempt) expired(l protocol.Lesson) bool {
	r := a.request
	if r.own || r.steering.choose != nil { // a switch back means to do just that, once
		return false
	}
	return l.Handle != "" && l.Handle == r.shape.Expired && l.Handle != r.shape.Handle && r.repeatable() && r.retries < maxRetries
}

// joinWave waits until a read may be sent on trust. If it may not, the outcome says
// why.
func (a *attempt) joinWave() (_ outcome, ok bool) {
	r, wave := a.request, &a.instance.Wave
	confirmed := r.confirmed
	r.confirmed = false
	a.pass.End(false)
	if a.bid != nil || confirmed || !r.hasHandles() || !needsPermit(r.shape.Kind) {
		return outcome{}, true
	}
	var err error
	if a.pass, ok = wave.Try(r.shape.Key); !ok {
		err = r.await(a.out.Context(), briefWait, func(ctx context.Context) (err error) {
			a.pass, err = wave.Wait(ctx, r.shape.Key)
			return err
		})
	}
	switch {
	case r.entry.Outdated(), errors.Is(err, upstream.ErrDoubted), errors.Is(err, errWoken):
		return outcome{sent: response.Progress{Cause: string(CutRecalled)}}, false
	case err != nil:
		return outcome{sent: a.writer.Progress(), err: err}, false
	case r.shape.Lasting:
		a.instance.Refresh(never) // to know a healthy answer from a router's, later
		if a.pass.Scout {
			return a.scout()
		}
	}
	return outcome{}, true
}

func (a *attempt) rebuffed(o outcome) {
	if a.permit != nil && o.lesson.Verdict == protocol.Busy {
		a.permit.Rebuffed()
	}
}

// pause waits for about as long again as the attempt has waited so far, and
// reports false if the request may not wait that long.
func (a *attempt) pause() bool {
	r := a.request
	d := min(max(r.wait.spent-r.wait.reported, minPause), maxPause)
	err := r.await(r.in.Context(), 0, func(ctx context.Context) error { return pause.For(ctx, d/2+rand.N(d/2)) })
	return err == nil || errors.Is(err, errWoken)
}
