package middleware

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxReplays is how often one request is resolved again after meeting an outage.
const maxReplays = 3

// The pause before a request that the upstream turned away is sent again.
const (
	minPause = 10 * time.Millisecond
	maxPause = time.Second
)

var errResend = errors.New("send the request again under the same permit")

// review decides on an answer that the client has not seen, or on the fault that
// came in its place. It returns nil if the answer stands.
func (x *exchange) review(a protocol.Answer, replayable bool) error {
	switch x.fault {
	case 0:
	case TimedOut:
		return nil
	case Exhausted:
		return refusal(Full)
	default:
		if x.fault == Cut && x.creation != nil {
			x.outage() // a load balancer with no backend may accept and hang up
		}
		if x.replay(replayable) {
			return errAgain
		}
		return refusal(Upstream)
	}

	switch {
	case !a.Unavailable():
	case x.gate.opts.Protocol.Learn(a).Verdict == protocol.Busy:
		x.permit.Rebuffed()
		if replayable && x.pause() {
			return errResend
		}
	case x.outage() && x.replay(replayable):
		return errAgain
	}
	return nil
}

// replay reports whether the request may go through the gate once more.
func (x *exchange) replay(replayable bool) bool {
	x.failed = true
	x.replays++
	return replayable && x.replays <= maxReplays
}

// pause waits for about as long again as the exchange has waited so far, and
// reports false if the request may not wait that long.
func (x *exchange) pause() bool {
	d := min(max(x.waited-x.reported, minPause), maxPause)
	return nil == x.wait(func(ctx context.Context) error {
		select {
		case <-time.After(d/2 + rand.N(d/2)):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

// outage reports whether a failure was the whole upstream's.
func (x *exchange) outage() bool {
	if !x.overtaken() {
		select {
		case <-x.gate.checkHealth(x.route()):
		case <-x.ctx.Done():
		}
	}
	return x.overtaken() || x.gate.state.Load().health == protocol.Down
}

// overtaken reports whether the epoch in which the request was resolved is over.
func (v *visit) overtaken() bool { return v.seen.Epoch() != v.gate.cache.Epoch() }
