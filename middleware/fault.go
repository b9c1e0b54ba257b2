package middleware

import (
	"context"

	"github.com/gatekeeper/gatekeeper/admission"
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

type reporterKey struct{}

// A reporter is who takes the faults of a request.
type reporter interface{ report(Fault) bool }

// Report is how a proxy behind the gate tells it of a fault, on the goroutine and
// with the context of the request.
//
// If it returns true the gate has taken the request back, and the proxy must
// return without writing. Otherwise the proxy goes on as it would without a gate:
// it sends a request that found its connection stale on a new one, aborts a
// response that has begun, and answers any other with a 502 or 504.
func Report(ctx context.Context, f Fault) (taken bool) {
	r, ok := ctx.Value(reporterKey{}).(reporter)
	return ok && r.report(f)
}

func (x *exchange) report(f Fault) bool {
	g := x.gate
	if g.opts.Exists != nil || f == Stale && (g.opts.DryRun || x.mayResend()) {
		return false
	}
	x.fault = f
	switch {
	case f == Unreachable:
		g.lose(x.seen.Epoch(), CauseUnreachable, x.route())
	case f == Cut && x.info.Class == admission.Existing:
		x.surprise()
	}
	return f != TimedOut && !x.out.begun() && !g.opts.DryRun
}
