package middleware

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/reply"
	"github.com/gatekeeper/gatekeeper/middleware/internal/inflight"
	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
)

// An attempt is the part of a request that holds one permit. Its work is done on
// the request's goroutine, while others may look at it, end it or trade its permit.
type attempt struct {
	request  *request
	instance *instance
	bid      *bid
	info     atomic.Pointer[Permit] // but for what the writer knows
	first    Permit                 // what info points to, until a trade
	place    inflight.Place
	parked   atomic.Bool               // it is taken to be waiting for news
	sent     atomic.Pointer[time.Time] // set only for a poll or a stream

	out    *http.Request // the client's, in the attempt's context
	cancel context.CancelFunc
	writer response.Writer

	pass     upstream.Pass
	handle   string // that an answer named
	fault    Fault  // that the last call reported
	failed   bool
	returned bool
	trading  sync.WaitGroup // while the observers hear of a trade

	mu     sync.Mutex
	permit *admission.Permit // nil for a request that needs none
	span   trace.Span        // nil if it is not traced
	detach func() bool       // undoes attach
	over   bool
}

type attemptKey struct{}

func (r *request) newAttempt(permit *admission.Permit) *attempt {
	return &attempt{request: r, instance: r.instance, bid: r.bid, permit: permit}
}

// serve does the attempt's work, and says what is to happen next.
func (a *attempt) serve() (d decision) {
	if a.open(); a.request.guarded {
		d = a.guard()
	} else {
		d = a.relay()
	}
	a.returned = true
	return d
}

func (a *attempt) open() {
	r, g := a.request, a.request.gate
	a.first = r.describe()
	info := &a.first
	a.info.Store(info)
	ctx := r.in.Context()
	if a.permit != nil {
		ctx, a.span = r.tracePermit(info)
	}
	if a.detached() {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, a.cancel = context.WithCancel(context.WithValue(ctx, attemptKey{}, a))
	a.out = r.in.WithContext(ctx)
	if r.body != nil {
		a.out.Body = r.body
	}
	a.writer.Init(r.w, r.in, a, a.cancel)

	if a.permit != nil {
		a.place = g.holders.Add(a)
		for _, o := range *g.observers.Load() {
			o.Admitted(a.out, *info)
		}
	}
	if r.shape.Lasting && r.guarded && r.steered() {
		a.recall() // whoever steered may have looked for it a moment too early
	}
}

// release is the one place where a permit that was used comes back. It does so
// last, so that observers never count more permits out than there are.
func (a *attempt) release() {
	a.mu.Lock()
	a.over = true // nobody else touches the permit from here on
	a.mu.Unlock()
	a.trading.Wait()
	if a.permit != nil {
		defer a.request.gate.holders.Remove(a.place)
		defer a.permit.Release()
	}
	if a.out == nil {
		return // it never opened
	}

	// After a panic, a recoverer further out would end a half-sent response as if
	// it were whole.
	sent := a.writer.Close(!a.returned)
	if !a.returned && sent.Status != 0 {
		reply.Reset(a.request.w, a.request.in)
	}
	a.cancel()
	a.pass.End(false)
	if a.first.Class != admission.Existing {
		a.instance.idle(a.first.Class).remove(a)
	}
	if a.detach != nil {
		a.detach()
	}
	if a.permit != nil {
		a.announceRelease(*a.info.Load(), sent, a.reason(sent))
	}
}

func (a *attempt) announceRelease(p Permit, sent response.Progress, reason ReleaseReason) {
	observers := *a.request.gate.observers.Load()
	if a.span == nil && len(observers) == 0 {
		return
	}
	r := Release{Permit: p, Reason: reason, Handle: a.handle, Cut: CutCause(sent.Cause), Followers: a.request.party.joined()}
	r.Status, r.Bytes, r.Held = sent.Status, sent.Bytes, time.Since(r.Since)
	defer traceRelease(a.span, &r)
	for _, o := range observers {
		o.Released(a.out, r)
	}
}

func (a *attempt) reason(sent response.Progress) ReleaseReason {
	r := a.request
	switch cause := CutCause(sent.Cause); {
	case !a.returned:
		return Panicked
	case cause == CutTimeout, cause == CutStalled:
		return Failed
	case cause != "":
		return Canceled
	case r.in.Context().Err() != nil && (sent.Status == 0 || r.w.Header().Get("Content-Length") != strconv.FormatInt(sent.Bytes, 10)):
		return Canceled // unless the client left because it had all
	case a.failed, sent.Failed, sent.Status >= http.StatusInternalServerError:
		return Failed
	default:
		return Done
	}
}

// detached reports whether the attempt runs on to its headers without its client.
// An upstream goes on creating when the client leaves, so the permit must stay out.
func (a *attempt) detached() bool { return a.bid != nil && a.request.guarded }

// attach makes a detached attempt end with its client again.
func (a *attempt) attach() {
	a.whileOpen(func() {
		if a.detached() && a.detach == nil {
			a.detach = context.AfterFunc(a.request.in.Context(), a.cancel)
		}
	})
}

// whileOpen calls f unless the attempt is over, and keeps it from ending meanwhile.
func (a *attempt) whileOpen(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.over {
		f()
	}
}
