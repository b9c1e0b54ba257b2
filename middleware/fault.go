package middleware

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
)

// A Fault is a way in which a request can fail to get its answer from the upstream.
type Fault uint8

const (
	// Unreachable says that no connection could be made.
	Unreachable Fault = iota + 1
	// Exhausted says that this host had no port or descriptor left for one.
	Exhausted
	// Stale says that a reused connection turned out to be closed.
	Stale
	// Cut says that the upstream dropped the connection in mid-request.
	Cut
	// TimedOut says that no headers came in time.
	TimedOut
)

// faultKey leads to where the fault of a request without a client is noted.
type faultKey struct{}

// Report is how a proxy behind the gate tells it of a fault, on the goroutine and
// with the context of the request.
//
// If it returns true the gate has taken the request back, and the proxy must
// return without writing. Otherwise the proxy goes on as it would without a gate:
// it sends a request that found its connection stale on a new one, aborts a
// response that has begun, and answers any other with a 502 or 504.
//
// After [Unreachable] or [Exhausted] the gate may send a request of any method
// again, provided that none of its body has been read.
func Report(ctx context.Context, f Fault) (taken bool) {
	a := attemptOf(ctx)
	if a == nil {
		if fault, ok := ctx.Value(faultKey{}).(*Fault); ok {
			*fault = f
		}
		return false
	}
	taken = a.request.guarded && f != TimedOut && a.writer.Progress().Status == 0
	if taken || f != Stale {
		a.fault = f
	}
	return taken
}

// Connected is how a proxy behind the gate says that it took so long to make a connection
// for the request with that context. Far from the upstream, that is as long again as a
// probe takes, and the adaptive limit would take it for a sign of load.
func Connected(ctx context.Context, took time.Duration) {
	if a := attemptOf(ctx); a != nil && a.bid != nil {
		a.whileOpen(func() { a.permit.Exclude(took) })
	}
}

// NotBefore returns the time before which a connection must not have been made, if
// a proxy is to send the request with that context on it. An older one may lead to
// an instance that has been replaced.
func NotBefore(ctx context.Context) time.Time {
	a := attemptOf(ctx)
	if a == nil {
		return time.Time{}
	}
	if doubted := a.instance.State().Doubted; doubted.After(a.request.notBefore) {
		return doubted
	}
	return a.request.notBefore
}

// Expected returns how many requests wait at the gate, and may be sent as soon as the one
// with that context and those beside it have their answers. A proxy can connect for them
// meanwhile. It returns 0 where the upstream is too near for that to pay.
func Expected(ctx context.Context) int {
	const near = 10 * time.Millisecond
	a := attemptOf(ctx)
	if a == nil || a.bid == nil || a.instance.RoundTrip() < near {
		return 0
	}
	i := a.instance
	out := max(i.Checks.Out(), i.initial.Stats().Pending, 1)
	return max(min(i.flights.Len()-out, upstream.Growth*out), 0)
}

func attemptOf(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}
