package middleware

import (
	"context"
	"errors"
	"net/http"

	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// An outcome is what came of sending a request once.
type outcome struct {
	answer  protocol.Answer // with status 0 if there was none
	lesson  protocol.Lesson
	fault   Fault
	probe   bool              // it was the probe that was sent
	aborted bool              // the handler gave up
	sent    response.Progress // to the client
	err     error             // of the attempt's context

	// The answer is no good, because the whole upstream is away, because it cannot
	// create for now, or because it names a handle that the client has dropped.
	outage, readOnly, expired bool
	// outdated says that it was not sent, because what it was resolved on has changed.
	outdated bool
	// repeatable says that the request may be sent again.
	repeatable bool
}

// recalled reports whether the gate itself has called the request off, through no
// fault of the request's, to take another turn.
func (o *outcome) recalled() bool {
	return o.outdated && o.sent.Cause == "" || o.sent.Cause == string(CutRecalled)
}

// A step is what happens next.
type step uint8

const (
	deliver      step = iota // the answer stands
	resend                   // under the same permit, on a new connection
	backOff                  // resend after a pause
	resolveAgain             // give the permit back, and take another turn
	refuse
)

type decision struct {
	step step
	err  error // why the request is refused
}

func refused(err error) decision { return decision{refuse, err} }

// decide says what is to be done about an outcome.
func decide(o *outcome) decision {
	switch cause := CutCause(o.sent.Cause); {
	case o.sent.Status != 0:
		// A stream that was ended between two events is whole, whatever its handler
		// made of that.
		if o.sent.Severed || o.aborted && cause == "" {
			return refused(http.ErrAbortHandler)
		}
		return decision{step: deliver}
	case o.recalled():
		return decision{step: resolveAgain}
	case cause == CutTimeout, errors.Is(o.err, context.DeadlineExceeded):
		return refused(errTimeout)
	case cause == CutOperator:
		return refused(errEnded)
	case cause != "":
		return refused(refusal(Draining))
	case o.err != nil:
		return refused(o.err)
	}

	switch lost := o.fault != 0 && o.fault != TimedOut; {
	case o.repeatable && (o.fault == Exhausted || o.lesson.Verdict == protocol.Busy):
		return decision{step: backOff}
	case o.repeatable && !o.outage && (o.fault == Stale || o.expired):
		return decision{step: resend}
	case o.repeatable && (lost || o.outage || o.readOnly):
		return decision{step: resolveAgain}
	case o.fault == Exhausted:
		return refused(refusal(Full))
	case lost, o.expired:
		return refused(refusal(Upstream))
	case o.answer.Status == 0 && o.fault == TimedOut:
		return refused(errTimeout)
	case o.aborted && o.answer.Status == 0:
		return refused(http.ErrAbortHandler)
	default:
		return decision{step: deliver}
	}
}
