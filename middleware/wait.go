package middleware

import (
	"context"
	"errors"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

type (
	backgroundKey struct{}
	waitedKey     struct{}
)

// Background marks the requests that carry the returned context as the host's
// own, such as those that warm resources. They wait behind every client, for as
// long as their context lasts, and are not put to the [Policy].
func Background(ctx context.Context) context.Context {
	return context.WithValue(ctx, backgroundKey{}, true)
}

// Waited tells the gate that a request has been kept waiting for d before it
// came, which then counts against MaxWait.
func Waited(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, waitedKey{}, d)
}

func (v *visit) background() bool { return v.r.Context().Value(backgroundKey{}) != nil }

func (v *visit) ticket() admission.Ticket {
	if v.background() {
		return admission.Ticket{Background: true}
	}
	return admission.Ticket{Client: v.gate.opts.Client(v.r)}
}

// acquire takes a permit from b, and says whether it had to wait for it.
func (v *visit) acquire(b *admission.Bucket) (permit *admission.Permit, waited bool, err error) {
	if v.gate.draining.Err() != nil && !v.underway {
		return nil, false, refusal(Draining)
	}
	if permit = b.TryAcquire(); permit != nil {
		return permit, false, nil
	}
	if !v.mayWait() {
		return nil, false, refusal(Full)
	}
	err = v.wait(func(ctx context.Context) (err error) {
		permit, err = b.Acquire(ctx, v.ticket())
		return err
	})
	return permit, true, err
}

// mayWait reports whether the settings let the request wait at all.
func (v *visit) mayWait() bool { return v.gate.Limits().MaxWait > 0 || v.background() }

// wait runs block with a context that ends when the request may wait no longer:
// MaxWait is used up, the gate drains, or the client has left.
func (v *visit) wait(block func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(v.r.Context())
	defer cancel(nil)
	before, _ := ctx.Value(waitedKey{}).(time.Duration)
	switch left := v.gate.Limits().MaxWait - before - v.waited; {
	case v.background():
	case !v.mayWait():
		cancel(refusal(Full))
	case left <= 0:
		cancel(refusal(Timeout))
	default:
		defer time.AfterFunc(left, func() { cancel(refusal(Timeout)) }).Stop()
	}
	defer context.AfterFunc(v.gate.draining, func() { cancel(refusal(Draining)) })()

	start := time.Now()
	err := block(ctx)
	v.waited += time.Since(start)
	v.traceWait(start)
	if errors.Is(err, admission.ErrFull) {
		return refusal(Full)
	}
	return err
}
