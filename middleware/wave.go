package middleware

import (
	"context"
	"errors"

	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// joinWave waits until a read may be sent on trust: see [upstream.Wave]. If it may
// not be sent at all, o says why.
func (a *attempt) joinWave(o *outcome) (ok bool) {
	r, wave := a.request, &a.instance.Wave
	confirmed := r.confirmed
	r.confirmed = false
	a.pass.End(false)
	if a.bid != nil || confirmed || !r.hasHandles() || !needsPermit(r.shape.Kind) {
		return true
	}
	if a.pass, ok = wave.Try(r.shape.Key); !ok {
		o.err = r.await(a.out.Context(), briefWait, func(ctx context.Context) (err error) {
			a.pass, err = wave.Wait(ctx, r.shape.Key, r.shape.Table)
			return err
		})
		o.sent = a.writer.Progress()
	}
	o.outdated = r.entry.Outdated() || errors.Is(o.err, upstream.ErrDoubted) || errors.Is(o.err, errWoken)
	if o.outdated || o.err != nil {
		return false
	}
	if r.shape.Lasting {
		a.instance.Refresh(never) // to tell a healthy answer from a router's, later
	}
	if a.pass.Late || a.pass.Scout && r.shape.Lasting {
		return a.scout(o)
	}
	return true
}

// scout gets the prompt answer that a wave needs, since the client's own request may
// park or be slow. It reports whether that is to follow.
func (a *attempt) scout(o *outcome) bool {
	r := a.request
	a.ask(o, r.probeQuery(r.shape.Handle))
	if o.answer.Status == 0 {
		return false
	}
	r.delayed = r.delayed || !deniesAccess(o.answer.Status)
	exists := o.lesson.Verdict == protocol.Exists
	if o.outdated = exists && !a.survived(o.lesson.Handle); o.outdated {
		a.instance.Lost(r.entry)
		return false
	}
	a.pass.End(exists)
	*o = outcome{}
	return true
}
