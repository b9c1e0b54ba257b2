package middleware

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gatekeeper/gatekeeper/admission"
)

// An exchange is the part of a visit that holds one permit.
type exchange struct {
	*visit
	permit   *admission.Permit
	creation *creation // nil unless it leads a flight
	info     Permit    // but for what out knows
	slot     int       // its place among the holders, guarded by their lock

	ctx  exchangeContext
	req  http.Request // the client's, with ctx
	span trace.Span   // nil if it is not traced
	out  outlet
	writer

	handle string // that the answer named
	fault  Fault  // that the last call reported
	failed bool
	detach func() bool // undoes attach
}

// exchange prepares the exchange for a permit. The caller must run it.
func (v *visit) exchange(permit *admission.Permit, c *creation) *exchange {
	x := &v.reading
	if c != nil || x.visit != nil {
		x = new(exchange)
	}
	x.visit, x.permit, x.creation = v, permit, c
	x.writer, x.out.w = writer{x: x}, v.w
	x.info = Permit{Class: v.class, Key: v.shape.Key, Name: v.shape.Name, Since: time.Now(), Waited: v.waited - v.reported}
	v.reported = v.waited
	return x
}

// run does the exchange's work, and holds its permit exactly that long.
func (x *exchange) run(work func(*exchange) error) error {
	returned := false
	defer func() { x.release(!returned) }()
	x.open()
	err := work(x)
	returned = true
	return err
}

func (x *exchange) open() {
	g := x.gate
	x.info.Background = x.background()
	ctx := x.tracePermit(x.r.Context())
	if x.detached() {
		ctx = context.WithoutCancel(ctx)
	}
	x.ctx.Context, x.ctx.x = ctx, x
	x.req = *x.r.WithContext(&x.ctx)
	g.holders.add(x)
	g.watch()
	for _, o := range *g.observers.Load() {
		o.Admitted(&x.req, x.info)
	}
}

// detached reports whether the exchange runs on to its headers without its client.
// An upstream goes on creating when the client leaves, so the permit must stay out.
func (x *exchange) detached() bool {
	return x.creation != nil && x.gate.opts.Exists == nil && !x.gate.opts.DryRun
}

// attach makes a detached exchange end with its client again.
func (x *exchange) attach() {
	if x.detached() {
		x.detach = context.AfterFunc(x.r.Context(), x.ctx.cancel)
	}
}

func (x *exchange) reason(status int, sent int64, cause CutCause) ReleaseReason {
	switch {
	case cause == CutTimeout, cause == CutStalled:
		return Failed
	case cause != "":
		return Canceled
	case x.r.Context().Err() != nil && (status == 0 || x.w.Header().Get("Content-Length") != strconv.FormatInt(sent, 10)):
		return Canceled // unless the client left because it had all
	case x.failed, x.fault != 0, status >= http.StatusInternalServerError:
		return Failed
	default:
		return Done
	}
}

// release is the one place where a permit that was used comes back. It does so
// last, so that observers never count more permits out than there are.
func (x *exchange) release(panicked bool) {
	g := x.gate
	defer g.holders.remove(x)
	defer x.permit.Release()

	// A recoverer further out would end a half-sent response as if it were whole.
	status, sent, cause := x.out.close(panicked)
	if x.detach != nil {
		x.detach()
	}
	x.ctx.close()

	observers := *g.observers.Load()
	if x.span == nil && len(observers) == 0 {
		return
	}
	r := Release{Permit: x.info, Held: time.Since(x.info.Since), Reason: Panicked, Handle: x.handle, Cut: cause}
	r.Status, r.Bytes = status, sent
	if !panicked {
		r.Reason = x.reason(status, sent, cause)
	}
	defer x.traceRelease(&r)
	for _, o := range observers {
		o.Released(&x.req, r)
	}
}

// snapshot describes the permit. Any goroutine may call it.
func (x *exchange) snapshot() Permit {
	p := x.info
	p.Status, p.Bytes, _ = x.out.progress()
	return p
}

// end stops the exchange from outside, as [outlet.end] describes.
func (x *exchange) end(cause CutCause, when func(*outlet) bool) bool {
	if !x.out.end(cause, when) {
		return false
	}
	x.ctx.cancel()
	return true
}
