package middleware

import (
	"context"
	"fmt"
)

// Drain winds the gate down for good. Waiters, parked polls and new requests are
// told to retry. Streams of events end where their clients can resume, and
// upgraded connections are closed. Drain waits for all other holders to finish; if ctx
// ends first, it cuts them and returns an error.
//
// Call it before, or alongside, http.Server.Shutdown, which would otherwise wait
// for every poll and stream. In a dry run it ends polls and streams all the same.
func (g *Gate) Drain(ctx context.Context) error {
	g.change(func(*state) []ChangeKind {
		if g.draining.Err() != nil {
			return nil
		}
		g.startDrain(refusal(Draining))
		return []ChangeKind{DrainStarted}
	})
	left := g.holders.Drain(ctx, (*attempt).windDown)
	for _, a := range left {
		a.writer.End(string(CutDraining))
	}
	for _, i := range g.state.Load().instances {
		i.Close(ctx)
	}
	if len(left) > 0 {
		return fmt.Errorf("middleware: drain cut %d requests: %w", len(left), context.Cause(ctx))
	}
	return nil
}

// windDown ends an attempt that may never finish by itself, where that loses nothing.
func (a *attempt) windDown() {
	a.whileOpen(func() {
		// A poll that leads a flight is in its probe, and finishes like any creation.
		if a.request.isPoll() && (!a.detached() || a.parked.Load()) {
			a.writer.EndSilent(string(CutDraining))
		}
	})
	a.writer.EndStream(string(CutDraining))
}

// tooLate reports whether a drain keeps the request from being sent.
func (r *request) tooLate() bool {
	return r.gate.draining.Err() != nil && !r.probed && needsPermit(r.shape.Kind)
}
