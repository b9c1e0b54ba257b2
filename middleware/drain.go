package middleware

import (
	"context"
	"fmt"
	"time"
)

// drainInterval is how often a drain looks at the holders that are left.
const drainInterval = 20 * time.Millisecond

// Drain winds the gate down for good. Waiters, parked polls and new requests are
// told to retry. Streams of events end between two events, and upgraded
// connections are closed. Drain waits for all other holders to finish; if ctx
// ends first, it cuts them and returns an error.
//
// Call it before, or alongside, http.Server.Shutdown, which would otherwise wait
// for every poll and stream. In a dry run it ends polls and streams all the same.
func (g *Gate) Drain(ctx context.Context) error {
	g.change(func(*state) []ChangeKind {
		if g.draining.Err() != nil {
			return nil
		}
		g.startDrain()
		return []ChangeKind{DrainStarted}
	})
	defer g.checker.stop()

	for {
		holders := g.holders.all()
		if len(holders) == 0 {
			return nil
		}
		if ctx.Err() != nil {
			for _, x := range holders {
				x.end(CutDraining, always)
			}
			return fmt.Errorf("middleware: drain cut %d requests: %w", len(holders), context.Cause(ctx))
		}
		for _, x := range holders {
			x.end(CutDraining, x.endless)
		}
		select {
		case <-time.After(drainInterval):
		case <-ctx.Done():
		}
	}
}

// endless reports whether the exchange may never finish by itself, and loses
// nothing if it ends now. It runs under the outlet's lock.
func (x *exchange) endless(o *outlet) bool {
	// A poll that leads a flight is in its probe, and finishes like any creation.
	parked := x.isPoll && o.silentLocked() && !x.detached()
	return parked || o.betweenEventsLocked() || o.conn != nil
}
